/* Unwinds a blocked thread without stopping it. The inspector's child.

   The kernel gives only the stack pointer and the program counter. That is enough until a function
   finds its frame by the frame pointer, as unoptimised code and some distributions' C libraries do,
   unless a deeper one has saved that register. Then the pointer is sought on the stack: it points
   at the word before the function's return address, which follows a call to that very function.
   Failing that, the nearest return address that leads to a whole stack will do. */
#include "inspect/stacks/unwind.h"

#include <string.h>

#if defined(__x86_64__)
enum { MOST_FRAME_BYTES = 128 << 10, WORD_BYTES = sizeof(uint64_t) };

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

/* Compilers split a function into a quick check and a body that the check jumps to. */
static bool leads_to(struct mg_peek *peek, uint64_t function, uint64_t start)
{
    enum { CHECK_BYTES = 128, JUMP = 0xe9, JUMP_BYTES = 5 };
    uint8_t code[CHECK_BYTES];

    if (function == start || !mg_peek_read(peek, function, code, sizeof code))
        return function == start;
    for (size_t at = 0; at + JUMP_BYTES <= sizeof code; at++)
        if (code[at] == JUMP && displaced(code + at + 1, function + at + JUMP_BYTES) == start)
            return true;
    return false;
}

static uint64_t function_start(struct mg_target *target, uint64_t address)
{
    const struct mg_mapped_module *mapped = mg_address_map_find(&target->map, address);

    if (!mapped)
        return 0;

    const struct mg_symbol *symbol =
        mg_symbol_table_at(mg_binary_symbols(target->binaries, mg_target_binary(target, mapped)),
                           address - mapped->module.bias);
    return symbol ? symbol->range.start + mapped->module.bias : 0;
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
        if (!is_candidate ||
            (start ? !leads_to(&target->peek, called_before(&target->peek, word), start)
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

void mg_unwind_resting(struct mg_target *target, const struct mg_task *task,
                       struct mg_native_stack *stack)
{
    struct mg_task_registers registers = { .values[MG_REGISTER_SP] = task->sp,
                                           .pc = task->pc,
                                           .known = UINT64_C(1) << MG_REGISTER_SP };

    mg_unwind(target, &registers, stack);
#if defined(__x86_64__)
    if (stack->whole || stack->count == 0)
        return;

    uint64_t start = function_start(target, stack->addresses[stack->count - 1]);
    if (!start || !seek_frame_pointer(target, registers, start, stack))
        seek_frame_pointer(target, registers, 0, stack);
#endif
}
