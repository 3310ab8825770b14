/* Evaluates DWARF expressions in one frame of a waiting rank. The inspector's child. */
#pragma once

#include "inspect/stacks/task.h"
#include "record/inquiry.h"

#include <elfutils/libdw.h>

struct mg_dwarf_frame {
    const struct mg_inquiry_request *request;
    struct mg_peek *peek;
    uint64_t pc;   /* in the file */
    uint64_t bias; /* an address in the process less the same address in the file */
    Dwarf_Die function;
};

struct mg_dwarf_place {
    uint64_t word; /* its address, unless `is_value` */
    bool is_value;
    bool is_indirect; /* the address was read from a pointer, which may not have been set yet */
    bool is_fixed;    /* it is there throughout its life, and is no copy that the optimiser made */
};

/* Where a variable is at the frame's instruction. Returns false if that is not certain. */
bool mg_dwarf_locate(struct mg_dwarf_frame *frame, Dwarf_Die *variable,
                     struct mg_dwarf_place *place);

/* The first `bytes` at a place, as a signed number. */
bool mg_dwarf_read(struct mg_dwarf_frame *frame, struct mg_dwarf_place place, size_t bytes,
                   int64_t *value);

/* The value of an array's bound, which may be a constant, an expression or a variable. */
bool mg_dwarf_bound(struct mg_dwarf_frame *frame, Dwarf_Attribute *bound, int64_t *value);

/* The address in the file of a static variable, or 0. */
uint64_t mg_dwarf_static_address(Dwarf_Die *variable);
