/* Receives a crash signal, and decides whether it is the end. Signal handler. */
#pragma once

#include "crash/dispositions.h"

#include <ucontext.h>

/* The kernel passes all three whatever the flags, and some handlers count on it. */
typedef void mg_handler_fn(int number, siginfo_t *info, void *context);

struct mg_delivery {
    struct mg_disposition *disposition;
    int number;
    siginfo_t *info;
    ucontext_t *context;
    mg_handler_fn *entry; /* by which it came */
    const void *returns_to;
    bool from_kernel; /* and not from another handler that chains to this one */
};

/* Not for a signal handler. */
void mg_handler_prepare(void);

/* Returns a handler that the caller must go on to, or null. */
mg_handler_fn *mg_handler_receive(const struct mg_delivery *delivery);
