/* How a rank ended: what it wrote itself, and what its monitor saw if it wrote nothing. Plain
   data, shared by records and snapshots, and so part of the stored format. */
#pragma once

#include "record/visitor.h"

enum { MG_DEATH_FRAMES = 128, MG_DEATH_ARGUMENTS = 16, MG_DEATH_TEXT_BYTES = 1024 };

enum mg_death_kind {
    MG_DEATH_NONE,
    MG_DEATH_SIGNAL,
    MG_DEATH_EXIT,      /* `code` is the status */
    MG_DEATH_MPI_ERROR, /* `code` is the error class */
    MG_DEATH_MPI_ABORT, /* `code` is the argument */
    MG_DEATH_KINDS
};

enum mg_death_flag {
    MG_DEATH_COMPLETE = 1 << 0,       /* the rank has finished writing the slot */
    MG_DEATH_HANDLERS_OFF = 1 << 1,   /* MPIGUARD_CRASH=off; set at the start */
    MG_DEATH_NOT_A_RANK = 1 << 2,     /* the process has nothing to do with MPI */
    MG_DEATH_HELD = 1 << 3,           /* it waits for a debugger */
    MG_DEATH_MAIN_THREAD = 1 << 4,    /* `tid` is the process's first thread */
    MG_DEATH_STACK_OVERFLOW = 1 << 5, /* see `stack_used_bytes` */
    MG_DEATH_REPEATING = 1 << 6,      /* the program's handler kept returning to the same fault */
    MG_DEATH_VIA_HANDLER = 1 << 7,    /* the program's handler ran, and ended the process */
    MG_DEATH_FORTRAN = 1 << 8,        /* `call` was made from Fortran */
    MG_DEATH_IN_BINDING = 1 << 9,     /* in the Fortran binding of `call`, before the C call */
    MG_DEATH_AFTER_C_CALL = 1 << 10,  /* in that binding, once the C call had returned */
    MG_DEATH_BAD_ARGUMENT = 1 << 11,  /* the MPI error's class blames this rank's own arguments */
    MG_DEATH_TRUNCATED = 1 << 12,     /* the MPI error's class is MPI_ERR_TRUNCATE */
    MG_DEATH_NO_STATUS = 1 << 13,     /* the exit status is unknown */
    MG_DEATH_IF_AWAITED = 1 << 14,    /* an exit before MPI_Init: a failure only if others wait */
};

enum mg_access { MG_ACCESS_UNKNOWN, MG_ACCESS_READ, MG_ACCESS_WRITE, MG_ACCESS_RUN, MG_ACCESSES };

/* The order of a death that the rank could not record, among the deaths on its host. */
enum mg_wave {
    MG_WAVE_UNKNOWN,
    MG_WAVE_FIRST, /* it was dying before the launcher could know of any death */
    MG_WAVE_LATER, /* it was still running at that time */
    MG_WAVES
};

/* A line of /proc/self/maps. `end` is 0 where there is none. */
struct mg_death_mapping {
    uint64_t start, end;
    char permissions[8]; /* "rw-p" */
    char name[104];      /* the end of the path, "[heap]", or empty */
};

struct mg_death_argument {
    uint64_t value;
    int64_t negative_value; /* of an array of counts or displacements: its first entry below 0 */
    uint32_t negative_index;
    char constant[36]; /* "MPI_IN_PLACE", "MPI_DOUBLE"; or empty */
};

struct mg_death {
    uint32_t kind;  /* enum mg_death_kind */
    uint32_t flags; /* enum mg_death_flag */

    /* Wall-clock times, the only ones that hosts can compare. Until `released_at_ns` the rank was
       waiting for its report, so nothing can have followed from its death. */
    uint64_t at_ns, released_at_ns;

    uint32_t tid;
    int32_t code;       /* for a signal, si_code */
    int32_t signal;     /* for an exit or abort in a handler, that signal; or 0 */
    int32_t sender_pid; /* of a signal that another process sent; or 0 */

    /* A fault. These addresses are data, and stay as they are in a snapshot. */
    uint64_t address;
    uint64_t stack_used_bytes, stack_limit_bytes; /* 0: unknown; UINT64_MAX: no limit */
    uint32_t access;                              /* enum mg_access */
    int32_t descriptor;                           /* behind a SIGPIPE, or -1 */
    struct mg_death_mapping below, within, above;

    /* The MPI call that the thread was in. */
    uint64_t call_site;
    uint32_t call; /* enum mg_call, or 0 */
    uint32_t argument_count;
    struct mg_death_argument arguments[MG_DEATH_ARGUMENTS];

    /* Innermost first. All read as return addresses: an interrupted instruction has 1 added. */
    uint32_t frame_count;
    int32_t program_errno; /* of the thread, as the program left it */
    uint64_t frames[MG_DEATH_FRAMES];

    char thread_name[16];

    /* MPI's error text, the C library's reason to abort, or what the descriptor leads to. */
    char text[MG_DEATH_TEXT_BYTES];

    /* A robust mutex that the rank holds for life. The kernel marks its first word as soon as the
       rank starts to die, and the monitor then writes the rest. */
    uint64_t lifeline[8];
    uint64_t dying_at_ns;
    int32_t dying_status; /* as waitpid gives it; 0 if unknown */
    uint16_t wave;        /* enum mg_wave */
    uint16_t replaced;    /* by exec, so how the process ends says nothing of the rank */
};

/* Whether there is anything to keep in a snapshot. */
bool mg_death_is_used(const struct mg_death *death);

/* Makes an untrusted copy safe to use: counts in range, strings terminated. */
void mg_death_sanitize(struct mg_death *death);

/* Replaces each code address of a sanitized copy with its location id. */
void mg_death_locate(struct mg_death *death, mg_locate_fn *locate, void *context);

/* The clock of the slot's times. Async-signal-safe. */
uint64_t mg_death_now_ns(void);
