/* The limits on a process's memory, and how much of each is in use. Runs inside malloc, so its
   system calls are raw: libc's may be cancellation points, or patched by MPI or a sanitizer. */
#include "malloc_guard/limits.h"

#include "base/clock.h"
#include "base/hash.h"
#include "malloc_guard/heap_profile.h"
#include "malloc_guard/state.h"
#include "rank/rank.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SHARES = 16, SHARE_BATCH_BYTES = 16 << 10 };

static _Atomic uint64_t code_bytes;

/* Threads gather their charges in separate cache lines, and pass them on in batches. */
static _Alignas(64) _Atomic int64_t charged_bytes;
static struct {
    _Alignas(64) _Atomic int64_t bytes;
} shares[SHARES];

void mg_limits_charge(int64_t bytes)
{
    _Atomic int64_t *share = &shares[mg_hash_word((uintptr_t)&mg_guard_thread) % SHARES].bytes;
    int64_t gathered_bytes = atomic_fetch_add(share, bytes) + bytes;
    if (gathered_bytes > SHARE_BATCH_BYTES || gathered_bytes < -SHARE_BATCH_BYTES)
        charged_bytes += atomic_exchange(share, 0);
}

static uint64_t heap_bytes(void)
{
    if (!mg_guard.usable_size)
        return mg_heap_profile_heap_bytes();

    /* Blocks from before the settings were read are freed without having been charged. */
    int64_t bytes = charged_bytes;
    return bytes > 0 ? (uint64_t)bytes : 0;
}

bool mg_limits_over_budget(size_t bytes)
{
    return mg_guard.budget_bytes != UINT64_MAX && heap_bytes() + bytes > mg_guard.budget_bytes;
}

static uint64_t limit_bytes(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

static void read_sizes(struct mg_memory_stock *stock)
{
    enum { VIRTUAL, RESIDENT, DATA = 5, FIELDS };
    char text[160];
    uint64_t pages[FIELDS] = { 0 };

    long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    long length = syscall(SYS_read, file, text, sizeof text);
    syscall(SYS_close, file);

    for (long i = 0, field = 0; i < length && field < FIELDS; i++) {
        if (text[i] == ' ')
            field++;
        else
            pages[field] = pages[field] * 10 + (uint64_t)(text[i] - '0');
    }
    uint64_t page_bytes = (uint64_t)getpagesize();
    stock->virtual_bytes = pages[VIRTUAL] * page_bytes;
    stock->resident_bytes = pages[RESIDENT] * page_bytes;
    stock->data_bytes = pages[DATA] * page_bytes;
}

struct mg_memory_stock mg_limits_take_stock(void)
{
    struct mg_memory_stock stock = { .error_number = errno };
    const struct mg_record *record = mg_rank_record();
    stock.at_ms = mg_clock_ms();
    stock.tid = (uint32_t)syscall(SYS_gettid);
    stock.progress = record ? mg_record_progress_of(record, stock.tid) : 0;
    stock.heap_bytes = heap_bytes();
    stock.address_limit_bytes = limit_bytes(RLIMIT_AS);
    stock.data_limit_bytes = limit_bytes(RLIMIT_DATA);
    stock.budget_bytes = mg_guard.budget_bytes;
    read_sizes(&stock);
    errno = stock.error_number;
    return stock;
}

static int add_code(struct dl_phdr_info *module, size_t size, void *total_bytes)
{
    (void)size;
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_LOAD && !(module->dlpi_phdr[i].p_flags & PF_W))
            *(uint64_t *)total_bytes += module->dlpi_phdr[i].p_memsz;
    return 0;
}

void mg_limits_survey_code(void)
{
    uint64_t total_bytes = 0;
    dl_iterate_phdr(add_code, &total_bytes);
    code_bytes = total_bytes;
}

/* mpiguard refuses a request only when it is certain to fail. The allocator may have spare room
   in anything that is mapped and not known to be in use, so only the rest must come from the
   kernel. The kernel is then asked, because not every sandbox enforces the limits that it
   reports. */
static bool kernel_denies(size_t bytes, uint64_t mapped_bytes, uint64_t taken_bytes, int protection)
{
    uint64_t reserve_bytes = mapped_bytes > taken_bytes ? mapped_bytes - taken_bytes : 0;
    if (!mapped_bytes || bytes <= reserve_bytes)
        return false;

    size_t fresh_bytes = bytes - reserve_bytes;
    long trial = syscall(SYS_mmap, NULL, fresh_bytes, protection,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);
    if (trial == -1)
        return errno == ENOMEM;
    syscall(SYS_munmap, trial, fresh_bytes);
    return false;
}

bool mg_limits_rule_out(size_t bytes, uint64_t held_bytes)
{
    bool past_address = bytes + held_bytes + code_bytes > limit_bytes(RLIMIT_AS);
    bool past_data = bytes + held_bytes > limit_bytes(RLIMIT_DATA);
    if (!past_address && !past_data)
        return false;

    struct mg_memory_stock stock = { .error_number = errno };
    mg_limits_survey_code();
    read_sizes(&stock);
    bool denied =
        (past_address &&
         kernel_denies(bytes, stock.virtual_bytes, held_bytes + code_bytes, PROT_NONE)) ||
        (past_data && kernel_denies(bytes, stock.data_bytes, held_bytes, PROT_READ | PROT_WRITE));
    errno = stock.error_number;
    return denied;
}
