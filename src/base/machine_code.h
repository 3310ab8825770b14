/* Return addresses, and the parts of AArch64's instructions. Any context. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A return address without the signature that pointer authentication gives it. Any other pointer
   is left as it is. This needs no key, so it works on another process's addresses too. */
static inline uintptr_t mg_machine_code_address(uintptr_t return_address)
{
#ifdef __x86_64__
    return return_address;
#else
    register uintptr_t address __asm__("x30") = return_address;
    __asm__("hint 7" : "+r"(address)); /* xpaclri */
    return address;
#endif
}

#ifdef __aarch64__

enum { MG_A64_BYTES = 4, MG_A64_STUB_LENGTH = 3 };

static inline uint32_t mg_a64_field(uint32_t code, unsigned lowest, unsigned bits)
{
    return code >> lowest & ((1U << bits) - 1);
}

/* With its sign extended. */
static inline uint64_t mg_a64_signed(uint32_t code, unsigned lowest, unsigned bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);
    return (mg_a64_field(code, lowest, bits) ^ sign) - sign;
}

/* What an adr or adrp at this address gives. */
static inline uint64_t mg_a64_relative(uint32_t code, uint64_t address)
{
    uint64_t distance = mg_a64_signed(code, 5, 19) << 2 | mg_a64_field(code, 29, 2);
    return code >> 31 ? ((address >> 12) + distance) << 12 : address + distance;
}

/* What a movz or movn gives. A number of 32 bits has its sign extended. */
static inline uint64_t mg_a64_constant(uint32_t code)
{
    uint64_t value = (uint64_t)mg_a64_field(code, 5, 16) << 16 * mg_a64_field(code, 21, 2);
    value = mg_a64_field(code, 30, 1) ? value : ~value;
    return code >> 31 ? value : (uint64_t)(int32_t)value;
}

/* If the code is a stub of the procedure linkage table, the slot that it jumps by; else 0. A stub
   begins with: [bti c]; adrp x16, page; ldr x17, [x16, offset]. */
static inline uint64_t mg_a64_stub_slot(const uint32_t code[MG_A64_STUB_LENGTH], uint64_t address)
{
    uint64_t at = code[0] == 0xd503245f;

    if ((code[at] & 0x9f00001f) != 0x90000010 || (code[at + 1] & 0xffc003ff) != 0xf9400211)
        return 0;
    return mg_a64_relative(code[at], address + at * MG_A64_BYTES) +
           sizeof(uint64_t) * mg_a64_field(code[at + 1], 10, 12);
}

#endif
