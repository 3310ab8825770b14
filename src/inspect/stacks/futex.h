/* What a thread that sleeps on a futex is waiting for. The inspector's child. */
#pragma once

#include "inspect/stacks/task.h"

enum mg_futex_kind { MG_FUTEX_OTHER, MG_FUTEX_LOCK, MG_FUTEX_JOIN };

struct mg_futex {
    enum mg_futex_kind kind;
    int32_t holder;  /* the thread that has the lock, or is being joined; 0 if unknown */
    bool is_private; /* no other process can wake it */
};

/* Whether the thread sleeps on a futex, with no time limit. Reads nothing. */
bool mg_futex_is_endless(const struct mg_task *task);

/* Whether it sleeps as pthread_once makes it. A program's own futex may look the same. */
bool mg_futex_is_like_once(const struct mg_task *task);

/* For a thread in the futex system call. */
struct mg_futex mg_futex_read(const struct mg_task *task, struct mg_peek *peek);
