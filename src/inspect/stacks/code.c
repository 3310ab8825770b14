/* Reads the calls and jumps in another process's machine code. The inspector's child. */
#include "inspect/stacks/code.h"

#include "base/machine_code.h"

#include <string.h>

#if defined(__x86_64__)

enum { SHORTEST_BYTES = 1 };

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

uint64_t mg_code_called_before(struct mg_peek *peek, uint64_t return_address)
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

static bool is_indirect_call_before(struct mg_peek *peek, uint64_t return_address)
{
    enum { LONGEST_BYTES = 7, INDIRECT = 0xff, OPERATION_BITS = 0x38, CALL = 0x10 };
    uint8_t code[LONGEST_BYTES];

    if (!mg_peek_read(peek, return_address - sizeof code, code, sizeof code))
        return false;
    for (size_t at = 0; at + 1 < sizeof code; at++)
        if (code[at] == INDIRECT && (code[at + 1] & OPERATION_BITS) == CALL)
            return true;
    return false;
}

/* Where a jump at this address goes, or else 0. Returns false if the address cannot be read. */
static bool read_jump(struct mg_peek *peek, uint64_t address, uint64_t *goal)
{
    enum { JUMP = 0xe9, SHORT_JUMP = 0xeb, JUMP_BYTES = 5 };
    uint8_t code[JUMP_BYTES];

    if (!mg_peek_read(peek, address, code, sizeof code))
        return false;
    *goal = code[0] == SHORT_JUMP ? address + 2 + (uint64_t)(int8_t)code[1]
            : code[0] == JUMP     ? past_stub(peek, displaced(code + 1, address + JUMP_BYTES))
                                  : 0;
    return true;
}

#else

enum { SHORTEST_BYTES = MG_A64_BYTES, JUMP = 0x05, CALL = 0x25 };

/* Where a b or a bl leads, past a stub of the procedure linkage table. */
static uint64_t goal_of(struct mg_peek *peek, uint32_t branch, uint64_t address)
{
    uint64_t goal = address + MG_A64_BYTES * mg_a64_signed(branch, 0, 26);
    uint32_t code[MG_A64_STUB_LENGTH];
    uint64_t slot = mg_peek_read(peek, goal, code, sizeof code) ? mg_a64_stub_slot(code, goal) : 0;

    return slot ? mg_peek_word(peek, slot) : goal;
}

static uint32_t code_before(struct mg_peek *peek, uint64_t address)
{
    uint32_t code = 0;

    if (address % sizeof code == 0)
        mg_peek_read(peek, address - sizeof code, &code, sizeof code);
    return code;
}

uint64_t mg_code_called_before(struct mg_peek *peek, uint64_t return_address)
{
    uint32_t code = code_before(peek, return_address);

    return code >> 26 == CALL ? goal_of(peek, code, return_address - sizeof code) : 0;
}

static bool is_indirect_call_before(struct mg_peek *peek, uint64_t return_address)
{
    return (code_before(peek, return_address) & 0xfefff000) == 0xd63f0000; /* blr */
}

static bool read_jump(struct mg_peek *peek, uint64_t address, uint64_t *goal)
{
    uint32_t code;

    if (!mg_peek_read(peek, address, &code, sizeof code))
        return false;
    *goal = code >> 26 == JUMP ? goal_of(peek, code, address) : 0;
    return true;
}

#endif

uint64_t mg_code_function_start(struct mg_target *target, uint64_t address)
{
    uint64_t bias;
    const struct mg_symbol *symbol = mg_target_symbol(target, address, &bias);

    return symbol ? symbol->range.start + bias : 0;
}

bool mg_code_leads_to(struct mg_target *target, uint64_t function, uint64_t start)
{
    enum { CHECK_BYTES = 128 };
    uint64_t bias, goal;

    if (function == start)
        return true;

    const struct mg_symbol *symbol = mg_target_symbol(target, function, &bias);
    uint64_t end = symbol ? symbol->range.end + bias : function + CHECK_BYTES;
    for (uint64_t at = function; at < end && read_jump(&target->peek, at, &goal);
         at += SHORTEST_BYTES)
        if (goal == start)
            return true;
    return false;
}

/* A call through a pointer could lead anywhere. But the program seldom calls MPI or the C library
   so, and what they have left on the stack earlier must not pass for its latest call. */
static bool is_likely_callee(struct mg_target *target, uint64_t address, uint64_t inner)
{
    if (!inner || mg_target_owner(target, address) != MG_OWNER_APPLICATION)
        return true;

    enum mg_owner owner = mg_target_owner(target, inner);
    return owner == MG_OWNER_APPLICATION || owner == MG_OWNER_LIBRARY;
}

/* mpiguard's own stubs and shims jump on by a table, so they can lead anywhere. */
bool mg_code_can_call(struct mg_target *target, uint64_t address, uint64_t inner)
{
    uint64_t called = mg_code_called_before(&target->peek, address + 1);
    const struct mg_mapped_module *mapped =
        called ? mg_address_map_find(&target->map, called) : NULL;

    if (!mapped)
        return is_indirect_call_before(&target->peek, address + 1) &&
               is_likely_callee(target, address, inner);

    bool is_ours = mg_target_owner(target, called) == MG_OWNER_GUARD;
    uint64_t start = inner && !is_ours ? mg_code_function_start(target, inner) : 0;
    return !start || mg_code_leads_to(target, called, start);
}

bool mg_code_fits_together(struct mg_target *target, const struct mg_native_stack *stack)
{
    for (size_t i = 1; i < stack->count; i++) {
        bool is_signal =
            stack->interrupted[i] || (i + 1 < stack->count && stack->interrupted[i + 1]);

        if (!is_signal && !mg_code_can_call(target, stack->addresses[i], stack->addresses[i - 1]))
            return false;
    }
    return stack->whole;
}
