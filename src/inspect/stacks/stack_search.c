/* Unwinds a thread without stopping it, by searching its stack for what its registers would tell.
   The inspector's child.

   Of a blocked thread, the kernel gives the stack pointer and the program counter. That is enough
   until a function finds its frame by the frame pointer, as unoptimised code and some
   distributions' C libraries do, unless a deeper one has saved that register. Then the pointer is
   sought on the stack: it points at the word before the function's return address, which follows a
   call to that very function. Failing that, the nearest return address that leads to a whole stack
   will do.

   Of a running thread it gives nothing. But each call leaves its return address on the stack, until
   the next call from the same frame replaces it. So the deepest chain of return addresses that fit
   together shows the latest calls. */
#include "inspect/stacks/unwind.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_FRAME_BYTES = 128 << 10, MOST_STACK_BYTES = 8 << 20, WORD_BYTES = sizeof(uint64_t) };

#if defined(__x86_64__)
/* The target of an instruction that ends at `end` in a 32-bit displacement. */
static uint64_t displaced(const uint8_t *displacement, uint64_t end)
{
    int32_t distance;

    memcpy(&distance, displacement, sizeof distance);
    return end + (uint64_t)(int64_t)distance;
}

/* Follows a stub of the procedure linkage table: [endbr64] [bnd] jmp *slot(%rip). */
static uint64_t past_stub(struct mg_peek *peek, uint64_t address)
{
    uint8_t code[11];

    if (!mg_peek_read(peek, address, code, sizeof code))
        return address;

    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    at += code[at] == 0xf2;
    if (code[at] != 0xff || code[at + 1] != 0x25)
        return address;
    return mg_peek_word(peek, displaced(code + at + 2, address + at + 6));
}

/* What the instruction before a return address calls, or 0 if that cannot be told. */
static uint64_t called_before(struct mg_peek *peek, uint64_t return_address)
{
    uint8_t code[6];

    if (!mg_peek_read(peek, return_address - sizeof code, code, sizeof code))
        return 0;
    if (code[1] == 0xe8)
        return past_stub(peek, displaced(code + 2, return_address));
    if (code[0] == 0xff && code[1] == 0x15)
        return mg_peek_word(peek, displaced(code + 2, return_address));
    return 0;
}

static uint64_t function_start(struct mg_target *target, uint64_t address)
{
    uint64_t bias;
    const struct mg_symbol *symbol = mg_target_symbol(target, address, &bias);

    return symbol ? symbol->range.start + bias : 0;
}

/* Whether `function` is the one at `start`, or jumps to it. Compilers split a function into a quick
   check and a body, and turn a last call into a jump. */
static bool leads_to(struct mg_target *target, uint64_t function, uint64_t start)
{
    enum { CHECK_BYTES = 128, JUMP = 0xe9, SHORT_JUMP = 0xeb, JUMP_BYTES = 5 };
    uint64_t bias;
    const struct mg_symbol *symbol =
        function == start ? NULL : mg_target_symbol(target, function, &bias);
    uint64_t end = symbol ? symbol->range.end + bias : function + CHECK_BYTES;
    uint8_t code[JUMP_BYTES];

    if (function == start)
        return true;
    for (uint64_t at = function; at < end && mg_peek_read(&target->peek, at, code, sizeof code);
         at++)
        if ((code[0] == SHORT_JUMP && at + 2 + (uint64_t)(int8_t)code[1] == start) ||
            (code[0] == JUMP &&
             past_stub(&target->peek, displaced(code + 1, at + JUMP_BYTES)) == start))
            return true;
    return false;
}

/* Whether the call at `address` can have led to `inner`, or with 0 whether it is a call at all.
   mpiguard's own stubs and shims jump on by a table, so they can lead anywhere. */
static bool can_call(struct mg_target *target, uint64_t address, uint64_t inner)
{
    enum { LONGEST_BYTES = 7, INDIRECT = 0xff, OPERATION_BITS = 0x38, CALL = 0x10 };
    uint64_t called = called_before(&target->peek, address + 1);
    const struct mg_mapped_module *mapped =
        called ? mg_address_map_find(&target->map, called) : NULL;
    uint8_t code[LONGEST_BYTES];

    if (mapped) {
        bool is_ours =
            mg_locations_module_owner(mapped->path, target->map.program) == MG_OWNER_GUARD;
        uint64_t start = inner && !is_ours ? function_start(target, inner) : 0;
        return !start || leads_to(target, called, start);
    }
    if (!mg_peek_read(&target->peek, address + 1 - sizeof code, code, sizeof code))
        return false;
    for (size_t at = 0; at + 1 < sizeof code; at++)
        if (code[at] == INDIRECT && (code[at + 1] & OPERATION_BITS) == CALL)
            return true;
    return false;
}

/* A frame's unused words hold what its function's earlier calls left there, and a pointer to a
   function is no return address either. */
static bool is_stale(struct mg_target *target, uint64_t word, uint64_t last)
{
    uint64_t caller = function_start(target, word);

    return caller && (caller == word || caller == function_start(target, last));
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
        if (!is_candidate || (start ? !leads_to(target, called_before(&target->peek, word), start)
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
#else
static bool can_call(struct mg_target *target, uint64_t address, uint64_t inner)
{
    uint32_t code = 0; /* BL or BLR */

    (void)inner;
    mg_peek_read(&target->peek, address + 1 - sizeof code, &code, sizeof code);
    return code >> 26 == 0x25 || (code & 0xfefff000) == 0xd63f0000;
}
#endif

static bool fits_together(struct mg_target *target, const struct mg_native_stack *stack)
{
    for (size_t i = 1; i < stack->count; i++) {
        bool is_signal =
            stack->interrupted[i] || (i + 1 < stack->count && stack->interrupted[i + 1]);

        if (!is_signal && !can_call(target, stack->addresses[i], stack->addresses[i - 1]))
            return false;
    }
    return stack->whole;
}

/* `words` is a copy of the stack from `low` up. A frame that saves the frame pointer keeps it in
   the word before its return address. */
static bool unwind_from(struct mg_target *target, const uint64_t *words, size_t count, uint64_t low,
                        size_t slot, struct mg_native_stack *stack)
{
#if defined(__x86_64__)
    uint64_t sp = low + (slot + 1) * WORD_BYTES;
#else
    uint64_t sp = words[slot - 1];
#endif
    size_t skipped = (sp - low) / WORD_BYTES;

    if (skipped <= slot || skipped >= count || !mg_address_map_find(&target->map, words[slot]) ||
        !can_call(target, words[slot] - 1, 0))
        return false;

    struct mg_task_registers registers = {
        .values = { [MG_REGISTER_FP] = words[slot - 1], [MG_REGISTER_SP] = sp },
        .pc = words[slot] - 1,
        .known = UINT64_C(1) << MG_REGISTER_FP | UINT64_C(1) << MG_REGISTER_SP,
        .stack = words + skipped,
        .stack_words = count - skipped,
    };
    mg_unwind(target, &registers, stack);
    stack->interrupted[0] = false;
    return stack->count > 1 && fits_together(target, stack);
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
    uint64_t start = function_start(target, stack->addresses[stack->count - 1]);
    if (!start || !seek_frame_pointer(target, registers, start, stack))
        seek_frame_pointer(target, registers, 0, stack);
#else
    /* The innermost function has its return address in a register, so its caller is left out. */
    struct mg_native_stack outer;
    if (!find_chain(target, task, task->sp, &outer))
        return;
    for (stack->count = 1; stack->count <= outer.count && stack->count < MG_UNWIND_MOST_FRAMES;
         stack->count++) {
        stack->addresses[stack->count] = outer.addresses[stack->count - 1];
        stack->interrupted[stack->count] = outer.interrupted[stack->count - 1];
    }
    stack->whole = true;
#endif
}
