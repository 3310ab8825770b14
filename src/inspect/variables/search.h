/* Finds the variable that a rank inquires about, and compares its type with the datatype. The
   inspector's child. */
#pragma once

#include "inspect/symbols/binary.h"
#include "inspect/variables/frame.h"

/* All zero at first. */
struct mg_variable_search {
    struct mg_binaries binaries;
    MG_LIST(struct mg_statics) statics;
    struct mg_peek peek;
};

/* `location` is that of the buffer for a static variable, and otherwise that of the frame's call.
   The reply must be zeroed. */
void mg_variables_search(struct mg_variable_search *search, const struct mg_location *location,
                         const struct mg_inquiry_request *request, struct mg_inquiry_reply *reply);
