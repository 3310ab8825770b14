/* Finds out which ranks were killed first, when they could record nothing. Monitor only.

   Hydra learns of a death when the rank's socket closes, and kills the other ranks before the
   kernel reports the first death to anyone. But a dying process releases its robust mutexes, then
   its memory, and only then its descriptors. So one thread sleeps on each rank's mutex. Until the
   first rank's descriptors close, it checks which other ranks have already been sent a fatal
   signal. */
#include "monitor/death_order.h"

#include "archive/thread.h"
#include "base/proc.h"
#include "sampler/process.h"

#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    UNHELD_PAUSE_US = 100000,
    POLL_US = 150,
    POLL_LIMIT_MS = 60,
    SETTLE_MS = 70,

    /* The kernel's PF_EXITING and PF_SIGNALED. */
    FLAG_EXITING = 0x4,
    FLAG_SIGNALLED = 0x400,
};

#define NS_PER_MS UINT64_C(1000000)

struct watched {
    struct watched *next;
    struct mg_death *death;
    int32_t pid;
};

static struct watched *_Atomic ranks;
static _Atomic uint64_t first_at_ns; /* 0 until a rank is killed */

/* Whether the process is gone, is exiting, or has been sent a fatal signal. Any such signal shows
   as a pending SIGKILL until the process acts on it. */
static bool is_doomed(int32_t pid)
{
    struct mg_proc_stat stat;
    return !mg_proc_stat(pid, 0, &stat) || (stat.flags & (FLAG_EXITING | FLAG_SIGNALLED)) ||
           (stat.pending_signals & 1U << (SIGKILL - 1));
}

/* A healthy rank counts as a later victim only while the launcher sleeps: one that is awake may be
   halfway through killing all ranks. A doomed one counts as an early victim only while the launcher
   cannot know of the first death. */
static void look_at_others(const struct watched *first, int32_t launcher_pid)
{
    for (struct watched *other = ranks; other; other = other->next) {
        if (other->death->wave == MG_WAVE_FIRST)
            continue;
        struct mg_proc_stat launcher;
        bool launcher_idle = mg_proc_stat(launcher_pid, 0, &launcher) && launcher.state == 'S';
        if (!is_doomed(other->pid)) {
            if (launcher_idle)
                other->death->wave = MG_WAVE_LATER;
        } else if (mg_process_has_descriptors(first->pid)) {
            other->death->wave = MG_WAVE_FIRST;
        } else {
            return;
        }
    }
}

static void find_first_wave(const struct watched *first, int32_t launcher_pid, uint64_t at_ns)
{
    first->death->wave = MG_WAVE_FIRST;
    for (;;) {
        look_at_others(first, launcher_pid);
        if (!mg_process_has_descriptors(first->pid) ||
            mg_death_now_ns() - at_ns >= POLL_LIMIT_MS * NS_PER_MS)
            return;
        usleep(POLL_US);
    }
}

static void await_owner_death(struct mg_death *death)
{
    uint32_t *word = (uint32_t *)death->lifeline;
    for (useconds_t pause_us = POLL_US;; pause_us += pause_us < UNHELD_PAUSE_US ? pause_us : 0) {
        uint32_t seen = __atomic_load_n(word, __ATOMIC_ACQUIRE);
        if (seen & FUTEX_OWNER_DIED)
            return;
        if (!seen)
            usleep(pause_us); /* the rank has not locked the mutex yet */
        else if (__atomic_compare_exchange_n(word, &seen, seen | FUTEX_WAITERS, false,
                                             __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE) &&
                 syscall(SYS_futex, word, FUTEX_WAIT, seen | FUTEX_WAITERS, NULL, NULL, 0) != 0)
            usleep(POLL_US);
    }
}

static void *watch_rank(void *argument)
{
    const struct watched *rank = argument;
    struct mg_death *death = rank->death;

    /* The order can be seen for about a millisecond, and on a busy host an ordinary thread may wait
       longer than that for a processor. Most users are refused this. */
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 });
    await_owner_death(death);
    uint64_t at_ns = mg_death_now_ns(), nobody = 0;

    /* The mutex is also released at an exec, at a normal exit, and when only the main thread
       ends. */
    struct mg_proc_stat stat = { 0 };
    bool exists = mg_proc_stat(rank->pid, 0, &stat),
         exiting = !exists || (stat.flags & FLAG_EXITING);
    death->replaced = !exiting;
    if (!exiting || (exists && stat.wait_status == 0))
        return NULL;
    death->dying_at_ns = at_ns;
    death->dying_status = stat.wait_status;
    if (atomic_compare_exchange_strong(&first_at_ns, &nobody, at_ns))
        find_first_wave(rank, stat.parent_pid, at_ns);
    return NULL;
}

void mg_death_order_watch(struct mg_death *death, int32_t pid)
{
    struct watched *rank = malloc(sizeof *rank);
    if (!rank)
        return;
    *rank = (struct watched){ ranks, death, pid };
    ranks = rank;

    /* If the thread cannot start, the order of this rank's death is only less exact. */
    mg_thread_start(NULL, watch_rank, rank);
}

void mg_death_order_settle(void)
{
    uint64_t at_ns = first_at_ns, passed_ns = mg_death_now_ns() - at_ns;
    if (at_ns && passed_ns < SETTLE_MS * NS_PER_MS)
        usleep((useconds_t)((SETTLE_MS * NS_PER_MS - passed_ns) / 1000));
}
