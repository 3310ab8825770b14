/* Finds the signal mask that was in force when a signal arrived. Signal handler. */
#include "crash/wait_mask.h"

#include "base/compiler.h"
#include "crash/machine/machine.h"
#include "rank/loader/dynamic.h"
#include "rank/loader/next.h"
#include "rank/unwind/unwind.h"

#include <string.h>

/* From glibc 2.41 on, a system call that can be cancelled is made up to three frames deeper. */
enum { LIBC_FRAMES = 4 };

static struct wait {
    const char *name;
    unsigned argument; /* of the system call, which points to the mask */
    bool is_indirect;
    uintptr_t function;
} waits[] = {
    { "sigsuspend", .argument = 0 },
    { "ppoll", .argument = 3 },
    { "epoll_pwait", .argument = 4 },
    { "epoll_pwait2", .argument = 4 },
    { "pselect", .argument = 5, .is_indirect = true },
};

static struct mg_dynamic libc;

void mg_wait_mask_prepare(void)
{
    if (mg_dynamic_by_symbol(0, "gnu_get_libc_version", &libc))
        for (size_t i = 0; i < MG_LENGTH(waits); i++)
            waits[i].function = (uintptr_t)mg_dynamic_symbol(&libc, waits[i].name);
}

static const struct wait *find_wait(struct mg_cursor *cursor)
{
    uintptr_t function;

    for (int depth = 0; depth < LIBC_FRAMES; depth++) {
        uintptr_t address = cursor->registers.pc - 1;

        if (!mg_dynamic_holds(&libc, address) || !mg_cfi_find(address, &function))
            break;
        for (size_t i = 0; i < MG_LENGTH(waits); i++)
            if (waits[i].function == function)
                return &waits[i];
        if (!mg_unwind_step(cursor))
            break;
    }
    return NULL;
}

#ifdef __aarch64__
/* The system call's result replaces its first argument, so sigsuspend's is kept here. */
static MG_THREAD_LOCAL const sigset_t *volatile suspended_with;

MG_DEFINE_NEXT(sigsuspend)

MG_EXPORT int sigsuspend(const sigset_t *mask)
{
    const sigset_t *outer = suspended_with;

    suspended_with = mask;
    int result = next_sigsuspend()(mask);
    suspended_with = outer;
    return result;
}
#endif

/* 0 unless the signal has ended the wait. The cursor is in the function of `wait`. */
static uintptr_t find_argument(const struct wait *wait, const ucontext_t *context,
                               struct mg_cursor cursor)
{
#ifdef __aarch64__
    /* The second argument is the mask's size. libc's own calls have not passed through here. */
    if (wait->argument == 0)
        return mg_machine_interrupted_argument(context, 1) && mg_unwind_step(&cursor) &&
                       !mg_dynamic_holds(&libc, cursor.registers.pc)
                   ? (uintptr_t)suspended_with
                   : 0;
#endif
    (void)cursor;
    return mg_machine_interrupted_argument(context, wait->argument);
}

uint64_t mg_wait_mask_at_delivery(const ucontext_t *context)
{
    struct mg_cursor cursor = { .registers = mg_machine_registers(context) };
    const struct wait *wait = find_wait(&cursor);
    uintptr_t address = wait ? find_argument(wait, context, cursor) : 0, mask;

    if (address && (!wait->is_indirect || mg_cfi_read(&cursor, address, &address)) &&
        mg_cfi_read(&cursor, address, &mask))
        return mask;
    memcpy(&mask, &context->uc_sigmask, sizeof mask);
    return mask;
}
