/* Finds who called the allocator, and whether that code tests the result. Application thread,
   inside the allocator.

   At run time, a program that handles a null pointer looks like one that has not used it yet.
   Its code shows the difference. Any 64-bit test soon after the call counts as a test of the
   result, so a mistake here excuses a program and never accuses it. */
#include "malloc_guard/callers.h"

#include "base/compiler.h"
#include "rank/maps.h"
#include "rank/unwind/unwind.h"

enum { MOST_OWN_FRAMES = 8, SMALLEST_PAGE_BYTES = 4096, READ_BYTES = 40, MOST_WRAPPERS = 3 };

void mg_callers_unwind(uint64_t frames[MG_MEMORY_FRAMES], const void *caller)
{
    uint64_t all[MOST_OWN_FRAMES + MG_MEMORY_FRAMES];
    size_t count = mg_unwind_here(all, MG_LENGTH(all));

    size_t first = 0;
    while (first < count && all[first] != (uintptr_t)caller)
        first++;
    frames[0] = (uintptr_t)caller;
    for (size_t i = 1; i < MG_MEMORY_FRAMES && first + i < count; i++)
        frames[i] = all[first + i];
}

enum use { USE_UNKNOWN, USE_TESTS, USE_RETURNS, USE_IGNORES };

#ifdef __x86_64__

/* `test r, r` or `cmp r/m, imm8`, on 64 bits. */
static bool is_test(const unsigned char *code)
{
    unsigned reg = code[2] >> 3 & 7;
    if ((code[0] & 0xf8) != 0x48)
        return false;
    return (code[1] == 0x85 && code[2] == (0xc0 | reg << 3 | reg)) || (code[1] == 0x83 && reg == 7);
}

/* `ret` after `leave`, `pop` or `add rsp, imm8`. */
static bool is_return(const unsigned char *code)
{
    if (code[0] == 0xc9 || (code[0] & 0xf8) == 0x58)
        return code[1] == 0xc3;
    return code[0] == 0x83 && code[1] == 0xc4 && code[3] == 0xc3;
}

static enum use use_of_result(uint64_t return_address)
{
    const unsigned char *code = (const unsigned char *)(uintptr_t)return_address;
    enum { PATTERN_BYTES = 4 };

    if (!mg_maps_can_read(return_address - 1))
        return USE_UNKNOWN;
    size_t mapped_bytes = SMALLEST_PAGE_BYTES - 1 - (return_address - 1) % SMALLEST_PAGE_BYTES;
    for (size_t i = 0; i < READ_BYTES; i++) {
        if (i + PATTERN_BYTES > mapped_bytes)
            return USE_UNKNOWN;
        if (is_test(code + i))
            return USE_TESTS;
        if (is_return(code + i))
            return USE_RETURNS;
    }
    return USE_IGNORES;
}

#else

static enum use use_of_result(uint64_t return_address)
{
    (void)return_address;
    return USE_UNKNOWN;
}

#endif

bool mg_callers_ignore_result(const uint64_t frames[MG_MEMORY_FRAMES])
{
    enum use use = USE_RETURNS;
    for (size_t i = 0; i <= MOST_WRAPPERS && frames[i] && use == USE_RETURNS; i++)
        use = use_of_result(frames[i]);
    return use == USE_IGNORES;
}
