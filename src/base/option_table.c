/* The variables. A row here gives one its parser, its flag, its help and its entry in the manual
   (scripts/update-docs rewrites that). Any context. */
#include "base/options.h"

#define FIELD(name) offsetof(struct mg_options, name)

const struct mg_option mg_option_table[MG_OPTION_COUNT] = {
    {
        .variable = "MPIGUARD_TIMEOUT",
        .flag = "timeout",
        .type = MG_OPTION_DURATION,
        .offset = FIELD(timeout_ms),
        .values = { "90s", "00:05:00", "auto", "off" },
        .default_text = "5m",
        .summary = "how long a wait lasts before it is a stall",
        .meaning = "How long a wait lasts, with no progress by the ranks it waits for, before it "
                   "is reported as a stall. Proof of a deadlock does not wait for it, and is "
                   "attempted before any stall is declared. `MPI_Init` gets at least 5 minutes. "
                   "`auto` learns the time from the job's own pauses.",
    },
    {
        .variable = "MPIGUARD_ON_HANG",
        .flag = "on-hang",
        .type = MG_OPTION_CHOICE,
        .offset = FIELD(on_hang),
        .values = { "report", "abort-deadlock", "abort" },
        .default_text = "report",
        .summary = "whether to end a hung job after the report",
        .meaning =
            "What follows the report of a hang. `report` leaves the job running. `abort-deadlock` "
            "ends it on a proven deadlock, or when a failure has left all other ranks waiting. "
            "`abort` ends it on a stall too. An ended job exits non-zero.",
    },
    {
        .variable = "MPIGUARD_ON_CRASH",
        .flag = "on-crash",
        .type = MG_OPTION_CHOICE,
        .offset = FIELD(on_crash),
        .values = { "report", "wait" },
        .default_text = "report",
        .summary = "whether to hold a crashed rank for a debugger",
        .meaning = "`wait` holds a crashed rank for a debugger, and prints its host, its pid and "
                   "the `gdb` command.",
    },
    {
        .variable = "MPIGUARD_CRASH",
        .flag = "crash",
        .type = MG_OPTION_CHOICE,
        .offset = FIELD(crash),
        .values = { "ranks", "all", "off" },
        .default_text = "ranks",
        .summary = "which processes get a backtrace when they crash",
        .meaning = "Which processes get a crash handler. `all` also gives backtraces for "
                   "processes that never call MPI, such as launcher daemons.",
    },
    {
        .variable = "MPIGUARD_MALLOC",
        .flag = "malloc",
        .type = MG_OPTION_CHOICE,
        .offset = FIELD(malloc),
        .values = { "record", "warn", "abort", "off" },
        .default_text = "record",
        .summary = "what to do when an allocation is refused",
        .meaning = "What happens when an allocation is refused. `record` remembers it for a later "
                   "report, `warn` also says so at once, and `abort` reports it and ends the job.",
    },
    {
        .variable = "MPIGUARD_MEM_LIMIT",
        .flag = "mem-limit",
        .type = MG_OPTION_SIZE,
        .offset = FIELD(mem_limit_bytes),
        .values = { "2G", "1500MiB", "none" },
        .default_text = "none",
        .summary = "a heap budget for each rank",
        .meaning = "A heap budget for each rank. Past it, allocations fail with `ENOMEM`.",
    },
    {
        .variable = "MPIGUARD_CHECK",
        .flag = "check",
        .type = MG_OPTION_CHOICE,
        .offset = FIELD(check),
        .values = { "basic", "strict", "off" },
        .default_text = "basic",
        .summary = "how hard to look for misuse of MPI",
        .meaning = "How hard to look for misuse of MPI. `basic` compares the ranks' collectives, "
                   "and only observes. `strict` may change timing and blocking, in order to expose "
                   "latent faults. `off` reports no mismatch; hangs and deaths are still reported.",
    },
    {
        .variable = "MPIGUARD_SUPPRESS",
        .flag = "suppress",
        .type = MG_OPTION_TEXT,
        .offset = FIELD(suppress),
        .default_text = "none",
        .summary = "strict checks to silence",
        .meaning =
            "Strict checks to silence, separated by commas. `CHECK` silences one everywhere, "
            "and `CHECK@PLACE` in one module or function. `all` stands for every check.",
    },
    {
        .variable = "MPIGUARD_SENTINELS",
        .flag = "sentinels",
        .type = MG_OPTION_CHOICE,
        .offset = FIELD(sentinels),
        .values = { "translate", "off" },
        .default_text = "translate",
        .summary = "whether to repair stray Fortran sentinels",
        .meaning = "`translate` repairs a Fortran sentinel, such as `MPI_BOTTOM` or "
                   "`MPI_IN_PLACE`, that reaches the C interface untranslated.",
    },
    {
        .variable = "MPIGUARD_DIR",
        .flag = "dir",
        .type = MG_OPTION_PATH,
        .offset = FIELD(dir),
        .default_text = "the job's working directory",
        .summary = "where the report folder goes",
        .meaning = "Where the report folder goes; it is made if need be. On several hosts it "
                   "must be shared.",
    },
    {
        .variable = "MPIGUARD_ON_REPORT",
        .flag = "on-report",
        .type = MG_OPTION_PROGRAM,
        .offset = FIELD(on_report),
        .default_text = "none",
        .summary = "a program to run for each new finding",
        .meaning = "A program that is run once for each new finding, with the path of "
                   "`report.json` as its only argument. It gets no shell, is killed after 60 s, "
                   "and never delays the job.",
    },
    {
        .variable = "MPIGUARD_SUMMARY",
        .flag = "summary",
        .type = MG_OPTION_BOOLEAN,
        .offset = FIELD(summary),
        .values = { "0", "1" },
        .default_text = "0",
        .summary = "say where the time went when the job has finished",
        .meaning = "When the job has finished, prints where its time went, and writes that to the "
                   "report folder as text, JSON and HTML.",
    },
    {
        .variable = "MPIGUARD_VERBOSE",
        .flag = "verbose",
        .type = MG_OPTION_BOOLEAN,
        .offset = FIELD(verbose),
        .values = { "0", "1" },
        .default_text = "0",
        .summary = "say what is guarded",
        .meaning = "Says what is guarded: the MPI, ranks, hosts and settings.",
    },
    {
        .variable = "MPIGUARD_DISABLE",
        .flag = "disable",
        .type = MG_OPTION_BOOLEAN,
        .offset = FIELD(disable),
        .values = { "0", "1" },
        .default_text = "0",
        .summary = "pass everything through",
        .meaning = "Passes everything through: no record, no monitor, no handlers.",
    },
};
