/* Takes AArch64's instructions apart, and emulates them. Signal handler.

   The groups of instructions are told by their fixed bits, as in Arm's tables of encodings. */
#include "malloc_guard/aftermath/emulator.h"

#ifdef __aarch64__

#include "base/hash.h"
#include "base/machine_code.h"
#include "rank/maps.h"

/* A conditional comparison is taken for a branch between two halves, which have its address plus
   these. The first compares, and the second sets fixed flags. */
enum { COMPARES = 1, SETS_FLAGS };

/* No unknown value is as small as an address that the code has computed. */
enum { ADDRESS_BITS = 48 };

static bool is(uint32_t code, uint32_t mask, uint32_t bits)
{
    return (code & mask) == bits;
}

static bool has(uint32_t code, unsigned bit)
{
    return code >> bit & 1;
}

/* The register named at this bit, where 31 reads as zero. */
static unsigned number_at(uint32_t code, unsigned lowest)
{
    unsigned number = mg_a64_field(code, lowest, 5);
    return number == MG_STACK_POINTER ? MG_NO_REGISTER : number;
}

static bool is_pair(uint32_t code)
{
    return is(code, 0x3a000000, 0x28000000);
}

static bool is_single(uint32_t code)
{
    return is(code, 0x3a000000, 0x38000000);
}

static unsigned bytes_shift(uint32_t code)
{
    bool is_vector = has(code, 26);

    if (is_pair(code))
        return 2 + (code >> (is_vector ? 30 : 31));
    return is_vector && has(code, 23) ? 4 : code >> 30;
}

/* What a load or a store adds to its base, before or after. */
static uint64_t offset_of(uint32_t code)
{
    if (is_pair(code))
        return mg_a64_signed(code, 15, 7) << bytes_shift(code);
    if (is_single(code) && has(code, 24))
        return (uint64_t)mg_a64_field(code, 10, 12) << bytes_shift(code);
    return is_single(code) && !has(code, 21) ? mg_a64_signed(code, 12, 9) : 0;
}

static bool moves_base(uint32_t code)
{
    return is_pair(code) ? has(code, 23) : is(code, 0x3b200400, 0x38000400);
}

static void find_operand(uint32_t code, uintptr_t address, struct mg_instruction *op)
{
    bool adds_after = moves_base(code) && !has(code, is_pair(code) ? 24 : 11);

    op->in_memory = true;
    op->base = mg_a64_field(code, 5, 5);
    op->displacement = adds_after ? 0 : (int64_t)offset_of(code);
    if (is(code, 0x3b000000, 0x18000000)) { /* a literal */
        op->base = MG_NO_REGISTER;
        op->displacement = (int64_t)(address + MG_A64_BYTES * mg_a64_signed(code, 5, 19));
    } else if (is(code, 0x3b200c00, 0x38200800)) {
        op->index = number_at(code, 16);
        op->scale = has(code, 12) ? bytes_shift(code) : 0;
    }
}

static bool is_conditional_comparison(uint32_t code)
{
    return is(code, 0x3fe00000, 0x3a400000);
}

static void find_flow(uint32_t code, uintptr_t address, struct mg_instruction *op)
{
    if (is(code, 0x7c000000, 0x14000000)) { /* b and bl */
        op->flow = has(code, 31) ? MG_FLOW_CALL : MG_FLOW_JUMP;
        op->target = address + MG_A64_BYTES * mg_a64_signed(code, 0, 26);
    } else if (is(code, 0xff000000, 0x54000000) || is(code, 0x7c000000, 0x34000000)) {
        bool tests_bit = is(code, 0x7e000000, 0x36000000);
        op->flow = MG_FLOW_BRANCH;
        op->target = address + MG_A64_BYTES * mg_a64_signed(code, 5, tests_bit ? 14 : 19);
    } else if (is(code, 0xfe000000, 0xd6000000)) { /* br, blr and ret */
        op->flow = has(code, 22) ? MG_FLOW_RETURN : has(code, 21) ? MG_FLOW_CALL : MG_FLOW_UNKNOWN;
    } else if (is_conditional_comparison(code) && !op->half) {
        op->flow = MG_FLOW_BRANCH;
        op->target = address + COMPARES;
        op->next = address + SETS_FLAGS;
    }
}

bool mg_instruction_decode(uintptr_t address, struct mg_instruction *instruction)
{
    unsigned half = address % MG_A64_BYTES;
    const uint32_t *code = (const uint32_t *)(address -= half);

    if (!mg_maps_can_read_all(address, MG_A64_STUB_LENGTH * sizeof *code))
        return false;
    *instruction = (struct mg_instruction){ .next = address + sizeof *code,
                                            .target = mg_a64_stub_slot(code, address),
                                            .opcode = *code,
                                            .base = MG_NO_REGISTER,
                                            .index = MG_NO_REGISTER,
                                            .half = half };
    if (instruction->target)
        instruction->flow = MG_FLOW_JUMP_BY_SLOT;
    else if (is(*code, 0x0a000000, 0x08000000))
        find_operand(*code, address, instruction);
    else
        find_flow(*code, address, instruction);
    return *code >> 16 && !is(*code, 0xffe00000, 0xd4200000); /* udf and brk */
}

static int holds(const struct mg_emulator *state, unsigned condition)
{
    static const uint8_t conditions[] = { MG_IF_EQUAL,          MG_IF_BELOW + 1,     MG_IF_NEGATIVE,
                                          MG_IF_OVERFLOW,       MG_IF_NOT_ABOVE + 1, MG_IF_LESS + 1,
                                          MG_IF_NOT_GREATER + 1 };

    if (condition / 2 == sizeof conditions)
        return 1;
    return mg_emulator_holds(state, conditions[condition / 2] ^ (condition & 1));
}

/* For an instruction that leaves the flags alone. */
static uint64_t calculate_quietly(struct mg_emulator *state, enum mg_alu operation, uint64_t left,
                                  uint64_t right)
{
    uint64_t old_left = state->left, old_right = state->right;
    uint64_t result = mg_emulator_calculate(state, operation, left, right);

    state->left = old_left;
    state->right = old_right;
    return result;
}

int mg_emulator_branches(struct mg_emulator *state, const struct mg_instruction *op)
{
    uint32_t code = op->opcode;

    if (is_conditional_comparison(code))
        return holds(state, mg_a64_field(code, 12, 4));
    if (is(code, 0xff000000, 0x54000000))
        return holds(state, mg_a64_field(code, 0, 4));

    /* cbz and tbz, or with bit 24 their opposites. A result that is not 0 is positive. */
    uint64_t value = state->registers[number_at(code, 0)];
    unsigned bit = has(code, 31) << 5 | mg_a64_field(code, 19, 5);
    bool is_result = value == MG_EMULATOR_RESULT, tests_bit = has(code, 25);

    state->tested |= is_result;
    if (is_result && (!tests_bit || bit % 32 == 31))
        value = 1;
    if (!mg_emulator_is_known(value))
        return -1;
    return (tests_bit ? value >> bit & 1 : value != 0) == has(code, 24);
}

static void put(struct mg_emulator *state, unsigned number, uint64_t value)
{
    if (number != MG_NO_REGISTER)
        state->registers[number] = value;
}

/* The value of a result that is not worked out. */
static uint64_t unknown(const struct mg_emulator *state, const struct mg_instruction *op)
{
    return mg_hash_extend(mg_hash_word(op->next), state->registers[number_at(op->opcode, 5)]);
}

static void transfer(struct mg_emulator *state, const struct mg_instruction *op)
{
    uint32_t code = op->opcode;
    uint64_t address = mg_emulator_address(state, op);
    bool is_vector = has(code, 26), is_literal = op->base == MG_NO_REGISTER;
    bool loads = is_literal || has(code, 22) || (is_single(code) && !is_vector && has(code, 23));
    bool is_prefetch = is(code, 0xfec00000, 0xf8800000) || is(code, 0xff000000, 0xd8000000);
    bool is_atomic = is(code, 0x3f200c00, 0x38200000);

    if (moves_base(code))
        state->registers[op->base] += offset_of(code);
    if (is_atomic)
        put(state, number_at(code, 0), unknown(state, op));
    for (unsigned i = 0; i <= is_pair(code) && !is_prefetch && !is_atomic; i++) {
        unsigned number = number_at(code, 10 * i);

        if (!loads)
            mg_emulator_write(state, address,
                              is_vector ? unknown(state, op) : state->registers[number],
                              !(address >> ADDRESS_BITS));
        else if (!is_vector)
            put(state, number, mg_emulator_load(state, address));
        address += UINT64_C(1) << bytes_shift(code);
    }
}

/* Of add, sub, cmp and cmn. */
static uint64_t add(struct mg_emulator *state, uint32_t code, uint64_t left, uint64_t right)
{
    uint64_t subtrahend = has(code, 30) ? right : -right;

    if (has(code, 29))
        mg_emulator_calculate(state, MG_ALU_CMP, left, subtrahend);
    return left - subtrahend;
}

/* The forms of add and sub that can name the stack pointer. */
static void add_to_base(struct mg_emulator *state, uint32_t code, uint64_t right)
{
    unsigned source = mg_a64_field(code, 5, 5);
    unsigned goal = has(code, 29) ? number_at(code, 0) : mg_a64_field(code, 0, 5);

    put(state, goal, add(state, code, state->registers[source], right));
    state->exposed |=
        (source == MG_STACK_POINTER || source == MG_FRAME_POINTER) && goal < MG_FRAME_POINTER;
}

/* Of and, orr, eor and tst. */
static uint64_t combine(struct mg_emulator *state, uint32_t code, uint64_t left, uint64_t right)
{
    static const enum mg_alu operations[] = { MG_ALU_AND, MG_ALU_OR, MG_ALU_XOR, MG_ALU_AND };
    unsigned variant = mg_a64_field(code, 29, 2);

    if (variant == 3)
        mg_emulator_calculate(state, MG_ALU_TEST, left, right);
    if (operations[variant] != MG_ALU_AND && !left) /* mov */
        return right;
    return calculate_quietly(state, operations[variant], left, right);
}

/* The immediate of a logical instruction: a run of ones, rotated and repeated. */
static uint64_t bit_mask(uint32_t code)
{
    unsigned ones = mg_a64_field(code, 10, 6), turn = mg_a64_field(code, 16, 6) % 64, width = 64;

    while (width > 2 && !((has(code, 22) << 6 | (~ones & 63)) & width))
        width /= 2;

    uint64_t mask = (UINT64_C(2) << ones % width) - 1;
    for (; width < 64; width *= 2)
        mask |= mask << width;
    mask = turn ? mask >> turn | mask << (64 - turn) : mask;
    return has(code, 31) ? mask : (uint64_t)(int32_t)mask;
}

/* Of sbfm and ubfm, which extend and shift. An extension leaves an unknown value as it is. */
static uint64_t extract(const struct mg_emulator *state, const struct mg_instruction *op,
                        uint64_t value)
{
    unsigned low = mg_a64_field(op->opcode, 16, 6), high = mg_a64_field(op->opcode, 10, 6);

    if (!mg_emulator_is_known(value) || low > high)
        return low == 0 && high >= 7 ? value : unknown(state, op);
    value <<= 63 - high;
    return has(op->opcode, 30) ? value >> (63 - high + low)
                               : (uint64_t)((int64_t)value >> (63 - high + low));
}

static void compute_with_immediate(struct mg_emulator *state, const struct mg_instruction *op)
{
    uint32_t code = op->opcode;
    uint64_t first = state->registers[number_at(code, 5)], result = unknown(state, op);

    if (is(code, 0x1f800000, 0x11000000)) {
        add_to_base(state, code, (uint64_t)mg_a64_field(code, 10, 12) << 12 * has(code, 22));
        return;
    }
    if (is(code, 0x1f000000, 0x10000000))
        result = mg_a64_relative(code, op->next - MG_A64_BYTES);
    else if (is(code, 0x1f800000, 0x12000000))
        result = combine(state, code, first, bit_mask(code));
    else if (is(code, 0x3f800000, 0x12800000))
        result = mg_a64_constant(code);
    else if (is(code, 0x3f800000, 0x13000000))
        result = extract(state, op, first);
    put(state, number_at(code, 0), result);
}

static void compare_conditionally(struct mg_emulator *state, const struct mg_instruction *op)
{
    uint32_t code = op->opcode;
    bool is_equal = has(code, 2), is_below = !has(code, 1), is_less = has(code, 3) != has(code, 0);

    if (op->half == COMPARES) {
        add(state, code, state->registers[number_at(code, 5)],
            has(code, 11) ? mg_a64_field(code, 16, 5) : state->registers[number_at(code, 16)]);
        return;
    }

    /* Two numbers whose comparison gives the flags. */
    uint64_t other = is_equal ? 0 : is_below == is_less ? 1 : UINT64_MAX;
    state->left = is_below ? 0 : other;
    state->right = is_below ? other : 0;
}

/* Of csel, and of its forms that invert or increment the second operand, such as cset. */
static uint64_t choose(const struct mg_emulator *state, const struct mg_instruction *op,
                       uint64_t first, uint64_t second)
{
    int is_first = holds(state, mg_a64_field(op->opcode, 12, 4));

    second = (has(op->opcode, 30) ? ~second : second) + has(op->opcode, 10);
    return is_first < 0 ? mg_hash_extend(unknown(state, op), second) : is_first ? first : second;
}

static void compute_with_registers(struct mg_emulator *state, const struct mg_instruction *op)
{
    uint32_t code = op->opcode;
    uint64_t first = state->registers[number_at(code, 5)];
    uint64_t second = state->registers[number_at(code, 16)];
    uint64_t result = mg_hash_extend(unknown(state, op), second);
    unsigned shift = mg_a64_field(code, 10, 6);
    uint64_t shifted = !shift || !mg_a64_field(code, 22, 2) ? second << shift : result;

    if (is_conditional_comparison(code)) {
        compare_conditionally(state, op);
    } else if (is(code, 0x1f200000, 0x0b200000)) {
        add_to_base(state, code, second << mg_a64_field(code, 10, 3));
    } else {
        if (is(code, 0x1f200000, 0x0b000000))
            result = add(state, code, first, shifted);
        else if (is(code, 0x1f000000, 0x0a000000))
            result = combine(state, code, first, has(code, 21) ? ~shifted : shifted);
        else if (is(code, 0x3fe00000, 0x1a800000))
            result = choose(state, op, first, second);
        put(state, number_at(code, 0), result);
    }
}

/* fmov, fcvtzs and their relatives; smov and umov; mrs. */
static bool writes_unknown(uint32_t code)
{
    return (is(code, 0x5f20fc00, 0x1e200000) && (0x73 >> mg_a64_field(code, 16, 3) & 1)) ||
           is(code, 0xbfe0ec00, 0x0e002c00) || is(code, 0xfff00000, 0xd5300000);
}

void mg_emulator_execute(struct mg_emulator *state, const struct mg_instruction *op)
{
    uint32_t code = op->opcode;

    if (op->in_memory)
        transfer(state, op);
    else if (is(code, 0x1c000000, 0x10000000))
        compute_with_immediate(state, op);
    else if (is(code, 0x0e000000, 0x0a000000))
        compute_with_registers(state, op);
    else if (is(code, 0xff203c00, 0x1e202000) || is(code, 0xff200c00, 0x1e200400) ||
             is(code, 0xff000000, 0x25000000)) /* fcmp, fccmp, and SVE's predicates */
        state->left = unknown(state, op);
    else if (writes_unknown(code))
        put(state, number_at(code, 0), unknown(state, op));
}

#endif
