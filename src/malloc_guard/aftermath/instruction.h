/* An instruction, taken apart by x86_64.c or aarch64.c. Any context. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Registers go by their numbers in the encoding. MG_KEPT_BY_CALLS has a bit for each. */
#ifdef __x86_64__
enum { MG_RESULT_REGISTER = 0, MG_STACK_POINTER = 4, MG_FRAME_POINTER, MG_NO_REGISTER = 16 };
#define MG_ARGUMENT_REGISTERS 7, 6, 2, 1, 8, 9
#define MG_KEPT_BY_CALLS 0xf038U
#else
enum { MG_RESULT_REGISTER = 0, MG_FRAME_POINTER = 29, MG_STACK_POINTER = 31, MG_NO_REGISTER };
#define MG_ARGUMENT_REGISTERS 0, 1, 2, 3, 4, 5
#define MG_KEPT_BY_CALLS 0xbff80000U
#endif

enum mg_flow {
    MG_FLOW_ON,
    MG_FLOW_JUMP,
    MG_FLOW_BRANCH, /* a jump with a condition */
    MG_FLOW_CALL,
    MG_FLOW_JUMP_BY_SLOT, /* to another module's function; `target` is the slot */
    MG_FLOW_RETURN,
    MG_FLOW_UNKNOWN,
};

struct mg_instruction {
    enum mg_flow flow;
    uintptr_t next, target;
    unsigned opcode; /* on AArch64, the whole instruction */

    /* An operand: the register `base`, or else base + (index << scale) + displacement. */
    bool in_memory;
    unsigned base, index, scale;
    int64_t displacement;

#ifdef __x86_64__
    unsigned reg; /* the other operand, or more of the opcode */
    int64_t immediate;
#else
    unsigned half; /* of a conditional comparison */
#endif
};

/* Returns false if the address cannot be read or holds nothing that a compiler would emit. */
bool mg_instruction_decode(uintptr_t address, struct mg_instruction *instruction);
