/* The kinds of finding, and how each is treated. Monitor or offline.

   The monitor, the archive and the renderers ask for a trait and never for a kind. A new kind
   needs a row here, its name in schema/report.schema.json, and an analysis in verdict/verdict.c.
   A kind without traits is reported once, and the job runs on undisturbed. */
#pragma once

enum mg_kind_trait {
    MG_KIND_ENDS_JOB = 1 << 0,      /* a rank has died, so later findings are not reported */
    MG_KIND_NEEDS_STACKS = 1 << 1,  /* worth the cost of taking every rank's stack */
    MG_KIND_HANG = 1 << 2,          /* MPIGUARD_ON_HANG=abort ends the job */
    MG_KIND_PROVEN = 1 << 3,        /* a hang that cannot end; abort-deadlock ends the job too */
    MG_KIND_MAY_CLEAR = 1 << 4,     /* it is resolved when the waiting ranks go on */
    MG_KIND_MAY_DEADLOCK = 1 << 5,  /* it may lead to a deadlock, which is then reported instead */
    MG_KIND_SYMMETRIC = 1 << 6,     /* its sites are equal sides, and may come in any order */
    MG_KIND_FROM_OUTSIDE = 1 << 7,  /* somebody else ended the ranks */
    MG_KIND_NOT_A_CAUSE = 1 << 8,   /* it explains nothing, so every other error comes first */
    MG_KIND_AFTER_MISUSE = 1 << 9,  /* it may be the result of an error that strict mode found */
    MG_KIND_COUNTED = 1 << 10,      /* it can repeat, so it is counted again when the job ends */
    MG_KIND_EXPLAINS_END = 1 << 15, /* a warning that comes ahead of an end from outside */

    MG_KIND_DEATH_TRAITS = MG_KIND_ENDS_JOB | MG_KIND_NEEDS_STACKS,
    MG_KIND_HANG_TRAITS = MG_KIND_HANG | MG_KIND_NEEDS_STACKS,
};

/* The constant, the stored name, the headline and the traits. Add new rows at the end: the keys in
   a stored finding log depend on the order. */
#define MG_KIND_TABLE(ROW)                                                                         \
    ROW(MG_FINDING_DEADLOCK, "deadlock", "deadlock", MG_KIND_HANG_TRAITS | MG_KIND_PROVEN)         \
    ROW(MG_FINDING_STALL, "stall", "stall", MG_KIND_HANG_TRAITS | MG_KIND_MAY_CLEAR)               \
    ROW(MG_FINDING_MISMATCH, "mismatch", "mismatch", MG_KIND_MAY_DEADLOCK | MG_KIND_SYMMETRIC)     \
    ROW(MG_FINDING_CRASH, "crash", "crash", MG_KIND_DEATH_TRAITS | MG_KIND_AFTER_MISUSE)           \
    ROW(MG_FINDING_OUT_OF_MEMORY, "out_of_memory", "out of memory", MG_KIND_DEATH_TRAITS)          \
    ROW(MG_FINDING_KILLED, "killed", "killed", MG_KIND_DEATH_TRAITS | MG_KIND_FROM_OUTSIDE)        \
    ROW(MG_FINDING_EARLY_EXIT, "early_exit", "early exit", MG_KIND_DEATH_TRAITS)                   \
    ROW(MG_FINDING_MPI_ERROR, "mpi_error", "MPI error",                                            \
        MG_KIND_DEATH_TRAITS | MG_KIND_AFTER_MISUSE)                                               \
    ROW(MG_FINDING_TERMINATED, "terminated", "terminated",                                         \
        MG_KIND_DEATH_TRAITS | MG_KIND_FROM_OUTSIDE | MG_KIND_NOT_A_CAUSE)                         \
    ROW(MG_FINDING_USAGE, "usage", "usage", MG_KIND_COUNTED)                                       \
    ROW(MG_FINDING_STRAGGLER, "straggler", "straggler", MG_KIND_EXPLAINS_END)

#define MG_KIND_CONSTANT(constant, ...) constant,
enum mg_finding_kind { MG_KIND_TABLE(MG_KIND_CONSTANT) MG_FINDING_KINDS };

struct mg_kind {
    const char *name, *headline;
    unsigned traits;
};

extern const struct mg_kind mg_kinds[MG_FINDING_KINDS];
