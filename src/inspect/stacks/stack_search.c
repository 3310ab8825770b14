/* Unwinds a thread without stopping it, by searching its stack for what its registers would tell.
   The inspector's child.

   Of a blocked thread, the kernel gives the stack pointer and the program counter. That is enough
   until a function finds its frame by the frame pointer, as unoptimised code and some
   distributions' C libraries do, unless a deeper one has saved that register. Then the pointer is
   sought on the stack: it points at the word before the function's return address, which follows a
   call to that very function. Failing that, the nearest return address that leads to a whole stack
   will do. On AArch64 it is the link register that is missing: see leaf_caller.c.

   Of a running thread it gives nothing. But each call leaves its return address on the stack, until
   the next call from the same frame replaces it. So the deepest chain of return addresses that fit
   together shows the latest calls. */
#include "inspect/stacks/unwind.h"

#include "base/machine_code.h"
#include "inspect/stacks/code.h"
#include "inspect/stacks/leaf_caller.h"

#include <stdlib.h>

enum { MOST_FRAME_BYTES = 128 << 10, MOST_STACK_BYTES = 8 << 20, WORD_BYTES = sizeof(uint64_t) };

#if defined(__x86_64__)
/* A frame's unused words hold what its function's earlier calls left there, and a pointer to a
   function is no return address either. */
static bool is_stale(struct mg_target *target, uint64_t word, uint64_t last)
{
    uint64_t caller = mg_code_function_start(target, word);

    return caller && (caller == word || caller == mg_code_function_start(target, last));
}

/* `start` is that of the function which lacks its frame pointer, or 0 for any function. */
static bool seek_frame_pointer(struct mg_target *target, struct mg_task_registers registers,
                               uint64_t start, struct mg_native_stack *stack)
{
    uint64_t sp = registers.values[MG_REGISTER_SP], word;
    uint64_t last = stack->addresses[stack->count - 1];
    bool in_frame = stack->count == 1; /* past the frames that are unwound already */
    struct mg_native_stack longer;

    registers.known |= UINT64_C(1) << MG_REGISTER_FP;
    for (uint64_t slot = sp - WORD_BYTES; slot + WORD_BYTES - sp < MOST_FRAME_BYTES;
         slot += WORD_BYTES) {
        if (!mg_peek_read(&target->peek, slot + WORD_BYTES, &word, sizeof word))
            break;
        bool is_candidate = in_frame && mg_address_map_find(&target->map, word);
        in_frame |= word == last + 1;
        if (!is_candidate ||
            (start ? !mg_code_leads_to(target, mg_code_called_before(&target->peek, word), start)
                   : is_stale(target, word, last)))
            continue;
        registers.values[MG_REGISTER_FP] = slot;
        mg_unwind(target, &registers, &longer);
        if (longer.whole && longer.count > stack->count) {
            *stack = longer;
            return true;
        }
    }
    return false;
}
#endif

/* `words` is a copy of the stack from `low` up. A frame that saves the frame pointer keeps it in
   the word before its return address. */
static bool unwind_from(struct mg_target *target, const uint64_t *words, size_t count, uint64_t low,
                        size_t slot, struct mg_native_stack *stack)
{
    uint64_t address = mg_machine_code_address(words[slot]) - 1;
    uint64_t sp = low + (slot + 1) * WORD_BYTES;

    if (!mg_address_map_find(&target->map, address + 1) || !mg_code_can_call(target, address, 0))
        return false;
#if defined(__aarch64__)
    sp = mg_unwind_find_sp(target, address, words[slot - 1], sp);
#endif

    size_t skipped = (sp - low) / WORD_BYTES;
    if (skipped <= slot || skipped >= count)
        return false;

    struct mg_task_registers registers = {
        .values = { [MG_REGISTER_FP] = words[slot - 1], [MG_REGISTER_SP] = sp },
        .pc = address,
        .known = UINT64_C(1) << MG_REGISTER_FP | UINT64_C(1) << MG_REGISTER_SP,
        .stack = words + skipped,
        .stack_words = count - skipped,
    };
    mg_unwind(target, &registers, stack);
    stack->interrupted[0] = false;
    return stack->count > 1 && mg_code_fits_together(target, stack);
}

/* Finds the deepest chain of calls above `sp`, which may be 0. */
static bool find_chain(struct mg_target *target, const struct mg_task *task, uint64_t sp,
                       struct mg_native_stack *stack)
{
    uint64_t low, high;
    bool found = false;

    if (!mg_task_find_stack(task, &low, &high) || sp >= high)
        return false;
    low = sp > low ? sp : low;
    low = high - low > MOST_STACK_BYTES ? high - MOST_STACK_BYTES : low;

    size_t count = (high - low) / WORD_BYTES;
    uint64_t *words = malloc(count * WORD_BYTES);
    if (words && mg_peek_copy(&target->peek, low, words, count * WORD_BYTES))
        for (size_t slot = 1; slot < count && !found; slot++)
            found = words[slot] && unwind_from(target, words, count, low, slot, stack);
    free(words);
    return found;
}

void mg_unwind_latest_calls(struct mg_target *target, const struct mg_task *task,
                            struct mg_native_stack *stack)
{
    if (!find_chain(target, task, 0, stack))
        *stack = (struct mg_native_stack){ 0 };
}

void mg_unwind_resting(struct mg_target *target, const struct mg_task *task,
                       struct mg_native_stack *stack)
{
    struct mg_task_registers registers = { .values[MG_REGISTER_SP] = task->sp,
                                           .pc = task->pc,
                                           .known = UINT64_C(1) << MG_REGISTER_SP };

    mg_unwind(target, &registers, stack);
    if (stack->whole || stack->count == 0)
        return;
#if defined(__x86_64__)
    uint64_t start = mg_code_function_start(target, stack->addresses[stack->count - 1]);
    if (!start || !seek_frame_pointer(target, registers, start, stack))
        seek_frame_pointer(target, registers, 0, stack);
#else
    struct mg_native_stack outer;
    if (stack->count > 1 || !(mg_leaf_caller_unwind(target, task, &outer) ||
                              (stack->has_gap = find_chain(target, task, task->sp, &outer))))
        return;
    for (stack->count = 1; stack->count <= outer.count && stack->count < MG_UNWIND_MOST_FRAMES;
         stack->count++) {
        stack->addresses[stack->count] = outer.addresses[stack->count - 1];
        stack->interrupted[stack->count] = outer.interrupted[stack->count - 1];
    }
    stack->whole = true;
#endif
}
