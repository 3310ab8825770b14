/* Emulates x86-64 code, without running it. Signal handler.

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

/* Whether the condition in an opcode's low bits holds: 1, 0, or -1 if that is not known. */
int mg_emulator_holds(const struct mg_emulator *state, unsigned opcode);

/* For an instruction that is no jump, call or return. */
void mg_emulator_execute(struct mg_emulator *state, const struct mg_instruction *op);
