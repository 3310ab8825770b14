/* Trampolines that run a program's callback with the depth guard lifted. Application thread.

   Each trampoline serves one function. It passes on eight words unchanged, which is the most that
   any callback takes. So it need not know the callback's kind or language, and `extra_state` stays
   the program's. If the callback leaves by longjmp or an exception, the guard stays lifted. */
#include "interpose/entry/filters.h"

#include "interpose/errors/errors.h"

#include <string.h>

#define PARAMETERS                                                                                 \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g,     \
        uintptr_t h
#define ARGUMENTS a, b, c, d, e, f, g, h

/* Predefined callbacks are null, or small numbers in the standard ABI. */
enum { LOWEST_FUNCTION = 4096 };

typedef int callback_fn(PARAMETERS);

static MG_NOINLINE int run(PARAMETERS, callback_fn *callback, bool handles_errors)
{
    struct mg_frame *frame = mg_context.frame;
    struct mg_suspended suspended;

    mg_call_suspend(frame, &suspended);
    if (handles_errors && suspended.slot)
        mg_errors_before_handler(&suspended.op, *(const int *)b);
    mg_context.frame = NULL;
    int result = callback(ARGUMENTS);
    mg_context.frame = frame;
    mg_recorder_resume(&suspended);
    return result;
}

/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) \
                         EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_OCTAL_NUMBER(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01)

#define DEFINE(n) static int trampoline_##n(PARAMETERS) \
    { return run(ARGUMENTS, callbacks[n], handle_errors[n]); }
#define LIST(n) trampoline_##n,

static callback_fn *callbacks[128];
static bool handle_errors[MG_LENGTH(callbacks)];
EACH_OCTAL_NUMBER(DEFINE)
static callback_fn *const trampolines[MG_LENGTH(callbacks)] = { EACH_OCTAL_NUMBER(LIST) };
/* clang-format on */

void *mg_filter_callback(void *callback, unsigned call)
{
    /* A callback that is passed inside another call belongs to MPI or a tool, or is a
       trampoline. */
    if (MG_WORD(callback) < LOWEST_FUNCTION || mg_context.frame)
        return callback;
    for (size_t i = 0; i < MG_LENGTH(callbacks); i++) {
        callback_fn *taken = NULL;

        if (__atomic_compare_exchange_n(&callbacks[i], &taken, callback, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE) ||
            taken == callback) {
            handle_errors[i] = strcasestr(mg_call_name(call), "errhandler") != NULL;
            return trampolines[i];
        }
    }
    if (mg_record)
        mg_record_add_gap(MG_GAP_CALLS);
    return callback;
}
