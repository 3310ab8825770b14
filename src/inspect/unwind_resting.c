/* Unwinds a blocked thread without stopping it. The inspector's child.

   The kernel gives only the stack pointer and the program counter. That is enough until a function
   finds its frame by the frame pointer, as unoptimised code and some distributions' C libraries do,
   unless a deeper one has saved that register. Then the pointer is sought on the stack: it points
   at the word before the function's return address, which follows a call to that very function. */
#include "inspect/unwind.h"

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

static void seek_frame_pointer(struct mg_target *target, struct mg_registers registers,
                               struct mg_native_stack *stack)
{
    uint64_t start = function_start(target, stack->addresses[stack->count - 1]);
    uint64_t sp = registers.values[MG_REGISTER_SP], word;
    struct mg_native_stack longer;

    registers.known |= UINT64_C(1) << MG_REGISTER_FP;
    for (uint64_t slot = sp; start != 0 && slot - sp < MOST_FRAME_BYTES; slot += WORD_BYTES) {
        if (!mg_peek_read(&target->peek, slot + WORD_BYTES, &word, sizeof word))
            return;
        if (!mg_address_map_find(&target->map, word) ||
            !leads_to(&target->peek, called_before(&target->peek, word), start))
            continue;
        registers.values[MG_REGISTER_FP] = slot;
        mg_unwind(target, &registers, &longer);
        if (longer.whole) {
            *stack = longer;
            return;
        }
    }
}
#endif

void mg_unwind_resting(struct mg_target *target, const struct mg_task *task, bool may_guess,
                       struct mg_native_stack *stack)
{
    struct mg_registers registers = { .values[MG_REGISTER_SP] = task->sp,
                                      .pc = task->pc,
                                      .known = UINT64_C(1) << MG_REGISTER_SP };

    mg_unwind(target, &registers, stack);
#if defined(__x86_64__)
    if (may_guess && !stack->whole && stack->count > 0)
        seek_frame_pointer(target, registers, stack);
#else
    (void)may_guess;
#endif
}
