/* What a crash handler does differently on each processor. Signal handler. */
#pragma once

#include "rank/unwind/registers.h"
#include "record/death.h"

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

struct mg_delivery;

/* Equal for contexts from which the thread would go on in the same way. */
uint64_t mg_machine_digest(const ucontext_t *context);

/* What the instruction behind a SIGSEGV or SIGBUS was trying to do. */
enum mg_access mg_machine_access(const ucontext_t *context, uintptr_t address);

/* The first argument of the system call that has just returned, or -1 if it is lost. */
int mg_machine_syscall_argument(const ucontext_t *context);

/* An argument, counted from 0, of a system call that has just failed with EINTR; else 0. */
uintptr_t mg_machine_interrupted_argument(const ucontext_t *context, unsigned number);

/* Whether a handler whose caller's stack pointer is `caller_sp` returns straight to the kernel. */
bool mg_machine_is_frame(const void *caller_sp, const siginfo_t *info, const ucontext_t *context);

bool mg_machine_can_move_frames(void);

/* Moves the kernel's signal frame from the alternate stack to the interrupted one, where it would
   be without SA_ONSTACK, and enters the handler again there. Returns only if there is no room. */
void mg_machine_move_frame(const struct mg_delivery *delivery);

/* Calls the function on another stack, in a way that unwinders can follow. */
void mg_machine_call_on_stack(void *argument, void (*function)(void *), void *stack_top);
