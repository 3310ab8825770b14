/* What a declared type holds. The inspector's child. */
#pragma once

#include "inspect/variables/frame.h"

struct mg_scalar {
    enum mg_scalar_kind kind;
    uint64_t bytes;
    const char *name;
};

/* The type of a variable, member, array or pointer, without typedefs and qualifiers. */
bool mg_dwarf_type_of(Dwarf_Die *die, Dwarf_Die *type);

/* 0 if it is not known. A Fortran array that has a descriptor has no size of its own. */
uint64_t mg_dwarf_type_bytes(struct mg_dwarf_frame *frame, Dwarf_Die *type);

/* The number that starts at an offset in the type. Bytes, unions and padding fit anything. */
struct mg_scalar mg_dwarf_scalar_at(struct mg_dwarf_frame *frame, Dwarf_Die *type, uint64_t offset);

/* If the variable at `place` leads to data elsewhere, finds that data and the type of its items. */
bool mg_dwarf_follow(struct mg_dwarf_frame *frame, Dwarf_Die *variable, struct mg_dwarf_place place,
                     uint64_t *address, Dwarf_Die *item);

bool mg_dwarf_is_fortran(Dwarf_Die *die);
