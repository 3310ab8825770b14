/* The guard's life: settings at the first allocation, the move into the record, and forks.
   Application thread; mg_malloc_note_death also in a signal handler. */
#include "malloc_guard/state.h"

#include "malloc_guard/limits.h"
#include "malloc_guard/malloc_guard.h"
#include "malloc_guard/serve.h"
#include "rank/loader/dynamic.h"
#include "rank/rank.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Of the sanitizers that have an allocator. */
extern void __sanitizer_get_allocated_size(void) __attribute__((weak)); // NOLINT(*reserved*,cert-*)

static struct mg_memory own_figures;

MG_HOT_DATA struct mg_guard mg_guard = { .free_unlisted = mg_serve_free,
                                         .budget_bytes = UINT64_MAX,
                                         .figures = &own_figures };
MG_THREAD_LOCAL struct mg_guard_thread mg_guard_thread;
MG_HOT_DATA _Alignas(64) pthread_mutex_t mg_guard_lock = PTHREAD_MUTEX_INITIALIZER;

static void set_fast_path(bool is_wanted)
{
    mg_guard.has_fast_path =
        is_wanted && (mg_guard.steps_aside || !mg_guard.under_sanitizer) && mg_next_resolve();
    mg_guard.free_unlisted = mg_guard.has_fast_path ? mg_next_allocator.free : mg_serve_free;
}

static void start_guarding(void)
{
    mg_limits_survey_code();
    if (mg_rank_options()->check == MG_CHECK_STRICT) {
        set_fast_path(false);
        mg_guard.indexes_blocks = true;
    }
    mg_guard.uses_mpi = true;
}

/* This runs before any second thread exists, since starting one allocates. */
static void read_settings(void)
{
    int saved_errno = errno;
    const struct mg_options *options = mg_rank_options();
    bool is_off = options->disable || options->malloc == MG_MALLOC_OFF;

    mg_guard.under_sanitizer = __sanitizer_get_allocated_size != NULL;
    mg_guard.steps_aside =
        (mg_guard.under_sanitizer || getenv("MALLOC_TRACE")) &&
        (is_off || (options->malloc == MG_MALLOC_RECORD && !options->mem_limit_bytes));
    set_fast_path(true);
    if (is_off || mg_guard.steps_aside) {
        mg_guard.mode = MG_GUARD_OFF;
    } else {
        if (options->mem_limit_bytes) {
            mg_guard.budget_bytes = options->mem_limit_bytes;
            mg_guard.usable_size = mg_next_usable_size();
            set_fast_path(false);
        }
        if (mg_dynamic_first_symbol(MG_MPI_ANCHOR))
            start_guarding();
        mg_guard.mode = MG_GUARD_ON;
    }
    errno = saved_errno;
}

void mg_guard_start(void)
{
    /* The loader and the sanitizers allocate before libc has an environment. */
    if (environ && mg_next_resolve())
        read_settings();
}

/* Async-signal-safe. */
static void move_into_record(void)
{
    struct mg_record *record = mg_rank_record();
    if (record && mg_guard.figures == &own_figures) {
        record->memory = own_figures;
        mg_guard.figures = &record->memory;
    }
}

void mg_malloc_attach(void)
{
    if (!mg_guard_enter())
        return;
    start_guarding();
    mg_guard_watch_python_arenas();
    pthread_mutex_lock(&mg_guard_lock);
    move_into_record();
    pthread_mutex_unlock(&mg_guard_lock);
    mg_guard_thread.credit_bytes = 0;
    mg_guard_leave();
}

void mg_malloc_note_death(void)
{
    if (mg_guard.mode != MG_GUARD_ON)
        return;
    move_into_record();
    mg_guard.figures->at_death = mg_limits_take_stock();
}

/* A rank's child is no rank. A child from before MPI_Init may yet become one, so it goes on
   counting, unless the fork caught another thread in the middle of an update. */
static void after_fork_in_child(void)
{
    if (mg_guard.figures == &own_figures && pthread_mutex_trylock(&mg_guard_lock) == 0) {
        pthread_mutex_unlock(&mg_guard_lock);
        return;
    }
    mg_guard.mode = MG_GUARD_OFF;
    set_fast_path(true);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}
