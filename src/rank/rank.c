/* Connects a rank to its job: creates its record, sees to it that a monitor runs, and leaves at the
   end. Runs in the rank.

   No descriptor is kept, so the program may close any that it likes. The async-signal-safe parts
   format with snprintf, which neither locks nor allocates for plain strings and integers. */
#include "rank/rank.h"

#include "rank/gate.h"
#include "rank/loader/modules.h"
#include "rank/membership.h"
#include "rank/once.h"
#include "rank/origin.h"
#include "rank/python/python.h"
#include "rank/record_file.h"
#include "rank/spawn_monitor.h"
#include "rank/wrong_launcher.h"
#include "record/identity.h"
#include "record/lineage.h"
#include "record/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MG_COMMAND_FROM_LIBRARY
#define MG_COMMAND_FROM_LIBRARY "../bin/mpiguard"
#endif

enum {
    JOIN_WAIT_MS = 2000,
    JOIN_ATTEMPTS = 64,
    REJOIN_WAIT_MS = 5000,
    DUMP_WAIT_S = 2,
    LEAVE_WAIT_MS = 1000,
};

static struct {
    struct mg_record *_Atomic record;
    _Atomic enum mg_once opened;
    pid_t pid;
    struct mg_identity identity;
    char segment[MG_SEGMENT_PATH_BYTES];
    struct mg_record_file file;
    bool has_gate;
} this_rank;

struct mg_record *mg_rank_record(void)
{
    return this_rank.record;
}

const struct mg_identity *mg_rank_identity(void)
{
    return &this_rank.identity;
}

const char *mg_rank_segment(void)
{
    return this_rank.segment;
}

bool mg_rank_is_this_process(void)
{
    return getpid() == this_rank.pid;
}

/* Returns the job's folder, made if need be and locked against removal; or -1 with errno set. */
static int enter_segment(void)
{
    const char *path = this_rank.segment;
    for (int attempt = 0; attempt < JOIN_ATTEMPTS; attempt++) {
        mg_segment_path(this_rank.segment, this_rank.identity.job_id);
        bool made = mkdir(path, 0700) == 0;
        if (!made && errno != EEXIST)
            return -1;
        int fd = mg_segment_open(path);
        if (fd < 0 && errno != ENOENT && (made || errno == EMFILE || errno == ENFILE)) {
            int error = errno;
            if (made)
                rmdir(path); /* as when descriptors have run out */
            errno = error;
            return -1;
        }
        if (fd < 0)
            continue;
        struct stat status;
        mg_segment_lock(fd, LOCK_SH, JOIN_WAIT_MS);
        if (fstat(fd, &status) == 0 && status.st_nlink > 0)
            return fd;
        close(fd);
    }
    errno = EBUSY;
    return -1;
}

/* The monitor has a copy of the descriptor until it runs, so closing alone would not unlock. A rank
 * that has `failed` removes the folder if that is empty and no other rank is inside. */
static void leave_segment(int folder_fd, bool failed)
{
    flock(folder_fd, LOCK_UN);
    if (failed && flock(folder_fd, LOCK_EX | LOCK_NB) == 0)
        rmdir(this_rank.segment);
    close(folder_fd);
}

static void write_header(struct mg_record_header *header)
{
    header->version = MG_RECORD_VERSION;
    header->pid = this_rank.pid;
    header->world_rank = this_rank.identity.world_rank;
    header->world_size = this_rank.identity.world_size;
    header->host_size = this_rank.identity.host_size;
    header->lineage = this_rank.identity.lineage;
    header->errno_offset = mg_header_errno_offset();
    header->job = mg_header_job(this_rank.identity.job_id);
    header->seal = mg_header_seal(header);
    __atomic_store_n(&header->magic, MG_RECORD_MAGIC, __ATOMIC_RELEASE);
}

static void start_monitor(int folder_fd, int bell_fd)
{
    static char command[PATH_MAX];
    if (!mg_rank_locate(MG_COMMAND_FROM_LIBRARY, command, sizeof command) ||
        access(command, X_OK) != 0) {
        /* Debian keeps libraries one folder deeper. */
        if (!mg_rank_locate("../" MG_COMMAND_FROM_LIBRARY, command, sizeof command) ||
            access(command, X_OK) != 0)
            mg_rank_locate(MG_COMMAND_FROM_LIBRARY, command, sizeof command);
    }
    const char *argv[] = { command, "steward", this_rank.identity.job_id, mg_rank_start_directory(),
                           NULL };
    int pid_fd = openat(folder_fd, MG_SEGMENT_MONITOR, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int error = mg_spawn_monitor(argv, bell_fd, pid_fd);
    if (pid_fd >= 0)
        close(pid_fd);
    if (error)
        mg_rank_warn_once("monitor", "cannot start the monitor %s: %s; the job runs unwatched",
                          command, strerror(error));
}

/* A rank that comes just as another starts the monitor finds no socket yet, and tries again later.
 */
static void offer_gate(void)
{
    if (!this_rank.has_gate)
        this_rank.has_gate = mg_gate_offer(this_rank.record, this_rank.segment);
}

/* If there is no monitor, the rank that can lock the bell starts one, which inherits the lock. */
static void summon_monitor(int folder_fd)
{
    bool is_watched = mg_segment_has_monitor(this_rank.segment);
    mkfifoat(folder_fd, MG_SEGMENT_BELL, 0600);
    int bell_fd = openat(folder_fd, MG_SEGMENT_BELL, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (bell_fd < 0) {
        mg_rank_warn_once("monitor", "cannot reach the monitor: %s; the job runs unwatched",
                          strerror(errno));
        return;
    }
    if (!is_watched && flock(bell_fd, LOCK_EX | LOCK_NB) == 0)
        start_monitor(folder_fd, bell_fd);
    close(bell_fd);
    this_rank.has_gate = false;
    offer_gate();
    mg_segment_ring(this_rank.segment, MG_RING_JOIN);
}

static void open_rank(void (*find_identity)(struct mg_identity *))
{
    this_rank.pid = getpid();
    find_identity(&this_rank.identity);
    int folder_fd = enter_segment();
    struct mg_record *record =
        folder_fd < 0 ? NULL : mg_record_file_create(&this_rank.file, folder_fd);
    int error = errno;
    if (record) {
        write_header(&record->header);
        this_rank.record = record;
        summon_monitor(folder_fd);
        mg_spawn_admit_monitor(this_rank.segment);

        /* A process under a wrapper script may be reported after it has gone from /proc, so its
           modules are noted now. This takes the loader's lock, as unwinding a crash does too. */
        if (this_rank.identity.lineage.elder_pid)
            mg_modules_update(&record->modules);
    }
    if (folder_fd >= 0)
        leave_segment(folder_fd, !record);
    if (!record) {
        mg_rank_warn_once("record", "cannot keep a record in %s: %s; running unguarded",
                          this_rank.segment, strerror(error));
    }
}

static void rejoin(struct mg_record *record)
{
    /* Otherwise a wild store has marked it as recalled. */
    bool is_unlinked = record->threads[0].recalled == MG_RECALL_RESTORED ||
                       !mg_record_file_is_linked(&this_rank.file, this_rank.segment);
    if (is_unlinked && record->threads[0].recalled == MG_RECALL_SOON)
        sleep(DUMP_WAIT_S);
    int folder_fd = is_unlinked ? enter_segment() : -1;
    bool renewed = folder_fd >= 0 && mg_record_file_renew(&this_rank.file, folder_fd, record);
    int error = errno;
    for (int i = 0; i < MG_RECORD_THREADS; i++)
        record->threads[i].recalled = 0;
    if (renewed) {
        if (record->header.had_job_error)
            mg_spawn_note_standard_error();
        record->header.has_rejoined = true;
        write_header(&record->header);
        summon_monitor(folder_fd);
        mg_spawn_admit_monitor(this_rank.segment);
    }
    if (folder_fd >= 0)
        leave_segment(folder_fd, !renewed);
    if (renewed) {
        mg_rank_alert(REJOIN_WAIT_MS); /* the monitor may still be reading the old files */
        offer_gate();
    } else if (is_unlinked && !mg_segment_has_monitor(this_rank.segment)) {
        mg_rank_warn_once("record", "cannot keep a record in %s: %s; running unguarded",
                          this_rank.segment, strerror(error));
    }
}

void mg_rank_rejoin(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct mg_record *record = this_rank.record;
    if (!record || !mg_rank_is_this_process())
        return;

    /* No handler can run in the thread that holds the mutex, so a handler may take it too. */
    int saved_errno = errno, cancel_state;
    sigset_t all, before;
    sigfillset(&all);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_mutex_lock(&mutex);
    rejoin(record);
    pthread_mutex_unlock(&mutex);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static struct mg_record *open_once(void (*find_identity)(struct mg_identity *))
{
    int saved_errno = errno;
    if (this_rank.opened != MG_ONCE_DONE && mg_once_begin(&this_rank.opened)) {
        open_rank(find_identity);
        this_rank.opened = MG_ONCE_DONE;
    }
    if (this_rank.record && this_rank.record->threads[0].recalled)
        mg_rank_rejoin();
    errno = saved_errno;
    return this_rank.record;
}

struct mg_record *mg_rank_open(void)
{
    return open_once(mg_identity_find_exactly);
}

struct mg_record *mg_rank_open_alone(void)
{
    if (this_rank.opened == MG_ONCE_DONE && !mg_rank_is_this_process()) {
        this_rank.record = NULL;
        this_rank.opened = MG_ONCE_NOT_BEGUN;
    }
    return open_once(mg_identity_set_alone);
}

/* The launcher is asked nothing, so that it does not take the process for one that uses MPI. */
static void find_leaver(struct mg_identity *identity)
{
    mg_identity_find(identity);
    identity->lineage.leaver_parent_pid = getppid();
}

void mg_rank_open_to_leave(void)
{
    open_once(find_leaver);
}

/* A rank has the bell open while it joins or rings, and others may take that for a monitor and
   leave their records. The last one to close it sees that there is none, and removes them all. */
void mg_rank_remove_job_if_unwatched(void)
{
    int saved_errno = errno;
    int folder_fd =
        mg_segment_has_monitor(this_rank.segment) ? -1 : mg_segment_open(this_rank.segment);
    if (folder_fd >= 0) {
        if (mg_segment_lock(folder_fd, LOCK_EX, JOIN_WAIT_MS) &&
            !mg_segment_has_monitor(this_rank.segment))
            mg_segment_remove(this_rank.segment, false);
        close(folder_fd);
    }
    errno = saved_errno;
}

/* A program that inherited a launcher's variables without being one of its ranks takes its record
   to a job of its own. The old monitor sees from the header that it has gone. */
static void move_out(struct mg_record *record)
{
    char old_segment[MG_SEGMENT_PATH_BYTES];
    memcpy(old_segment, this_rank.segment, sizeof old_segment);
    bool is_worker = this_rank.identity.lineage.under_mpi_program || mg_lineage_is_worker();
    if (!is_worker)
        mg_wrong_launcher_warn(&this_rank.identity);
    mg_identity_set_alone(&this_rank.identity);
    this_rank.identity.lineage.is_worker = is_worker;
    int old_fd = mg_segment_open(old_segment), new_fd = enter_segment();
    bool moved = mg_parts_move(old_fd, new_fd, this_rank.file.name);
    write_header(&record->header);
    if (moved)
        summon_monitor(new_fd);
    if (new_fd >= 0)
        leave_segment(new_fd, !moved);
    if (old_fd >= 0)
        close(old_fd);
    mg_segment_ring(old_segment, MG_RING_JOIN);
}

void mg_rank_identify(int32_t world_rank, int32_t world_size)
{
    struct mg_record *record = this_rank.record;
    if (!record)
        return;
    int saved_errno = errno;
    struct mg_identity *identity = &this_rank.identity;
    if (world_size == 1 && !identity->alone && identity->world_size != 1)
        move_out(record);
    identity->world_rank = world_rank;
    identity->world_size = world_size;
    identity->lineage.is_worker &= world_size == 1;
    write_header(&record->header);
    offer_gate();
    errno = saved_errno;
}

void mg_rank_note_modules(void)
{
    struct mg_record *record = this_rank.record;
    int saved_errno = errno;
    if (record) {
        mg_modules_update(&record->modules);
        mg_python_look();
    }
    errno = saved_errno;
}

static void detach_forked_child(void)
{
    struct mg_record *record = atomic_exchange(&this_rank.record, NULL);
    int saved_errno = errno;
    if (record)
        (void)mmap(record, sizeof *record, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
    errno = saved_errno;
}

static void remove_own_record(void)
{
    int folder_fd = mg_segment_open(this_rank.segment);
    if (folder_fd < 0)
        return;
    bool removed = mg_parts_remove(folder_fd, this_rank.file.name);
    close(folder_fd);
    if (removed)
        mg_segment_remove(this_rank.segment, true);
}

/* The monitor removes the records of a healthy job; if it is dead, the ranks do. Slurm kills the
   monitor as soon as the last task has gone, and so does the kernel when pid 1 ends. In those
   cases the ranks wait for it briefly. */
static void leave_job(int status, void *unused)
{
    (void)status, (void)unused;
    struct mg_record *record = this_rank.record;
    if (!record || record->mpi.phase != MG_PHASE_FINALIZED || !mg_rank_is_this_process())
        return;
    if (!mg_segment_has_monitor(this_rank.segment)) {
        remove_own_record();
    } else {
        record->header.leaving = 1;
        mg_rank_alert(getenv("SLURM_JOB_ID") || this_rank.pid == 1 ? LEAVE_WAIT_MS : 0);
    }
}

/* Registered first, so that leave_job runs after every destructor and exit handler. A rank can
   still die in those. */
__attribute__((constructor(101))) static void follow_process(void)
{
    pthread_atfork(NULL, NULL, detach_forked_child);
    on_exit(leave_job, NULL);
}
