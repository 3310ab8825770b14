/* The MPIGUARD_* variables: one table behind parsing, flags, help, the manual and typo hints.
   Any context; parsing allocates nothing, since the allocator's own guard needs the result. */
#ifndef MG_BASE_OPTIONS_H
#define MG_BASE_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#define MG_TIMEOUT_OFF UINT64_MAX

enum mg_on_hang { MG_ON_HANG_REPORT, MG_ON_HANG_ABORT_DEADLOCK, MG_ON_HANG_ABORT };
enum mg_on_crash { MG_ON_CRASH_REPORT, MG_ON_CRASH_WAIT };
enum mg_crash_scope { MG_CRASH_RANKS, MG_CRASH_ALL, MG_CRASH_OFF };
enum mg_malloc_mode { MG_MALLOC_RECORD, MG_MALLOC_WARN, MG_MALLOC_ABORT, MG_MALLOC_OFF };
enum mg_check_mode { MG_CHECK_BASIC, MG_CHECK_STRICT, MG_CHECK_OFF };
enum mg_sentinel_mode { MG_SENTINELS_TRANSLATE, MG_SENTINELS_OFF };

enum { MG_OPTION_TEXT_BYTES = 4096 };

struct mg_options {
    uint64_t timeout_ms;
    uint64_t mem_limit_bytes; /* 0: none */
    enum mg_on_hang on_hang;
    enum mg_on_crash on_crash;
    enum mg_crash_scope crash;
    enum mg_malloc_mode malloc;
    enum mg_check_mode check;
    enum mg_sentinel_mode sentinels;
    bool verbose;
    bool disable;
    char dir[MG_OPTION_TEXT_BYTES];      /* empty: the job's working directory */
    char suppress[MG_OPTION_TEXT_BYTES]; /* strict checks to silence */
};

/* Told of each bad value or unknown name, in a sentence that gives the nearest valid spelling. */
typedef void mg_options_complaint_fn(const char *sentence, void *context);

/* Reads "NAME=value" strings, as in `environ`. A mistake leaves the default in place. `complain`
   may be null, which makes the call async-signal-safe. Returns the number of mistakes. */
int mg_options_parse(struct mg_options *options, char *const *environment,
                     mg_options_complaint_fn *complain, void *context);

#endif
