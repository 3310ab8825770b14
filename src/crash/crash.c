/* Decides whether a process gets crash handling, and when. Runs before main and around MPI_Init. */
#include "crash/crash.h"

#include "crash/capture.h"
#include "crash/dispositions.h"
#include "crash/dying.h"
#include "crash/handler.h"
#include "crash/process.h"
#include "crash/threads.h"
#include "rank/loader/dynamic.h"
#include "rank/maps.h"
#include "rank/rank.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

struct mg_crash_process mg_crash_process;

static bool examine_module(const struct mg_dynamic *module, const void *unused)
{
    (void)unused;
    mg_crash_process.uses_mpi |= mg_dynamic_is_mpi(module);
    mg_under_valgrind |= strstr(module->path, "/vgpreload_") != NULL;
    return false;
}

static void in_forked_child(void)
{
    if (!mg_crash_process.pid)
        return;
    int saved_errno = errno;
    mg_dying_forget();
    mg_crash_process.uses_mpi = mg_crash_process.called_mpi = false;
    if (mg_rank_options()->crash == MG_CRASH_ALL) {
        mg_crash_process.pid = getpid();
    } else {
        if (mg_crash_process.handlers) {
            mg_threads_give_back();
            mg_dispositions_give_back();
        }
        mg_crash_process.pid = 0;
        mg_crash_process.handlers = false;
    }
    errno = saved_errno;
}

static void prepare(void)
{
    mg_crash_process.under_sanitizer =
        mg_dynamic_first_symbol("__sanitizer_set_report_path") != NULL;
    mg_capture_prepare();
    mg_handler_prepare();
    mg_threads_prepare();
    pthread_atfork(NULL, NULL, in_forked_child);
}

static void watch(void)
{
    static pthread_once_t prepared = PTHREAD_ONCE_INIT;
    pthread_once(&prepared, prepare);
    mg_crash_process.pid = getpid();
    if (mg_rank_options()->crash == MG_CRASH_OFF)
        return;
    mg_crash_process.handlers = true;
    mg_dispositions_take_over();
    mg_crash_adopt_thread();
}

void mg_crash_start(void)
{
    int saved_errno = errno;
    mg_exits_start();
    mg_dynamic_find(examine_module, NULL, &(struct mg_dynamic){ 0 });
    enum mg_crash_scope scope = mg_rank_options()->crash;
    if (scope == MG_CRASH_ALL || (scope == MG_CRASH_RANKS && mg_crash_process.uses_mpi))
        watch();
    errno = saved_errno;
}

static void hold_lifeline(struct mg_death *death)
{
    _Static_assert(sizeof(pthread_mutex_t) <= sizeof death->lifeline, "the mutex fits");
    pthread_mutex_t *mutex = (pthread_mutex_t *)death->lifeline;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (pthread_mutex_init(mutex, &attributes) == 0)
        pthread_mutex_lock(mutex);
    pthread_mutexattr_destroy(&attributes);
}

void mg_crash_note_unguarded_init(void)
{
    mg_crash_process.called_mpi = true;
}

void mg_crash_before_mpi_init(void)
{
    int saved_errno = errno;
    bool first = !mg_crash_process.called_mpi;
    mg_crash_process.uses_mpi = mg_crash_process.called_mpi = true;
    watch();

    struct mg_record *record = mg_rank_record();
    if (record && !mg_crash_process.handlers)
        record->death.flags |= MG_DEATH_HANDLERS_OFF;

    /* Any other thread might end long before the process does. */
    if (record && first && gettid() == getpid())
        hold_lifeline(&record->death);
    if (record && first && mg_crash_process.handlers)
        mg_pmi_abort_listen();
    errno = saved_errno;
}

void mg_crash_after_mpi_init(void)
{
    int saved_errno = errno;
    mg_pmi_abort_stop();

    /* A library that MPI has loaded may have gone to libc directly. */
    if (mg_crash_catches_signals())
        mg_dispositions_take_over();
    errno = saved_errno;
}
