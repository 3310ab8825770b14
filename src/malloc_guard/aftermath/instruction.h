/* Takes an x86-64 instruction apart. Any context. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Registers go by their numbers in the encoding. */
enum { MG_RAX, MG_RCX, MG_RDX, MG_RSP = 4, MG_RBP, MG_RSI, MG_RDI, MG_R8, MG_R9, MG_R10, MG_R11 };
enum { MG_NO_REGISTER = 16, MG_OPCODE_0F = 0x100, MG_OPCODE_VECTOR = 0x200 };

struct mg_instruction {
    uintptr_t next;
    unsigned opcode; /* with MG_OPCODE_0F; or MG_OPCODE_VECTOR for all that lie beyond */
    unsigned reg;    /* the register operand, or more of the opcode */
    int64_t immediate;

    /* The other operand: the register `base`, or else base + (index << scale) + displacement. */
    bool in_memory;
    unsigned base, index, scale;
    int64_t displacement;
};

/* Returns false if the address cannot be read or holds nothing that a compiler would emit, and on
   any other processor. */
bool mg_instruction_decode(uintptr_t address, struct mg_instruction *instruction);
