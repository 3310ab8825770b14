/* Asks the kernel about an address without touching it. Any context, even a small stack.
   The system calls are raw because libc's are cancellation points. */
#include "rank/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { CHUNK_BYTES = 512, FIELDS_BEFORE_NAME = 5, PAGE_BYTES = 4096, SPARE_BYTES = 1024 };

bool mg_under_valgrind;

/* One line of /proc/self/maps, taken in a character at a time. */
struct line {
    struct mg_death_mapping mapping, *place;
    char range[40];
    unsigned field, length;
};

static void append(char *text, size_t text_bytes, unsigned *length, char letter)
{
    if (*length == text_bytes - 1) {
        memmove(text, text + 1, text_bytes - 2); /* the end of a path says most */
        --*length;
    }
    text[(*length)++] = letter;
}

static void take_letter(struct line *line, char letter)
{
    struct mg_death_mapping *mapping = &line->mapping;
    if (line->field == FIELDS_BEFORE_NAME) {
        if (letter != ' ' || line->length > 0)
            append(mapping->name, sizeof mapping->name, &line->length, letter);
    } else if (letter == ' ') {
        line->field++;
        line->length = 0;
    } else if (line->field == 0) {
        append(line->range, sizeof line->range, &line->length, letter);
    } else if (line->field == 1) {
        append(mapping->permissions, sizeof mapping->permissions, &line->length, letter);
    }
}

struct search {
    uintptr_t address;
    struct mg_death_mapping *below, *within, *above;
};

/* Where the line is wanted, or null. */
static struct mg_death_mapping *place_of(const struct search *search, struct line *line)
{
    char *dash;
    line->mapping.start = strtoull(line->range, &dash, 16);
    line->mapping.end = strtoull(dash + 1, NULL, 16);
    return search->address >= line->mapping.end     ? search->below
           : search->address >= line->mapping.start ? search->within
                                                    : search->above;
}

/* Takes in a part of a line. The rest of an unwanted line is skipped. */
static void take_text(const struct search *search, struct line *line, const char *text,
                      const char *end)
{
    while (text < end && line->field == 0) {
        take_letter(line, *text++);
        if (line->field > 0)
            line->place = place_of(search, line);
    }
    while (text < end && line->place)
        take_letter(line, *text++);
}

void mg_maps_find(uintptr_t address, struct mg_death_mapping *below,
                  struct mg_death_mapping *within, struct mg_death_mapping *above)
{
    const struct search search = { address, below, within, above };
    *within = (struct mg_death_mapping){ 0 };
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;

    struct line line = { 0 };
    char chunk[CHUNK_BYTES];
    bool over = false;
    for (long length; !over && (length = syscall(SYS_read, fd, chunk, sizeof chunk)) > 0;) {
        for (const char *text = chunk, *end = chunk + length; text < end && !over;) {
            const char *newline = memchr(text, '\n', (size_t)(end - text));
            take_text(&search, &line, text, newline ? newline : end);
            if (!newline)
                break;
            if (line.place)
                *line.place = line.mapping;
            over = address < (above ? line.mapping.start : line.mapping.end);
            line = (struct line){ 0 };
            text = newline + 1;
        }
    }
    syscall(SYS_close, fd);
}

/* Valgrind would report the probes below as errors of the program's. */
static bool is_permitted(uintptr_t address, char permission)
{
    int saved_errno = errno;
    struct mg_death_mapping mapping;
    mg_maps_find(address, NULL, &mapping, NULL);
    errno = saved_errno;
    return strchr(mapping.permissions, permission) != NULL;
}

static bool is_bad_address(long result)
{
    return result < 0 && errno == EFAULT;
}

/* Valgrind does not check the source of this call. A container may forbid it. */
static bool can_copy(uintptr_t address)
{
    int saved_errno = errno;
    char byte;
    struct iovec to = { &byte, 1 }, from = { (void *)address, 1 };
    long result = syscall(SYS_process_vm_readv, syscall(SYS_gettid), &to, 1L, &from, 1L, 0L);
    bool can = result == 1 || (!is_bad_address(result) && is_permitted(address, 'r'));
    errno = saved_errno;
    return can;
}

bool mg_maps_can_read(uintptr_t address)
{
    if (mg_under_valgrind)
        return can_copy(address);

    /* The kernel reads the set before it finds that the request makes no sense. */
    int saved_errno = errno;
    uintptr_t word = address & -sizeof(uint64_t);
    bool can = word && !is_bad_address(syscall(SYS_rt_sigprocmask, -1, word, NULL, _NSIG / 8));
    errno = saved_errno;
    return can;
}

bool mg_maps_can_read_all(uintptr_t address, size_t bytes)
{
    return mg_maps_can_read(address) && mg_maps_can_read(address + bytes - 1);
}

bool mg_maps_holds(uintptr_t address, const void *expected, size_t bytes)
{
    return mg_maps_can_read_all(address, bytes) &&
           memcmp((const void *)address, expected, bytes) == 0;
}

bool mg_maps_can_write(uintptr_t address)
{
    if (mg_under_valgrind)
        return is_permitted(address, 'w');

    /* Reading lets a stack grow. The futex call then adds 0 to the word, atomically. */
    int saved_errno = errno;
    uint32_t unused = 0;
    bool can = mg_maps_can_read(address) &&
               !is_bad_address(syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0,
                                       address & -sizeof(uint32_t),
                                       FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1)));
    errno = saved_errno;
    return can;
}

bool mg_maps_has_room(uintptr_t low, uintptr_t high)
{
    low -= SPARE_BYTES;
    for (uintptr_t page = (high - 1) & -PAGE_BYTES; page + PAGE_BYTES > low; page -= PAGE_BYTES)
        if (!mg_maps_can_write(page))
            return false;
    return low < high;
}
