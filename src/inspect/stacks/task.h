/* What the kernel tells of a thread, and of its process's memory, without stopping it. The
   inspector's child. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

enum { MG_NO_SYSCALL = -1, MG_PEEK_PAGE_BYTES = 4096, MG_PEEK_PAGES = 16 };

/* In DWARF's numbering. */
#if defined(__x86_64__)
enum { MG_REGISTER_FP = 6, MG_REGISTER_SP = 7, MG_TASK_REGISTERS = 16, MG_REGISTER_PC = 16 };
#elif defined(__aarch64__)
enum { MG_REGISTER_FP = 29, MG_REGISTER_SP = 31, MG_TASK_REGISTERS = 32 };
#endif

struct mg_task_registers {
    uint64_t values[MG_TASK_REGISTERS], pc;
    uint64_t known; /* a bit for each of `values` */

    /* Of a thread that runs on: a copy from the stack pointer up, made at the same moment. */
    const uint64_t *stack;
    size_t stack_words;
};

struct mg_task {
    int32_t pid, tid;
    char state;              /* the letter of /proc/PID/status */
    bool traced;             /* by a debugger */
    uint64_t switches;       /* rises each time that it leaves its processor */
    uint64_t caught_signals; /* bit 0 is signal 1 */

    /* Known if the thread is off the CPU and we are allowed to trace it. */
    bool at_rest;
    long syscall; /* or MG_NO_SYSCALL */
    uint64_t arguments[6], sp, pc;
};

/* Returns false if the thread has ended. */
bool mg_task_read(struct mg_task *task, int32_t pid, int32_t tid);

struct mg_tasks {
    MG_LIST(struct mg_task) all;
};

struct mg_tasks mg_task_list(struct mg_arena *arena, int32_t pid);

/* An address in the C library's descriptor of the thread, or 0. */
uint64_t mg_task_control_block(const struct mg_task *task);

/* Where the stack lies that the thread was started on. Returns false if that is unknown. */
bool mg_task_find_stack(const struct mg_task *task, uint64_t *low, uint64_t *high);

bool mg_task_has_sibling(const struct mg_task *task, uint64_t tid);

/* Where a descriptor leads: a path, "pipe:[7]" or "socket:[8]". Null if that is unknown. */
const char *mg_task_descriptor(struct mg_arena *arena, const struct mg_task *task, int fd);

/* Another process's memory, of which the pages last read are kept. */
struct mg_peek {
    int32_t pid;
    bool denied;
    uint64_t addresses[MG_PEEK_PAGES]; /* 0: none */
    unsigned char pages[MG_PEEK_PAGES][MG_PEEK_PAGE_BYTES];
};

/* Reads at once, and keeps nothing. */
bool mg_peek_copy(struct mg_peek *peek, uint64_t address, void *buffer, size_t bytes);

bool mg_peek_read(struct mg_peek *peek, uint64_t address, void *buffer, size_t bytes);

/* 0 if it cannot be read. */
uint64_t mg_peek_word(struct mg_peek *peek, uint64_t address);

/* Call when the process may have run. */
void mg_peek_forget(struct mg_peek *peek);
