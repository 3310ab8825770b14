/* Correct as far as it goes: allocates, and is refused, on stacks that cannot be unwound. Needs
   frame pointers. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 64 << 10 };

static uintptr_t garbage;

/* Each block takes the heap to a new peak, and so gets a stack. */
static void allocate(void)
{
    if (!malloc(8 << 20) || malloc((size_t)1 << 60))
        abort();
}

/* Word 0 of a frame is the caller's frame pointer, and word 1 the return address. */
static void allocate_with_damaged(int word)
{
    volatile uintptr_t *frame = __builtin_frame_address(0);
    uintptr_t saved = frame[word];
    frame[word] = garbage;
    allocate();
    frame[word] = saved;
}

static void try_all(void)
{
    allocate();
    allocate_with_damaged(0);
    allocate_with_damaged(1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    char *stack = mmap(NULL, 2 * STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack, STACK_BYTES, PROT_READ | PROT_WRITE);
    const uintptr_t words[] = { 0,
                                8,
                                UINT64_C(0xa5a5a5a5a5a5a5a5),
                                (uintptr_t)stack + STACK_BYTES,
                                (uintptr_t)stack + STACK_BYTES - 8,
                                (uintptr_t)main + 40 };
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        garbage = words[i];
        try_all();

        ucontext_t here, there;
        getcontext(&there);
        there.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_BYTES };
        there.uc_link = &here;
        makecontext(&there, try_all, 0);
        swapcontext(&here, &there);
    }
    puts("OK");
    return MPI_Finalize();
}
