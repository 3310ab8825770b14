/* Emulates x86-64 code, without running it. Signal handler.

   It knows the instructions by which compilers pass on a pointer or a status, and ignores the
   widths of operands. */
#include "malloc_guard/aftermath/emulator.h"

#include "base/hash.h"

enum operation { ADD, OR, ADC, SBB, AND, SUB, XOR, CMP, TEST };
enum { BELOW = 2, KEPT_BY_CALLS = 0xf038 };

void mg_emulator_forget(struct mg_emulator *state, uint64_t seed, bool all)
{
    for (unsigned i = 0; i < MG_NO_REGISTER; i++)
        if (all || !(KEPT_BY_CALLS >> i & 1))
            state->registers[i] = mg_hash_extend(mg_hash_word(seed), i);
    state->left = mg_hash_word(seed);
}

uint64_t mg_emulator_address(const struct mg_emulator *state, const struct mg_instruction *op)
{
    return state->registers[op->base] + (state->registers[op->index] << op->scale) +
           (uint64_t)op->displacement;
}

static uint64_t load(const struct mg_emulator *state, uint64_t address)
{
    for (unsigned age = 1; age <= state->stores && age <= MG_EMULATOR_CELLS; age++)
        if (state->cells[(state->stores - age) % MG_EMULATOR_CELLS].address == address)
            return state->cells[(state->stores - age) % MG_EMULATOR_CELLS].value;
    return mg_hash_word(~address);
}

static void store(struct mg_emulator *state, uint64_t address, uint64_t value)
{
    state->cells[state->stores % MG_EMULATOR_CELLS].address = address;
    state->cells[state->stores++ % MG_EMULATOR_CELLS].value = value;
}

static bool is_on_stack(const struct mg_emulator *state, uint64_t address)
{
    return mg_emulator_is_known(address - state->registers[MG_RSP]) ||
           mg_emulator_is_known(address - state->registers[MG_RBP]);
}

static void put(struct mg_emulator *state, const struct mg_instruction *op, uint64_t value)
{
    if (!op->in_memory) {
        state->registers[op->base] = value;
        return;
    }
    uint64_t address = mg_emulator_address(state, op);
    store(state, address, value);
    if (!is_on_stack(state, address)) {
        state->exposed |= value == MG_EMULATOR_RESULT;
        state->left_status |= op->base != MG_NO_REGISTER && value && mg_emulator_is_known(value);
    }
}

int mg_emulator_holds(const struct mg_emulator *state, unsigned opcode)
{
    int64_t left = state->left == MG_EMULATOR_RESULT ? INT32_MAX : (int64_t)state->left;
    int64_t right = (int64_t)state->right;
    if (!mg_emulator_is_known((uint64_t)left) || !mg_emulator_is_known((uint64_t)right))
        return -1;
    const bool outcomes[] = { false,         (uint64_t)left < (uint64_t)right,
                              left == right, (uint64_t)left <= (uint64_t)right,
                              left < right,  false,
                              left < right,  left <= right };
    return outcomes[opcode >> 1 & 7] ^ (int)(opcode & 1);
}

/* Returns what becomes of `left`. */
static uint64_t calculate(struct mg_emulator *state, enum operation operation, uint64_t left,
                          uint64_t right)
{
    bool known = mg_emulator_is_known(left) && mg_emulator_is_known(right);
    int carry = mg_emulator_holds(state, BELOW);
    uint64_t result = mg_hash_extend(mg_hash_word(~left), right);
    if (operation == ADD || (operation == ADC && carry >= 0))
        result = left + right + (operation == ADC && carry);
    else if (operation == SUB || (operation == SBB && carry >= 0))
        result = left - right - (operation == SBB && carry);
    else if (operation != ADC && operation != SBB && (known || left == right))
        result = operation == OR ? left | right : operation == XOR ? left ^ right : left & right;

    state->left = operation == CMP ? left : result;
    state->right = operation == CMP ? right : 0;
    state->tested |= operation >= CMP && left == MG_EMULATOR_RESULT;
    return operation >= CMP ? left : result;
}

static bool is_among(unsigned code, unsigned first, unsigned last)
{
    return code >= first && code <= last;
}

/* These return false for an instruction of another kind. `other` is the operand that may be in
   memory. */
static bool compute(struct mg_emulator *state, const struct mg_instruction *op, uint64_t other)
{
    uint64_t *reg = &state->registers[op->reg], immediate = (uint64_t)op->immediate;
    unsigned code = op->opcode, variant = op->reg % 8;
    bool is_unary = is_among(code, 0xf6, 0xf7);
    enum operation operation = code < 0x40 ? code >> 3 : variant;
    if (code < 0x40 && (code & 2)) {
        *reg = calculate(state, operation, *reg, other);
    } else if (code < 0x40 || is_among(code, 0x80, 0x83)) {
        uint64_t result =
            calculate(state, operation, other, code < 0x40 && !(code & 4) ? *reg : immediate);
        if (operation != CMP)
            put(state, op, result);
    } else if (is_among(code, 0x84, 0x85)) {
        calculate(state, TEST, other, *reg);
    } else if (is_among(code, 0xa8, 0xa9) || (is_unary && variant == 0)) {
        calculate(state, TEST, other, immediate);
    } else if (is_unary && variant <= 3) { /* not and neg */
        put(state, op, calculate(state, SUB, variant == 2 ? UINT64_MAX : 0, other));
    } else if (is_unary) {
        state->registers[MG_RAX] = state->registers[MG_RDX] = state->left = mg_hash_word(op->next);
    } else {
        return false;
    }
    return true;
}

static bool move(struct mg_emulator *state, const struct mg_instruction *op, uint64_t other)
{
    uint64_t *reg = &state->registers[op->reg], *sp = &state->registers[MG_RSP];
    unsigned code = op->opcode;
    int holds = mg_emulator_holds(state, code);
    if (is_among(code, 0x88, 0x89)) {
        put(state, op, *reg);
    } else if (is_among(code, 0x8a, 0x8b) || code == 0x63 || (code | 9) == 0x1bf) {
        *reg = other;
    } else if (is_among(code, 0xb0, 0xbf) || is_among(code, 0xc6, 0xc7)) {
        put(state, op, (uint64_t)op->immediate);
    } else if (code == 0x8d) { /* lea */
        state->exposed |= is_on_stack(state, mg_emulator_address(state, op));
        *reg = mg_emulator_address(state, op);
    } else if (is_among(code, 0x140, 0x14f)) { /* cmov */
        *reg = holds < 0 ? mg_hash_extend(mg_hash_word(~*reg), other) : holds ? other : *reg;
    } else if (is_among(code, 0x190, 0x19f)) { /* set */
        put(state, op, holds < 0 ? mg_hash_word(op->next) : (uint64_t)holds);
    } else if (is_among(code, 0x50, 0x57) || (code | 2) == 0x6a ||
               (code == 0xff && op->reg % 8 == 6)) {
        store(state, *sp -= sizeof *sp, (code | 2) == 0x6a ? (uint64_t)op->immediate : other);
    } else if (is_among(code, 0x58, 0x5f) || code == 0xc9) { /* pop and leave */
        uint64_t top = code == 0xc9 ? state->registers[MG_RBP] : *sp;
        *sp = top + sizeof *sp;
        state->registers[code == 0xc9 ? MG_RBP : op->base] = load(state, top);
    } else {
        return false;
    }
    return true;
}

void mg_emulator_execute(struct mg_emulator *state, const struct mg_instruction *op)
{
    uint64_t other =
        op->in_memory ? load(state, mg_emulator_address(state, op)) : state->registers[op->base];
    if (compute(state, op, other) || move(state, op, other))
        return;

    /* Shifts and increments; products and conversions; comparisons of floating-point numbers. */
    unsigned code = op->opcode;
    uint64_t unknown = mg_hash_extend(mg_hash_word(op->next), other);
    if (is_among(code, 0xc0, 0xc1) || is_among(code, 0xd0, 0xd3) || is_among(code, 0xfe, 0xff))
        put(state, op, state->left = unknown);
    else if ((code | 2) == 0x6b || code == 0x1af || is_among(code, 0x12c, 0x12d))
        state->registers[op->reg] = state->left = unknown;
    else if (is_among(code, 0x12e, 0x12f) || code == MG_OPCODE_VECTOR)
        state->left = unknown;
}
