/* Puts our handler in front of the program's, without the program seeing it. That is done for
   crash signals, and for any other signal that has SA_ONSTACK. Any context, signal handlers
   included.

   Each distinct handler of the program gets its own entry point, which never changes, and only
   the kernel knows which one is installed. So a vfork child cannot disturb its parent. Code that
   bypasses these functions, saves one of our entry points and later restores or calls it, still
   reaches the handler that it meant. */
#include "crash/dispositions.h"

#include "base/compiler.h"
#include "base/mpi_family.h"
#include "crash/handler.h"
#include "crash/machine/machine.h"
#include "crash/process.h"
#include "rank/loader/dynamic.h"
#include "rank/loader/next.h"
#include "rank/maps.h"
#include "record/signal_handlers.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

enum { RESTORER_FLAG = 0x04000000 }; /* which libc adds to every action that it installs */
#define HIDDEN_FLAGS                                                                               \
    ((unsigned)(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND | SA_NODEFER | RESTORER_FLAG))

/* clang-format off */
#define EIGHT(X, row) X(row##0) X(row##1) X(row##2) X(row##3) X(row##4) X(row##5) X(row##6) X(row##7)
#define THIRTY_TWO(X, row, a, b, c, d) EIGHT(X, row##a) EIGHT(X, row##b) EIGHT(X, row##c) EIGHT(X, row##d)
#define SIXTY_FOUR(X, row) THIRTY_TWO(X, row, 0, 1, 2, 3) THIRTY_TWO(X, row, 4, 5, 6, 7)
#define EACH_SLOT(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) /* in octal */
enum { SLOTS = 128 };
/* clang-format on */

static struct {
    struct mg_disposition disposition;
    atomic_bool ready;
} slots[SLOTS];
static atomic_uint slots_taken;

static mg_handler_fn *const entries[SLOTS];

MG_NOINLINE static mg_handler_fn *receive(int number, siginfo_t *info, void *context, unsigned slot,
                                          const void *caller_sp, const void *returns_to)
{
    return mg_handler_receive(
        &(struct mg_delivery){ &slots[slot].disposition, number, info, context, entries[slot],
                               returns_to, mg_machine_is_frame(caller_sp, info, context) });
}

/* It ends in a jump, so that a runtime's own backtrace shows no frame of ours. */
#define DEFINE_ENTRY(slot)                                                                         \
    static void entry_##slot(int number, siginfo_t *info, void *context)                           \
    {                                                                                              \
        mg_handler_fn *next = receive(number, info, context, slot, __builtin_dwarf_cfa(),          \
                                      __builtin_return_address(0));                                \
        if (next)                                                                                  \
            next(number, info, context);                                                           \
    }
#define NAME_ENTRY(slot) entry_##slot,

EACH_SLOT(DEFINE_ENTRY)
static mg_handler_fn *const entries[SLOTS] = { EACH_SLOT(NAME_ENTRY) };

/* libc's second name for sigaction, which nobody interposes. */
int mg_libc_sigaction(int, const struct sigaction *, struct sigaction *) __asm__("__sigaction");

int mg_dispositions_raw(int signal_number, const struct sigaction *action, struct sigaction *old)
{
    return mg_libc_sigaction(signal_number, action, old);
}

bool mg_dispositions_is_crash(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
           number == SIGABRT || number == SIGSYS || number == SIGXCPU || number == SIGPIPE;
}

static enum mg_handler_kind classify(sighandler_t handler)
{
    static const char *const runtimes[] = { "libopen-pal",   "libucs", "libgfortran",
                                            "libinfinipath", "libpsm", "libmpi.",
                                            "libmpich" };
    if (handler == SIG_DFL)
        return MG_HANDLER_NONE;
    struct mg_death_mapping mapping;
    mg_maps_find((uintptr_t)handler, NULL, &mapping, NULL);
    if (!mapping.end)
        return MG_HANDLER_UNKNOWN; /* no descriptor is free, or there is no /proc */
    const char *slash = strrchr(mapping.name, '/');
    const char *name = slash ? slash + 1 : mapping.name;
    for (size_t i = 0; i < MG_LENGTH(runtimes); i++)
        if (strncmp(name, runtimes[i], strlen(runtimes[i])) == 0)
            return MG_HANDLER_RUNTIME;
    if (mg_mpi_family_of_library(name))
        return MG_HANDLER_RUNTIME;
    return strstr(name, "libasan") || strstr(name, "libclang_rt.asan") ? MG_HANDLER_SANITIZER
                                                                       : MG_HANDLER_PROGRAM;
}

enum mg_handler_kind mg_disposition_kind(struct mg_disposition *disposition)
{
    int saved_errno = errno;
    if (disposition->kind == MG_HANDLER_UNKNOWN)
        disposition->kind = classify(disposition->handler);
    errno = saved_errno;
    return disposition->kind == MG_HANDLER_UNKNOWN ? MG_HANDLER_PROGRAM : disposition->kind;
}

/* Null if the handler is none of our entry points. */
static struct mg_disposition *behind(sighandler_t handler)
{
    for (size_t i = 0; i < SLOTS; i++)
        if ((void *)entries[i] == (void *)handler)
            return &slots[i].disposition;
    return NULL;
}

/* Go asks the kernel for the alternate stack, and so takes a lent one for the thread's own. Its
   handlers, which block every signal, must stay there: a goroutine's stack has no room for them. */
static bool belongs_to_go(const struct sigaction *action)
{
    struct mg_dynamic module;
    return sigismember(&action->sa_mask, SIGRTMAX) && (action->sa_flags & SA_ONSTACK) &&
           mg_dynamic_by_address((void *)action->sa_handler, &module) &&
           mg_dynamic_symbol(&module, "crosscall2");
}

/* Returns SLOTS when all are taken. */
static unsigned find_slot(const struct sigaction *action, bool is_crash)
{
    sighandler_t handler = action->sa_handler;
    unsigned flags = (unsigned)action->sa_flags & HIDDEN_FLAGS;
    uint64_t mask;
    memcpy(&mask, &action->sa_mask, sizeof mask);
    for (unsigned i = 0; i < SLOTS; i++)
        if (slots[i].ready && slots[i].disposition.handler == handler &&
            slots[i].disposition.flags == flags && slots[i].disposition.mask == mask)
            return i;
    if (slots_taken >= SLOTS)
        return SLOTS;
    unsigned slot = atomic_fetch_add(&slots_taken, 1);
    if (slot >= SLOTS)
        return SLOTS;
    slots[slot].disposition.handler = handler;
    slots[slot].disposition.flags = flags;
    slots[slot].disposition.mask = mask;
    slots[slot].disposition.is_of_go = belongs_to_go(action);
    slots[slot].ready = true;

    /* At the time of a crash, no descriptor may be free to find it out with. */
    if (is_crash)
        mg_disposition_kind(&slots[slot].disposition);
    return slot;
}

bool mg_disposition_may_move(int number, const struct mg_disposition *disposition)
{
    return mg_crash_process.lends_stacks && disposition->handler != SIG_DFL &&
           !disposition->is_of_go && (number == SIGSEGV || (disposition->flags & SA_ONSTACK));
}

static bool concerns_us(int number, const struct sigaction *action)
{
    if (action->sa_handler == SIG_IGN || behind(action->sa_handler))
        return false;
    return mg_dispositions_is_crash(number) ||
           (mg_crash_process.lends_stacks && action->sa_handler != SIG_DFL &&
            (action->sa_flags & SA_ONSTACK));
}

/* Returns false if the action is to stay as it is. */
static bool disguise(int number, struct sigaction *action)
{
    unsigned slot =
        concerns_us(number, action) ? find_slot(action, mg_dispositions_is_crash(number)) : SLOTS;
    if (slot == SLOTS)
        return false;
    unsigned flags = ((unsigned)action->sa_flags & ~(unsigned)SA_RESETHAND) | SA_SIGINFO;

    /* Only an alternate stack survives an overflow. */
    bool may_move = mg_disposition_may_move(number, &slots[slot].disposition);
    if (may_move || action->sa_handler == SIG_DFL)
        flags |= SA_ONSTACK;
    if (may_move)
        sigfillset(&action->sa_mask);
    action->sa_flags = (int)flags;
    action->sa_sigaction = entries[slot];
    return true;
}

bool mg_dispositions_reveal(struct sigaction *action)
{
    const struct mg_disposition *disposition = behind(action->sa_handler);
    if (!disposition)
        return false;
    action->sa_handler = disposition->handler;
    action->sa_flags = (int)(((unsigned)action->sa_flags & ~HIDDEN_FLAGS) | disposition->flags);
    memcpy(&action->sa_mask, &disposition->mask, sizeof disposition->mask);
    if (!(disposition->flags & RESTORER_FLAG))
        action->sa_restorer = NULL;
    return true;
}

static void take_over(int number)
{
    struct sigaction action, replaced;
    if (mg_libc_sigaction(number, NULL, &action) != 0)
        return;
    sighandler_t expected = action.sa_handler;
    if (!disguise(number, &action))
        return;

    /* What another thread has installed in between must win. */
    while (mg_libc_sigaction(number, &action, &replaced) == 0 && replaced.sa_handler != expected) {
        expected = action.sa_handler;
        action = replaced;
        disguise(number, &action);
    }
}

void mg_dispositions_take_over(void)
{
    for (int number = 1; number < NSIG; number++)
        take_over(number);
}

void mg_dispositions_give_back(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (mg_libc_sigaction(number, NULL, &action) == 0 && mg_dispositions_reveal(&action))
            mg_libc_sigaction(number, &action, NULL);
    }
}

void mg_dispositions_reset(int signal_number)
{
    struct sigaction action;
    if (mg_libc_sigaction(signal_number, NULL, &action) != 0 || !mg_dispositions_reveal(&action))
        return;
    action.sa_handler = SIG_DFL;
    if (mg_crash_catches_signals())
        disguise(signal_number, &action);
    mg_libc_sigaction(signal_number, &action, NULL);
}

void mg_dispositions_note_change(int number)
{
    int saved_errno = errno;
    if (mg_crash_catches_signals())
        take_over(number);
    errno = saved_errno;
}

MG_EXPORT struct mg_signal_handlers mg_signal_handlers;

MG_DEFINE_NEXT(sigaction)

MG_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (action)
        mg_signal_handlers_note(&mg_signal_handlers, number, action->sa_handler);
    bool matters = action && concerns_us(number, action);
    int result = next_sigaction()(number, action, old);
    if (result == 0 && old)
        mg_dispositions_reveal(old);
    if (result == 0 && matters)
        mg_dispositions_note_change(number);
    return result;
}

static sighandler_t after_signal(int number, sighandler_t old)
{
    const struct mg_disposition *disposition = behind(old);
    if (mg_dispositions_is_crash(number))
        mg_dispositions_note_change(number);
    return disposition ? disposition->handler : old;
}

#define INTERPOSE_SIGNAL(name)                                                                     \
    MG_DEFINE_NEXT(name)                                                                           \
    MG_EXPORT sighandler_t name(int number, sighandler_t handler)                                  \
    {                                                                                              \
        mg_signal_handlers_note(&mg_signal_handlers, number, handler);                             \
        return after_signal(number, next_##name()(number, handler));                               \
    }

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
sighandler_t bsd_signal(int number, sighandler_t handler);

INTERPOSE_SIGNAL(signal)
INTERPOSE_SIGNAL(__sysv_signal) // NOLINT: what strict ISO C compiles `signal` to
INTERPOSE_SIGNAL(sysv_signal)
INTERPOSE_SIGNAL(bsd_signal)
INTERPOSE_SIGNAL(sigset)
