/* Looks the front library's stubs up in the generated table. Any context. */
#include "record/calls.h"

struct stub_row {
    uint32_t name;
    uint16_t call;
    uint8_t kind;
};

#include "stub_table.inc"

unsigned mg_stub_call(uint32_t stub)
{
    return stub < MG_LENGTH(rows) ? rows[stub].call : 0;
}

const char *mg_stub_name(uint32_t stub)
{
    return &names[rows[stub].name];
}

enum mg_stub_kind mg_stub_kind(uint32_t stub)
{
    return rows[stub].kind;
}
