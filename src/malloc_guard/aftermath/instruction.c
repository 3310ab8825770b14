/* Takes an x86-64 instruction apart. Any context. */
#include "malloc_guard/aftermath/instruction.h"

#include "rank/maps.h"

#include <string.h>

enum { READ_BYTES = 32, MOST_PREFIXES = 14, REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };

#ifdef __x86_64__
#define IS_X86_64 true
#else
#define IS_X86_64 false
#endif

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
    instruction->opcode = code == 0x0f && map == 1 ? MG_OPCODE_0F | last : MG_OPCODE_VECTOR;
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
    if (mode != 3 && base == MG_RSP) {
        unsigned more = *(*next)++, index = (more >> 3 & 7) | (rex & REX_X ? 8 : 0);
        instruction->index = index == MG_RSP ? MG_NO_REGISTER : index;
        instruction->scale = more >> 6;
        base = more & 7;
    }
    bool has_no_base = mode == 0 && base == MG_RBP;
    instruction->base = has_no_base ? MG_NO_REGISTER : base | (rex & REX_B ? 8 : 0);
    instruction->displacement = take_signed(next, has_no_base || mode == 2 ? 4 : mode == 1);
    return has_no_base && (byte & 7) == MG_RBP;
}

bool mg_instruction_decode(uintptr_t address, struct mg_instruction *instruction)
{
    const uint8_t *start = (const uint8_t *)address, *next = start;
    if (!IS_X86_64 || !mg_maps_can_read_all(address, READ_BYTES))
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
        code < 0x40 || code >> 1 == 0xa8 >> 1 ? MG_RAX : (code & 7) | (rex & REX_B ? 8 : 0);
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
    return form != 'x';
}
