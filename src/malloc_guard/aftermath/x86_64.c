/* Takes x86-64's instructions apart, and emulates them. Signal handler. */
#include "malloc_guard/aftermath/emulator.h"

#ifdef __x86_64__

#include "base/hash.h"
#include "rank/maps.h"

#include <string.h>

enum { READ_BYTES = 32, MOST_PREFIXES = 14, REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
enum { RAX = 0, RDX = 2, RSP = MG_STACK_POINTER, RBP = MG_FRAME_POINTER };

/* An opcode after the byte 0f has the first added. The second stands for all that lie beyond. */
enum { OPCODE_0F = 0x100, OPCODE_VECTOR = 0x200 };

/* What follows each opcode. m: a ModRM byte; b, z: an immediate of one byte, or of the operand's
   size; B, Z: both; a dot: nothing; x: not to be followed. */
/* clang-format off */
static const char forms[] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx"
    "xxxxxxxxxxxxxxxx" "................" "xxxmxxxxzZbBxxxx" "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "xxxx....bz......" "bbbbbbbbzzzzzzzz"
    "BBx.xxBZx.xxxxxx" "mmmmxxx.mmmmmmmm" "xxxxxxxxzzxbxxxx" "xxxxx.mm......mm";
/* clang-format on */

static char form_after_0f(unsigned code)
{
    if (code >> 4 == 8)
        return 'z';
    if (code < 0x0d)
        return code == 0x05 ? '.' : 'x';
    if (code == 0x31 || code == 0x77 || code == 0xa2 || code >> 3 == 0xc8 >> 3)
        return '.';
    return strchr("\x70\x71\x72\x73\xa4\xac\xba\xc2\xc4\xc5\xc6", (int)code) ? 'B' : 'm';
}

static int64_t take_signed(const uint8_t **next, unsigned bytes)
{
    uint64_t value = 0, sign = bytes ? UINT64_C(1) << (8 * bytes - 1) : 0;
    memcpy(&value, *next, bytes);
    *next += bytes;
    return (int64_t)((value ^ sign) - sign);
}

/* Returns its form. */
static char take_opcode(const uint8_t **next, struct mg_instruction *instruction)
{
    unsigned code = instruction->opcode = *(*next)++, map = 1;
    if (code == 0xc4 || code == 0xc5 || code == 0x62) {
        map = code == 0xc5 ? 1 : **next & 7;
        *next += code == 0xc5 ? 1 : code == 0xc4 ? 2 : 3;
    } else if (code != 0x0f) {
        return forms[code];
    } else if (**next == 0x38 || **next == 0x3a) {
        map = *(*next)++ == 0x38 ? 2 : 3;
    }
    unsigned last = *(*next)++;
    instruction->opcode = code == 0x0f && map == 1 ? OPCODE_0F | last : OPCODE_VECTOR;
    if (map == 1)
        return form_after_0f(last);
    return map == 3 ? 'B' : 'm';
}

/* Returns whether the displacement counts from the next instruction. */
static bool take_operands(const uint8_t **next, unsigned rex, struct mg_instruction *instruction)
{
    unsigned byte = *(*next)++, mode = byte >> 6, base = byte & 7;
    instruction->reg = (byte >> 3 & 7) | (rex & REX_R ? 8 : 0);
    instruction->in_memory = mode != 3;
    if (mode != 3 && base == RSP) {
        unsigned more = *(*next)++, index = (more >> 3 & 7) | (rex & REX_X ? 8 : 0);
        instruction->index = index == RSP ? MG_NO_REGISTER : index;
        instruction->scale = more >> 6;
        base = more & 7;
    }
    bool has_no_base = mode == 0 && base == RBP;
    instruction->base = has_no_base ? MG_NO_REGISTER : base | (rex & REX_B ? 8 : 0);
    instruction->displacement = take_signed(next, has_no_base || mode == 2 ? 4 : mode == 1);
    return has_no_base && (byte & 7) == RBP;
}

static void find_flow(struct mg_instruction *op)
{
    unsigned code = op->opcode, variant = op->reg % 8;
    bool is_by_slot = op->base == MG_NO_REGISTER && op->index == MG_NO_REGISTER;

    op->target = op->next + (uintptr_t)op->immediate;
    if (code == 0xe8 || (code == 0xff && variant == 2)) {
        op->flow = MG_FLOW_CALL;
    } else if (code == 0xff && variant == 4) {
        op->flow = is_by_slot ? MG_FLOW_JUMP_BY_SLOT : MG_FLOW_UNKNOWN;
        op->target = (uintptr_t)op->displacement;
    } else if (code == 0xe9 || code == 0xeb) {
        op->flow = MG_FLOW_JUMP;
    } else if (code == 0xc3) {
        op->flow = MG_FLOW_RETURN;
    } else if (code >> 4 == 0x7 || code >> 4 == 0x18) {
        op->flow = MG_FLOW_BRANCH;
    }
}

bool mg_instruction_decode(uintptr_t address, struct mg_instruction *instruction)
{
    const uint8_t *start = (const uint8_t *)address, *next = start;
    if (!mg_maps_can_read_all(address, READ_BYTES))
        return false;
    unsigned word_bytes = 4;
    while (*next && strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", *next) &&
           next < start + MOST_PREFIXES)
        if (*next++ == 0x66)
            word_bytes = 2;
    unsigned rex = *next >> 4 == 4 ? *next++ : 0;

    *instruction = (struct mg_instruction){ .index = MG_NO_REGISTER };
    char form = take_opcode(&next, instruction);
    unsigned code = instruction->opcode;
    instruction->base =
        code < 0x40 || code >> 1 == 0xa8 >> 1 ? RAX : (code & 7) | (rex & REX_B ? 8 : 0);
    bool is_relative = strchr("mBZ", form) && take_operands(&next, rex, instruction);
    if (code >> 1 == 0xf6 >> 1 && instruction->reg % 8 == 0)
        form = code & 1 ? 'z' : 'b';
    if (rex & REX_W)
        word_bytes = code >> 3 == 0xb8 >> 3 ? 8 : 4;
    instruction->immediate =
        take_signed(&next, strchr("zZ", form) ? word_bytes : strchr("bB", form) != NULL);
    instruction->next = (uintptr_t)next;
    if (is_relative)
        instruction->displacement += (int64_t)instruction->next;
    find_flow(instruction);
    return form != 'x';
}

static void put(struct mg_emulator *state, const struct mg_instruction *op, uint64_t value)
{
    if (op->in_memory)
        mg_emulator_write(state, mg_emulator_address(state, op), value, op->base == MG_NO_REGISTER);
    else
        state->registers[op->base] = value;
}

int mg_emulator_branches(struct mg_emulator *state, const struct mg_instruction *op)
{
    return mg_emulator_holds(state, op->opcode);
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
    enum mg_alu operation = code < 0x40 ? code >> 3 : variant;
    if (code < 0x40 && (code & 2)) {
        *reg = mg_emulator_calculate(state, operation, *reg, other);
    } else if (code < 0x40 || is_among(code, 0x80, 0x83)) {
        uint64_t result = mg_emulator_calculate(state, operation, other,
                                                code < 0x40 && !(code & 4) ? *reg : immediate);
        if (operation != MG_ALU_CMP)
            put(state, op, result);
    } else if (is_among(code, 0x84, 0x85)) {
        mg_emulator_calculate(state, MG_ALU_TEST, other, *reg);
    } else if (is_among(code, 0xa8, 0xa9) || (is_unary && variant == 0)) {
        mg_emulator_calculate(state, MG_ALU_TEST, other, immediate);
    } else if (is_unary && variant <= 3) { /* not and neg */
        put(state, op,
            mg_emulator_calculate(state, MG_ALU_SUB, variant == 2 ? UINT64_MAX : 0, other));
    } else if (is_unary) {
        state->registers[RAX] = state->registers[RDX] = state->left = mg_hash_word(op->next);
    } else {
        return false;
    }
    return true;
}

static bool move(struct mg_emulator *state, const struct mg_instruction *op, uint64_t other)
{
    uint64_t *reg = &state->registers[op->reg], *sp = &state->registers[RSP];
    unsigned code = op->opcode;
    int holds = mg_emulator_holds(state, code);
    if (is_among(code, 0x88, 0x89)) {
        put(state, op, *reg);
    } else if (is_among(code, 0x8a, 0x8b) || code == 0x63 || (code | 9) == 0x1bf) {
        *reg = other;
    } else if (is_among(code, 0xb0, 0xbf) || is_among(code, 0xc6, 0xc7)) {
        put(state, op, (uint64_t)op->immediate);
    } else if (code == 0x8d) { /* lea */
        state->exposed |= mg_emulator_is_on_stack(state, mg_emulator_address(state, op));
        *reg = mg_emulator_address(state, op);
    } else if (is_among(code, 0x140, 0x14f)) { /* cmov */
        *reg = holds < 0 ? mg_hash_extend(mg_hash_word(~*reg), other) : holds ? other : *reg;
    } else if (is_among(code, 0x190, 0x19f)) { /* set */
        put(state, op, holds < 0 ? mg_hash_word(op->next) : (uint64_t)holds);
    } else if (is_among(code, 0x50, 0x57) || (code | 2) == 0x6a ||
               (code == 0xff && op->reg % 8 == 6)) {
        mg_emulator_store(state, *sp -= sizeof *sp,
                          (code | 2) == 0x6a ? (uint64_t)op->immediate : other);
    } else if (is_among(code, 0x58, 0x5f) || code == 0xc9) { /* pop and leave */
        uint64_t top = code == 0xc9 ? state->registers[RBP] : *sp;
        *sp = top + sizeof *sp;
        state->registers[code == 0xc9 ? RBP : op->base] = mg_emulator_load(state, top);
    } else {
        return false;
    }
    return true;
}

void mg_emulator_execute(struct mg_emulator *state, const struct mg_instruction *op)
{
    uint64_t other = op->in_memory ? mg_emulator_load(state, mg_emulator_address(state, op))
                                   : state->registers[op->base];
    if (compute(state, op, other) || move(state, op, other))
        return;

    /* Shifts and increments; products and conversions; comparisons of floating-point numbers. */
    unsigned code = op->opcode;
    uint64_t unknown = mg_hash_extend(mg_hash_word(op->next), other);
    if (is_among(code, 0xc0, 0xc1) || is_among(code, 0xd0, 0xd3) || is_among(code, 0xfe, 0xff))
        put(state, op, state->left = unknown);
    else if ((code | 2) == 0x6b || code == 0x1af || is_among(code, 0x12c, 0x12d))
        state->registers[op->reg] = state->left = unknown;
    else if (is_among(code, 0x12e, 0x12f) || code == OPCODE_VECTOR)
        state->left = unknown;
}

#endif
