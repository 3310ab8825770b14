/* Which collective calls match each other. Any context. */
#pragma once

#include "calls/calls.h"

/* Equal for calls that match. A large-count call matches its ordinary form. MPI libraries also let
   a read or write at an explicit offset match one at the file pointer, and PnetCDF relies on it.
   Digests are made of these values, so those of other calls must not change. */
static inline unsigned mg_collective_key(unsigned call)
{
    unsigned form = (call - mg_call_family(call)) | MG_FORM_LARGE;

    switch (mg_call_family(call)) {
    case MG_CALL_File_read_at_all:
        return MG_CALL_File_read_all | form;
    case MG_CALL_File_write_at_all:
        return MG_CALL_File_write_all | form;
    case MG_CALL_File_read_at_all_begin:
        return MG_CALL_File_read_all_begin | form;
    case MG_CALL_File_write_at_all_begin:
        return MG_CALL_File_write_all_begin | form;
    default:
        return call | form;
    }
}

static inline bool mg_collectives_match(unsigned a, unsigned b)
{
    return mg_collective_key(a) == mg_collective_key(b);
}
