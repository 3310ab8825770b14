/* Gets a running thread's registers and stack from the kernel's profiler. The inspector's child. */
#include "inspect/stacks/profiler.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PERIOD_NS = 100000, /* a thread that runs for less than this is found asleep first */
    RING_BYTES = 64 << 10,
    STACK_BYTES = 60 << 10,
};

/* Which registers to ask for, and where each of DWARF's then stands in a sample. */
#if defined(__x86_64__)
#define WANTED_REGISTERS UINT64_C(0xff01ff)
#define PLACE_OF(i) ((const uint8_t[]){ 0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16 }[i])
enum { PLACE_OF_PC = 8 };
#elif defined(__aarch64__)
#define WANTED_REGISTERS UINT64_C(0x1ffffffff)
#define PLACE_OF(i) (i)
enum { PLACE_OF_PC = 32 };
#endif

struct sample {
    struct perf_event_header header;
    uint64_t abi, registers[MG_TASK_REGISTERS + 1];
    uint64_t room_bytes, stack[STACK_BYTES / sizeof(uint64_t)], stack_bytes;
};

static size_t mapped_bytes(void)
{
    return (size_t)getpagesize() + RING_BYTES;
}

bool mg_profiler_open(struct mg_profiler *profiler, int32_t tid)
{
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = PERIOD_NS,
        .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = WANTED_REGISTERS,
        .sample_stack_user = STACK_BYTES,
        .disabled = true,
    };

    /* Most users may sample a thread only while it is outside the kernel. */
    profiler->fd = (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, 0);
    event.exclude_kernel = true;
    if (profiler->fd < 0)
        profiler->fd = (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, 0);
    if (profiler->fd < 0)
        return false;

    /* The kernel overwrites nothing in a ring that is mapped for writing. */
    void *ring = mmap(NULL, mapped_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, profiler->fd, 0);
    if (ring == MAP_FAILED) {
        close(profiler->fd);
        return false;
    }
    profiler->ring = ring;
    if (ioctl(profiler->fd, PERF_EVENT_IOC_REFRESH, 1) != 0)
        mg_profiler_close(profiler);
    return profiler->ring;
}

bool mg_profiler_read(const struct mg_profiler *profiler, struct mg_task_registers *registers)
{
    const char *at = (const char *)profiler->ring + getpagesize();
    const char *end = at + __atomic_load_n(&profiler->ring->data_head, __ATOMIC_ACQUIRE);
    const struct sample *sample = (const void *)at;

    while (at < end && sample->header.type != PERF_RECORD_SAMPLE)
        sample = (const void *)(at += sample->header.size);
    if (at >= end || sample->header.size != sizeof *sample)
        return false;

    *registers =
        (struct mg_task_registers){ .pc = sample->registers[PLACE_OF_PC],
                                    .known = (UINT64_C(1) << MG_TASK_REGISTERS) - 1,
                                    .stack = sample->stack,
                                    .stack_words = sample->stack_bytes / sizeof(uint64_t) };
    for (int i = 0; i < MG_TASK_REGISTERS; i++)
        registers->values[i] = sample->registers[PLACE_OF(i)];
    return true;
}

void mg_profiler_close(struct mg_profiler *profiler)
{
    if (!profiler->ring)
        return;
    munmap(profiler->ring, mapped_bytes());
    close(profiler->fd);
    profiler->ring = NULL;
}
