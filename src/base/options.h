/* The MPIGUARD_* variables: one table behind parsing, flags, help, the manual and typo hints.
   Any context; parsing allocates nothing, since the allocator's own guard needs the result. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MG_OPTION_PREFIX "MPIGUARD_"

/* The parts of mpiguard talk to each other, and tests to them, in variables that begin like this.
   The parser passes over them. */
#define MG_INTERNAL_PREFIX "MPIGUARD_INTERNAL_"

#define MG_TIMEOUT_OFF UINT64_MAX
#define MG_TIMEOUT_AUTO (UINT64_MAX - 1) /* the monitor learns it from the job */
#define MG_TIMEOUT_DEFAULT_MS (UINT64_C(5) * 60 * 1000)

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
    bool summary;
    bool verbose;
    bool disable;
    char dir[MG_OPTION_TEXT_BYTES];       /* empty: the job's working directory */
    char on_report[MG_OPTION_TEXT_BYTES]; /* empty: no program */
    char suppress[MG_OPTION_TEXT_BYTES];  /* strict checks to silence */
};

/* Told of each bad value or unknown name, in a sentence that gives the nearest valid spelling. */
typedef void mg_options_complaint_fn(const char *sentence, void *context);

/* Reads "NAME=value" strings, as in `environ`. A mistake leaves the default in place. `complain`
   may be null, which makes the call async-signal-safe. Returns the number of mistakes. */
int mg_options_parse(struct mg_options *options, char *const *environment,
                     mg_options_complaint_fn *complain, void *context);

enum mg_option_type {
    MG_OPTION_DURATION,
    MG_OPTION_SIZE,
    MG_OPTION_CHOICE,
    MG_OPTION_BOOLEAN,
    MG_OPTION_PATH,
    MG_OPTION_PROGRAM,
    MG_OPTION_TEXT
};

enum { MG_OPTION_COUNT = 14, MG_OPTION_MOST_CHOICES = 4 };

struct mg_option {
    const char *variable; /* "MPIGUARD_ON_HANG" */
    const char *flag;     /* "on-hang" */
    enum mg_option_type type;
    size_t offset; /* in struct mg_options */

    /* In the enum's order, so the default is first. For other types, examples. Null-terminated. */
    const char *values[MG_OPTION_MOST_CHOICES + 1];
    const char *default_text;
    const char *summary; /* a few words, for --help */
    const char *meaning; /* a paragraph, for the manual; `backquotes` mark what is typed */
};

extern const struct mg_option mg_option_table[MG_OPTION_COUNT];

/* Writes an option's value as one could type it, or "" for no path or text. Room for
   MG_OPTION_TEXT_BYTES is enough. Not for signal handlers. */
void mg_options_format(const struct mg_options *options, const struct mg_option *option, char *text,
                       size_t text_bytes);
