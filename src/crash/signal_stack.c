/* Maps signal stacks that grow on demand, as the main stack does. Any context.

   A handler that assembly code installs with SA_ONSTACK cannot be moved off such a stack, and must
   not run short of room there. Room that is never used must not count against `ulimit -v`. So each
   stack lies at the top of an empty stretch of addresses, far below the process's other mappings.
 */
#include "crash/signal_stack.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STRETCH_BYTES = 256 << 20, USABLE = PROT_READ | PROT_WRITE };

static char *map(char *wanted, size_t bytes, int protection, int flags)
{
    char *start =
        mmap(wanted, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | flags, -1, 0);

    if (start == MAP_FAILED)
        return NULL;
    if (!wanted || start == wanted)
        return start;
    munmap(start, bytes);
    return NULL;
}

/* The stretches are used in turn. They take the second sixteenth below this library. */
static char *next_stretch(size_t page_bytes)
{
    static atomic_uint taken;
    uintptr_t here = (uintptr_t)&taken, span = here / 16;
    uintptr_t offset = taken++ % (span / STRETCH_BYTES + 1) * STRETCH_BYTES;

    return (char *)((here - span - offset) & -(uintptr_t)page_bytes);
}

struct mg_signal_stack mg_signal_stack_map(size_t bytes)
{
    size_t page_bytes = (size_t)getpagesize();
    char *guard = map(next_stretch(page_bytes), page_bytes, PROT_NONE, 0);

    if (guard && map(guard + STRETCH_BYTES - bytes, bytes, USABLE, MAP_GROWSDOWN))
        return (struct mg_signal_stack){
            { .ss_sp = guard + page_bytes, .ss_size = STRETCH_BYTES - page_bytes }, bytes
        };
    if (guard)
        munmap(guard, page_bytes);

    /* The program uses those addresses, so this stack cannot grow. */
    if (!(guard = map(NULL, page_bytes + bytes, USABLE, 0)))
        return (struct mg_signal_stack){ 0 };
    mprotect(guard, page_bytes, PROT_NONE);
    return (struct mg_signal_stack){ { .ss_sp = guard + page_bytes, .ss_size = bytes }, bytes };
}

static bool is_mapped(char *page)
{
    unsigned char is_resident;

    return mincore(page, 1, &is_resident) == 0;
}

/* The kernel keeps a gap below a stack that grows, so what adjoins it is its own. */
void mg_signal_stack_unmap(const struct mg_signal_stack *stack)
{
    size_t page_bytes = (size_t)getpagesize();
    char *lowest = stack->range.ss_sp, *top = mg_signal_stack_top(stack);
    char *foot = top - stack->first_bytes;

    while (foot > lowest && is_mapped(foot - page_bytes))
        foot -= page_bytes;
    munmap(foot, (size_t)(top - foot));
    munmap(lowest - page_bytes, page_bytes);
}
