/* Steps from a frame to its caller's by DWARF call frame information. Any context, also in malloc.

   The tables of a loaded module are trusted. The stack is not: a fiber's ends in arbitrary words,
   and any may be damaged. So the kernel is asked about each page before it is read, which the
   compiler's unwinder does not do, and libunwind does through a pipe that the program may close. */
#include "rank/unwind/cfi.h"

#include "base/compiler.h"
#include "rank/maps.h"

#include <string.h>

enum { PAGE_BYTES = 4096, MOST_OPERANDS = 4 };

/* clang-format off */
enum { /* DW_CFA_ */
    NOP, ADVANCE_1 = 2, ADVANCE_2, ADVANCE_4, OFFSET_EXTENDED, RESTORE_EXTENDED, UNDEFINED,
    SAME_VALUE, REGISTER, REMEMBER_STATE, RESTORE_STATE, DEF_CFA, DEF_CFA_REGISTER, DEF_CFA_OFFSET,
    DEF_CFA_EXPRESSION, EXPRESSION, OFFSET_EXTENDED_SF, DEF_CFA_SF, DEF_CFA_OFFSET_SF,
    NEGATE_RA_STATE = 0x2d, ARGS_SIZE, ADVANCE = 0x40, OFFSET = 0x80, RESTORE = 0xc0,
};
enum { /* DW_OP_: what realigned stacks and procedure linkage tables need */
    OP_DEREF = 0x06, OP_AND = 0x1a, OP_PLUS = 0x22, OP_PLUS_UCONST, OP_SHL, OP_GE = 0x2a,
    OP_LIT = 0x30, OP_BREG = 0x70, OP_FAMILY = 32,
};
/* clang-format on */

/* Where the caller's value of a register is. An expression is given by its offset in the table. */
struct rule {
    enum { KEPT, LOST, AT_OFFSET, IN_REGISTER, AT_EXPRESSION } kind;
    int32_t value;
};

struct row {
    struct rule base; /* of the canonical frame address: IN_REGISTER or AT_EXPRESSION */
    int64_t offset;
    struct rule rules[MG_MACHINE_REGISTERS + 1]; /* the last takes all that are not followed */
};

struct program {
    const uint8_t *entry, *next, *end;
    uintptr_t address, target;
    int64_t code_factor, data_factor;
    struct row initial;
};

bool mg_cfi_read(struct mg_cursor *cursor, uintptr_t address, uintptr_t *word)
{
    uintptr_t page = address & -PAGE_BYTES;
    if (!page || address % sizeof *word ||
        (page != cursor->readable_page && !mg_maps_can_read(address)))
        return false;
    cursor->readable_page = page;
    *word = *(const uintptr_t *)address;
    return true;
}

const uint8_t *mg_libgcc_find(uintptr_t address, uintptr_t bases[3]) __asm__("_Unwind_Find_FDE");

const uint8_t *mg_cfi_find(uintptr_t address, uintptr_t *function)
{
    uintptr_t bases[3] = { 0 };
    const uint8_t *entry = mg_libgcc_find(address, bases);
    *function = bases[2];
    return entry;
}

static int64_t take_leb(const uint8_t **next, bool is_signed)
{
    uint64_t value = 0, weight = 1;
    uint8_t byte;
    do {
        byte = *(*next)++;
        value += (byte & 0x7fU) * weight;
        weight <<= 7;
    } while (byte & 0x80);
    return (int64_t)(is_signed && (byte & 0x40) ? value - weight : value);
}

static uint32_t take_fixed(const uint8_t **next, unsigned bytes)
{
    uint32_t value = 0;
    for (unsigned i = 0; i < bytes; i++)
        value |= (uint32_t)(*next)[i] << 8 * i;
    *next += bytes;
    return value;
}

static void skip_pointer(const uint8_t **next, uint8_t encoding)
{
    unsigned form = encoding & 7;
    if (form == 1)
        take_leb(next, false);
    else
        *next += form ? 1U << (form - 1) : sizeof(void *);
}

static void skip_block(const uint8_t **next)
{
    int64_t bytes = take_leb(next, false);
    *next += bytes;
}

static struct rule take_expression(struct program *program)
{
    struct rule rule = { AT_EXPRESSION, (int32_t)(program->next - program->entry) };
    skip_block(&program->next);
    return rule;
}

/* For an instruction about one register. Returns false for any other. */
static bool set_rule(struct program *program, struct row *row, unsigned code, uint64_t number)
{
    size_t index = number < MG_MACHINE_REGISTERS ? number : MG_MACHINE_REGISTERS;
    struct rule *rule = &row->rules[index];
    if (code == OFFSET_EXTENDED || code == OFFSET_EXTENDED_SF) {
        int64_t offset = take_leb(&program->next, code == OFFSET_EXTENDED_SF);
        *rule = (struct rule){ AT_OFFSET, (int32_t)(offset * program->data_factor) };
    } else if (code == RESTORE_EXTENDED) {
        *rule = program->initial.rules[index];
    } else if (code == UNDEFINED || code == SAME_VALUE) {
        rule->kind = code == UNDEFINED ? LOST : KEPT;
    } else if (code == REGISTER) {
        *rule = (struct rule){ IN_REGISTER, (int32_t)take_leb(&program->next, false) };
    } else if (code == EXPRESSION) {
        *rule = take_expression(program);
    } else {
        return false;
    }
    return true;
}

static void set_base(struct program *program, struct row *row, unsigned code)
{
    if (code == DEF_CFA_EXPRESSION)
        row->base = take_expression(program);
    if (code == DEF_CFA || code == DEF_CFA_SF || code == DEF_CFA_REGISTER)
        row->base = (struct rule){ IN_REGISTER, (int32_t)take_leb(&program->next, false) };
    if (code == DEF_CFA || code == DEF_CFA_OFFSET)
        row->offset = take_leb(&program->next, false);
    if (code == DEF_CFA_SF || code == DEF_CFA_OFFSET_SF)
        row->offset = take_leb(&program->next, true) * program->data_factor;
}

static bool goes_on(const struct program *program)
{
    return program->next < program->end && program->address <= program->target;
}

/* Runs up to the target. Returns false at an unknown instruction. */
static bool run(struct program *program, struct row *row)
{
    struct row remembered = *row; /* compilers do not nest these */
    while (goes_on(program)) {
        unsigned code = *program->next++, family = code & 0xc0, operand = code & 0x3f;
        if (family == ADVANCE || (code >= ADVANCE_1 && code <= ADVANCE_4)) {
            int64_t steps = family ? operand : take_fixed(&program->next, 1U << (code - ADVANCE_1));
            program->address += (uintptr_t)(steps * program->code_factor);
        } else if (family) {
            set_rule(program, row, family == OFFSET ? OFFSET_EXTENDED : RESTORE_EXTENDED, operand);
        } else if (code == REMEMBER_STATE) {
            remembered = *row;
        } else if (code == RESTORE_STATE) {
            *row = remembered;
        } else if ((code >= DEF_CFA && code <= DEF_CFA_EXPRESSION) || code == DEF_CFA_SF ||
                   code == DEF_CFA_OFFSET_SF) {
            set_base(program, row, code);
        } else if (code != NOP && code != NEGATE_RA_STATE) {
            uint64_t number = (uint64_t)take_leb(&program->next, false);
            if (code != ARGS_SIZE && !set_rule(program, row, code, number))
                return false;
        }
    }
    return true;
}

/* Runs the part that the function shares with others, and then its own. */
static enum mg_cfi_outcome find_row(struct program *program, struct row *row)
{
    const uint8_t *own = program->entry;
    const uint8_t *own_end = program->entry + 4 + take_fixed(&own, 4);
    const uint8_t *next = program->entry + 4 - take_fixed(&own, 4);
    uint32_t shared_bytes = take_fixed(&next, 4);
    program->end = next + shared_bytes;

    const char *letters = (const char *)next + 5; /* after the id and the version */
    if (letters[0] != 'z')
        return MG_CFI_UNDESCRIBED;
    next = (const uint8_t *)letters + strlen(letters) + 1;
    program->code_factor = take_leb(&next, false);
    program->data_factor = take_leb(&next, true);
    if (*next++ != MG_MACHINE_RETURN)
        return MG_CFI_UNDESCRIBED;
    program->next = next;
    skip_block(&program->next);
    take_leb(&next, false);

    uint8_t address_encoding = 0;
    for (; *letters; letters++) {
        if (*letters == 'S')
            return MG_CFI_SIGNAL_FRAME;
        uint8_t encoding = strchr("PLR", *letters) ? *next++ : 0;
        if (*letters == 'P')
            skip_pointer(&next, encoding);
        if (*letters == 'R')
            address_encoding = encoding;
    }
    if (!run(program, row))
        return MG_CFI_UNDESCRIBED;

    skip_pointer(&own, address_encoding);
    skip_pointer(&own, address_encoding);
    skip_block(&own);
    program->initial = *row;
    program->next = own;
    program->end = own_end;
    return run(program, row) ? MG_CFI_STEPPED : MG_CFI_UNDESCRIBED;
}

static uintptr_t value_of(const struct mg_cursor *cursor, int32_t number)
{
    return (uint32_t)number < MG_MACHINE_REGISTERS ? cursor->registers.values[number] : 0;
}

/* Returns 0 if it cannot. */
static uintptr_t evaluate(struct mg_cursor *cursor, const uint8_t *next, uintptr_t first)
{
    uintptr_t stack[MOST_OPERANDS + 1] = { first }, *top = stack;
    int64_t bytes = take_leb(&next, false);
    for (const uint8_t *end = next + bytes; next < end;) {
        int code = *next++;
        bool has_room = top < stack + MOST_OPERANDS;
        if (has_room && code >= OP_LIT && code < OP_LIT + OP_FAMILY) {
            *++top = (uintptr_t)(code - OP_LIT);
        } else if (has_room && code >= OP_BREG && code < OP_BREG + OP_FAMILY) {
            *++top = value_of(cursor, code - OP_BREG) + (uintptr_t)take_leb(&next, true);
        } else if (code == OP_PLUS_UCONST) {
            *top += (uintptr_t)take_leb(&next, false);
        } else if (top > stack &&
                   (code == OP_AND || code == OP_PLUS || code == OP_SHL || code == OP_GE)) {
            uintptr_t right = *top--;
            *top = code == OP_AND    ? *top & right
                   : code == OP_PLUS ? *top + right
                   : code == OP_SHL  ? *top << right % 64
                                     : *top >= right;
        } else if (code != OP_DEREF || !mg_cfi_read(cursor, *top, top)) {
            return 0;
        }
    }
    return *top;
}

enum mg_cfi_outcome mg_cfi_step(struct mg_cursor *cursor)
{
    struct program program = { .target = cursor->registers.pc - !cursor->interrupted };
    struct row row = { 0 };
    program.entry = mg_cfi_find(program.target, &program.address);
    enum mg_cfi_outcome outcome = program.entry ? find_row(&program, &row) : MG_CFI_UNDESCRIBED;
    if (outcome != MG_CFI_STEPPED)
        return outcome;

    uintptr_t frame = row.base.kind == AT_EXPRESSION
                          ? evaluate(cursor, program.entry + row.base.value, 0)
                          : value_of(cursor, row.base.value) + (uintptr_t)row.offset;
    struct mg_registers caller = cursor->registers;
    caller.values[MG_MACHINE_SP] = frame;
    for (size_t i = 0; i < MG_MACHINE_REGISTERS; i++) {
        struct rule rule = row.rules[i];
        uintptr_t place = rule.kind == AT_OFFSET ? frame + (uintptr_t)(intptr_t)rule.value
                          : rule.kind == AT_EXPRESSION
                              ? evaluate(cursor, program.entry + rule.value, frame)
                              : 0;
        if (rule.kind == IN_REGISTER)
            caller.values[i] = value_of(cursor, rule.value);
        else if (rule.kind != KEPT && !mg_cfi_read(cursor, place, &caller.values[i]))
            caller.values[i] = 0;
    }
    caller.pc = mg_machine_code_address(caller.values[MG_MACHINE_RETURN]);
    cursor->registers = caller;
    return caller.pc ? MG_CFI_STEPPED : MG_CFI_END;
}

/* Whether an expression is the frame pointer plus an offset, and after that only `last`, if that is
   not 0. */
static bool is_from_fp(const struct program *program, struct rule rule, int last, int32_t *offset)
{
    if (rule.kind != AT_EXPRESSION)
        return false;
    const uint8_t *next = program->entry + rule.value;
    int64_t bytes = take_leb(&next, false);
    const uint8_t *end = next + bytes;
    if (*next++ != OP_BREG + MG_MACHINE_FP)
        return false;
    *offset = (int32_t)take_leb(&next, true);
    return last ? next + 1 == end && *next == last : next == end;
}

struct mg_rule mg_cfi_rule(uintptr_t return_address)
{
    struct program program = { .target = return_address - 1 };
    struct row row = { 0 };
    program.entry = mg_cfi_find(program.target, &program.address);
    if (!program.entry || find_row(&program, &row) != MG_CFI_STEPPED)
        return (struct mg_rule){ .kind = MG_RULE_UNKNOWN };

    struct rule fp = row.rules[MG_MACHINE_FP], pc = row.rules[MG_MACHINE_RETURN];
    struct mg_rule rule = { (int32_t)row.offset, fp.value, pc.value, .kind = MG_RULE_UNKNOWN };
    if (pc.kind != AT_OFFSET || row.offset != rule.cfa)
        rule.kind = pc.kind == LOST ? MG_RULE_OUTERMOST : MG_RULE_UNKNOWN;
    else if (row.base.kind == IN_REGISTER && row.base.value == MG_MACHINE_SP)
        rule.kind = MG_RULE_FROM_SP;
    else if (row.base.kind == IN_REGISTER && row.base.value == MG_MACHINE_FP)
        rule.kind = MG_RULE_FROM_FP;
    else if (is_from_fp(&program, row.base, OP_DEREF, &rule.cfa))
        rule.kind = MG_RULE_THROUGH_FP;
    rule.fp_place = fp.kind == KEPT                         ? MG_FP_KEPT
                    : fp.kind == AT_OFFSET                  ? MG_FP_AT_CFA
                    : is_from_fp(&program, fp, 0, &rule.fp) ? MG_FP_AT_FP
                                                            : MG_FP_LOST;
    return rule;
}
