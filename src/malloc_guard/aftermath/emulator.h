/* Emulates machine code, without running it. Signal handler.

   It knows the instructions by which compilers pass on a pointer or a status, and ignores the
   widths of operands.

   An unknown value is represented by a large pseudo-random number that depends on how the value
   was computed. So sums and addresses work as they do for known values, and equal numbers mean
   the same value. */
#pragma once

#include "malloc_guard/aftermath/instruction.h"

enum { MG_EMULATOR_CELLS = 32 };

/* Stands for the result of the call under study, where it is not 0. */
#define MG_EMULATOR_RESULT UINT64_C(0x5a17c0de5a17c0d0)

struct mg_emulator {
    uint64_t registers[MG_NO_REGISTER + 1]; /* the last is 0 */
    uint64_t left, right;                   /* of the latest comparison */
    struct {
        uint64_t address, value;
    } cells[MG_EMULATOR_CELLS]; /* the latest stores */
    unsigned stores;
    bool tested;      /* it has compared the result */
    bool exposed;     /* a function that it calls could get at the result */
    bool left_status; /* it has stored a number through a pointer, perhaps for its caller */
};

static inline bool mg_emulator_is_known(uint64_t value)
{
    return (int64_t)value == (int32_t)value;
}

/* Gives unknown values to the registers that a call may change, or to all. */
void mg_emulator_forget(struct mg_emulator *state, uint64_t seed, bool all);

uint64_t mg_emulator_address(const struct mg_emulator *state, const struct mg_instruction *op);

/* Whether a branch is taken: 1, 0, or -1 if that is not known. */
int mg_emulator_branches(struct mg_emulator *state, const struct mg_instruction *op);

/* For an instruction whose flow is MG_FLOW_ON. */
void mg_emulator_execute(struct mg_emulator *state, const struct mg_instruction *op);

/* The rest is for the processors' files. Operations and conditions are numbered as on x86-64. */
enum mg_alu {
    MG_ALU_ADD,
    MG_ALU_OR,
    MG_ALU_ADC,
    MG_ALU_SBB,
    MG_ALU_AND,
    MG_ALU_SUB,
    MG_ALU_XOR,
    MG_ALU_CMP,
    MG_ALU_TEST
};

/* A condition plus 1 is its opposite. */
enum {
    MG_IF_OVERFLOW = 0,
    MG_IF_BELOW = 2,
    MG_IF_EQUAL = 4,
    MG_IF_NOT_ABOVE = 6,
    MG_IF_NEGATIVE = 8,
    MG_IF_LESS = 12,
    MG_IF_NOT_GREATER = 14
};

/* Whether the condition in the low four bits holds: 1, 0, or -1 if that is not known. */
int mg_emulator_holds(const struct mg_emulator *state, unsigned condition);

/* Returns what becomes of `left`. It counts as the latest comparison. */
uint64_t mg_emulator_calculate(struct mg_emulator *state, enum mg_alu operation, uint64_t left,
                               uint64_t right);

bool mg_emulator_is_on_stack(const struct mg_emulator *state, uint64_t address);
uint64_t mg_emulator_load(const struct mg_emulator *state, uint64_t address);
void mg_emulator_store(struct mg_emulator *state, uint64_t address, uint64_t value);

/* Stores, and notes what other functions may learn from that. */
void mg_emulator_write(struct mg_emulator *state, uint64_t address, uint64_t value, bool is_global);
