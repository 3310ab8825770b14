/* A strict rank's inquiry about the program's own declarations, and its monitor's reply. The rank
   reads no debug information, so it asks once for each new line and buffer, and waits. Any
   context. */
#pragma once

#include <stdint.h>

enum { MG_INQUIRY_REGISTERS = 32, MG_INQUIRY_PIECES = 32, MG_INQUIRY_NAME_BYTES = 48 };

enum mg_inquiry_kind {
    MG_INQUIRY_STACK,   /* which variable of this frame holds the buffer? */
    MG_INQUIRY_STATIC,  /* which static variable holds it? */
    MG_INQUIRY_POINTER, /* through which pointer or container does this frame pass it? */
    MG_INQUIRY_SOURCE,  /* does it matter to the calls at `pieces` whose message each receives? */
};

/* How the bits of a number are read. */
enum mg_scalar_kind {
    MG_SCALAR_ANY, /* bytes, or anything else that fits every type */
    MG_SCALAR_CHARACTER,
    MG_SCALAR_SIGNED,
    MG_SCALAR_UNSIGNED,
    MG_SCALAR_INTEGER, /* signed or not: an enumeration or a pointer */
    MG_SCALAR_REAL,    /* a complex number is two of these */
    MG_SCALAR_LOGICAL,
};

/* What the datatype has at an address. */
struct mg_inquiry_piece {
    uint64_t address;
    uint32_t kind, scalar_bytes;
};

struct mg_inquiry_request {
    uint32_t kind;       /* enum mg_inquiry_kind */
    uint32_t basic_type; /* that of all pieces, or MG_BASIC_NONE */
    uint64_t start, end; /* of the buffer */

    /* The frame. Registers go by their numbers in DWARF, and only those that a call preserves
       mean anything. */
    uint64_t return_address, cfa;
    uint64_t registers[MG_INQUIRY_REGISTERS];

    uint32_t piece_count;
    struct mg_inquiry_piece pieces[MG_INQUIRY_PIECES];
};

enum mg_inquiry_result {
    MG_INQUIRY_UNKNOWN,
    MG_INQUIRY_FUTILE, /* nothing of this kind will ever be known about the module */
    MG_INQUIRY_FITS,
    MG_INQUIRY_SIGN_DIFFERS, /* or one of the two is a logical, and the other an integer */
    MG_INQUIRY_TYPE_DIFFERS,
    MG_INQUIRY_IGNORES_SOURCE,
};

struct mg_inquiry_reply {
    uint32_t result;     /* enum mg_inquiry_result */
    uint32_t piece;      /* the one that differs */
    uint64_t start, end; /* of the variable; both 0 for a pointer */
    char name[MG_INQUIRY_NAME_BYTES], type_name[MG_INQUIRY_NAME_BYTES];
};

struct mg_inquiry {
    uint32_t asked, answered; /* the monitor copies the first to the second after its reply */
    struct mg_inquiry_request request;
    struct mg_inquiry_reply reply;
};
