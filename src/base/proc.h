/* Small files of /proc, read without allocating. Any context, signal handlers included. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The fields of /proc/<pid>/stat that are of use here. */
struct mg_proc_stat {
    char state; /* 'R', 'S', 'D', 'T', 't', 'Z', ... */
    int32_t parent_pid;
    uint32_t threads;
    int32_t wait_status;             /* of a zombie */
    uint32_t flags, pending_signals; /* the kernel's PF_ bits, and a mask of signals 1 to 31 */
    uint64_t start_ticks;            /* tells a process from a later one with its pid */
    uint64_t cpu_ticks, major_faults;
    uint32_t processor; /* on which it last ran */
    uint64_t virtual_bytes, resident_pages;
};

/* Reads the start of a file and terminates it. Returns its length, or 0 with errno set. */
size_t mg_proc_read(char *text, size_t text_bytes, const char *path_format, ...) MG_PRINTF(3, 4);

/* Of one thread, or with `tid` 0 of the process. Returns false with errno set. */
bool mg_proc_stat(int32_t pid, int32_t tid, struct mg_proc_stat *stat);

/* The number after `label` in /proc/<pid>/status; 0 if it cannot be read. */
uint64_t mg_proc_status_number(int32_t pid, const char *label, int base);

bool mg_proc_is_traced(int32_t pid);

/* -1 where the kernel has none, and after mg_proc_forgo_pidfds. CRIU 3 cannot save one. */
int mg_proc_open_pidfd(int32_t pid);
void mg_proc_forgo_pidfds(void);

/* Of a process that has ended, as waitpid gives it; -1 if unknown. `pidfd` may be -1. */
int32_t mg_proc_wait_status(int32_t pid, uint64_t start_ticks, int pidfd);

/* Names the caller's pid namespace; 0 if unknown. */
uint64_t mg_proc_pid_namespace(void);
