/* Sees a job through a checkpoint by CRIU. Monitor only.

   CRIU never saves a monitor that would run on, so each rank's image must hold all that it needs.
   The monitor unlinks the records, which makes CRIU save their contents. It also marks them as
   recalled, so that each rank joins the job again at its next MPI call, whether it runs on or is
   restored. Meanwhile CRIU waits at a rank's gate (rank/gate.h), or at the anchor (dump_plan.h). */
#include "monitor/checkpoint.h"

#include "base/folder.h"
#include "base/message.h"
#include "base/proc.h"
#include "monitor/dump_plan.h"
#include "monitor/events.h"
#include "monitor/hosts.h"
#include "monitor/output.h"
#include "record/parts.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>

enum { POLL_MS = 10, CLOSE_WAIT_MS = 250, LOCK_WAIT_MS = 2000 };

struct gate {
    int32_t pid;
    int socket_fd; /* until the gate has come through it; then -1 */
    int fd;        /* or -1 */
};

struct mg_gates {
    MG_LIST(struct gate) all;
    bool is_listening;
    bool lacks_lease; /* a gate is still open elsewhere, so its lease must be taken later */
    uint64_t lost_ms; /* for how long in all the monitor had been held up, when it last came here */
};

typedef MG_LIST(struct mg_watched_process *) process_list;

/* A new connection, a gate that arrives and a broken lease all raise SIGIO, which stays blocked. */
static void ask_for_signals(int socket_fd)
{
    fcntl(socket_fd, F_SETOWN, getpid());
    fcntl(socket_fd, F_SETFL, O_ASYNC | O_NONBLOCK);
}

static bool has_signal(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    return sigtimedwait(&only, NULL, &(struct timespec){ 0 }) == number;
}

/* If the rank could make no socket, the monitor has used the number for something else. */
static bool start_listening(void)
{
    int listens = 0;
    socklen_t bytes = sizeof listens;
    if (getsockopt(MG_SEGMENT_GATES_FD, SOL_SOCKET, SO_ACCEPTCONN, &listens, &bytes) != 0 ||
        !listens)
        return false;
    fcntl(MG_SEGMENT_GATES_FD, F_SETFD, FD_CLOEXEC);
    ask_for_signals(MG_SEGMENT_GATES_FD);
    return true;
}

static void replace(int *fd, int new_fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = new_fd;
}

static struct gate *gate_of(struct mg_monitor *monitor, int32_t pid)
{
    MG_EACH (gate, monitor->gates->all)
        if (gate->pid == pid)
            return gate;
    struct gate *gate = MG_PUSH(&monitor->arena, monitor->gates->all);
    *gate = (struct gate){ pid, -1, -1 };
    return gate;
}

/* CRIU refuses to save a mapped file that has another name than the one it was opened by. So while
   a gate has a name, a dump that the monitor has not prepared fails, and leaves the job running. */
static void set_named(const struct mg_watch *watch, const struct gate *gate, bool is_named)
{
    char name[MG_SEGMENT_NAME_BYTES], path[sizeof "/proc/self/fd/2147483647"];
    snprintf(name, sizeof name, MG_SEGMENT_GATE "%d", gate->pid);
    snprintf(path, sizeof path, "/proc/self/fd/%d", gate->fd);
    unlinkat(watch->segment_fd, name, 0);
    if (is_named)
        linkat(AT_FDCWD, path, watch->segment_fd, name, AT_SYMLINK_FOLLOW);
}

static void receive(const struct mg_watch *watch, struct gate *gate)
{
    int fd;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
    struct msghdr message = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
                              .msg_iovlen = 1,
                              .msg_control = control,
                              .msg_controllen = sizeof control };
    ssize_t count = recvmsg(gate->socket_fd, &message, MSG_CMSG_CLOEXEC);
    if (count < 0 && errno == EAGAIN)
        return;
    replace(&gate->socket_fd, -1);
    const struct cmsghdr *header = count > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (!header || header->cmsg_type != SCM_RIGHTS || header->cmsg_len != CMSG_LEN(sizeof fd))
        return;
    memcpy(&fd, CMSG_DATA(header), sizeof fd);
    fcntl(fd, F_SETOWN, getpid());
    replace(&gate->fd, fd);
    if (mg_dump_plan() == MG_DUMP_GO_ALONG) { /* a frozen monitor could not open the gate */
        fcntl(fd, F_SETLEASE, F_UNLCK);
        replace(&gate->fd, -1);
    } else {
        set_named(watch, gate, true);
    }
}

static void accept_gates(struct mg_monitor *monitor)
{
    if (!monitor->gates->is_listening)
        return;
    MG_EACH (gate, monitor->gates->all)
        if (gate->socket_fd >= 0)
            receive(&monitor->watch, gate);
    for (int fd; (fd = accept4(MG_SEGMENT_GATES_FD, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        struct ucred peer = { 0 };
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer });
        ask_for_signals(fd);

        /* A rank in another pid namespace may have no number here. */
        struct gate *gate =
            gate_of(monitor, peer.pid ? peer.pid : -1 - (int32_t)monitor->gates->all.count);
        replace(&gate->socket_fd, fd);
        receive(&monitor->watch, gate);
    }
}

/* A SIGKILL stays pending for the whole process until that has been reaped. */
static bool is_killed(const struct mg_watched_process *process)
{
    struct mg_proc_stat stat;
    return (mg_proc_status_number(process->pid, "\nShdPnd:", 16) & 1U << (SIGKILL - 1)) ||
           !mg_proc_stat(process->pid, 0, &stat) || stat.start_ticks != process->start_ticks ||
           (stat.state == 'Z' && stat.threads <= 1);
}

/* Returns false if the process has no record in the folder. */
static bool find_name(const struct mg_watch *watch, const struct mg_watched_process *process,
                      char name[MG_SEGMENT_NAME_BYTES])
{
    mg_parts_name(name, process->pid, process->start_ticks);
    return faccessat(watch->segment_fd, name, F_OK, 0) == 0;
}

/* To restore a file, CRIU creates it for a moment under its last name. That name is put beside the
   job's folder, which may be missing by then, or be removed just then. */
static void unlink_record(const struct mg_watch *watch, const char *name)
{
    for (int i = 0; i < MG_RECORD_PARTS; i++) {
        char last_name[PATH_MAX + MG_SEGMENT_NAME_BYTES];
        struct mg_part part = mg_part_of(name, i);
        snprintf(last_name, sizeof last_name, "%s.%s", watch->segment, part.name);
        if (renameat(watch->segment_fd, part.name, AT_FDCWD, last_name) == 0)
            unlink(last_name);
    }
    mg_parts_remove(watch->segment_fd, name);
}

static void recall(const struct mg_monitor *monitor, struct mg_watched_process *process,
                   enum mg_recall kind)
{
    process->recalled = true;
    process->record->header.had_job_error = mg_output_is_the_jobs(&monitor->launcher, process->pid);
    for (int i = 0; i < MG_RECORD_THREADS; i++)
        process->record->threads[i].recalled = kind;
}

static bool is_broken(const struct gate *gate)
{
    return gate->fd >= 0 && fcntl(gate->fd, F_GETLEASE) != F_WRLCK;
}

static bool has_broken_gate(const struct mg_gates *gates)
{
    MG_EACH (gate, gates->all)
        if (is_broken(gate))
            return true;
    return false;
}

static void open_gates(const struct mg_gates *gates)
{
    MG_EACH (gate, gates->all)
        if (gate->fd >= 0)
            fcntl(gate->fd, F_SETLEASE, F_UNLCK);
}

/* A dump would pass a gate without a lease, so this waits briefly for an opener to close it. */
static void close_gates(struct mg_gates *gates)
{
    int patience_ms = gates->lacks_lease ? 0 : CLOSE_WAIT_MS;
    gates->lacks_lease = false;
    MG_EACH (gate, gates->all) {
        while (gate->fd >= 0 && fcntl(gate->fd, F_SETLEASE, F_WRLCK) != 0 && patience_ms-- > 0)
            poll(NULL, 0, 1);
        gates->lacks_lease |= is_broken(gate);
    }
}

/* The monitor does nothing else meanwhile, since CRIU notes the size of the job's output files. If
   the next dump follows at once, this waits for that too. Returns whether the dump killed a rank.
 */
static bool await_dump(const struct mg_watch *watch, const process_list *held)
{
    bool killed = false;
    MG_EACH (slot, *held) {
        struct mg_watched_process *process = *slot;
        char name[MG_SEGMENT_NAME_BYTES];
        while (mg_proc_is_traced(process->pid) && !is_killed(process) &&
               !find_name(watch, process, name))
            poll(NULL, 0, POLL_MS);
        if (is_killed(process) && !find_name(watch, process, name))
            killed = process->retired = true;
    }
    return killed;
}

/* CRIU stops the whole tree before it reads any of it. Whoever else opens a gate is let through. */
static bool see_through(struct mg_monitor *monitor)
{
    struct mg_watch *watch = &monitor->watch;
    struct mg_arena scratch = { 0 };
    process_list held = { 0 };

    mg_events_adopt(monitor);
    MG_EACH (process, watch->processes)
        if (!(*process)->gone && !(*process)->foreign && mg_proc_is_traced((*process)->pid))
            *MG_PUSH(&scratch, held) = *process;
    MG_EACH (process, held) {
        char name[MG_SEGMENT_NAME_BYTES];
        if (find_name(watch, *process, name))
            unlink_record(watch, name);
        set_named(watch, gate_of(monitor, (*process)->pid), false);
        recall(monitor, *process, MG_RECALL_NOW);
    }
    open_gates(monitor->gates);
    bool killed = await_dump(watch, &held);
    close_gates(monitor->gates);
    mg_arena_free(&scratch);
    return killed;
}

static void leave_other_hosts(struct mg_monitor *monitor)
{
    if (mg_monitor_is_shared(monitor) && mg_hosts_leave(monitor))
        mg_store_prune(&monitor->folder, "");
}

/* Leaves nothing behind but recalled ranks, the first of which starts another monitor. */
static _Noreturn void step_aside(struct mg_monitor *monitor, bool is_restored)
{
    struct mg_watch *watch = &monitor->watch;

    leave_other_hosts(monitor);
    mg_segment_lock(watch->segment_fd, LOCK_EX, LOCK_WAIT_MS);
    mg_events_adopt(monitor);
    accept_gates(monitor);
    MG_EACH (gate, monitor->gates->all)
        set_named(watch, gate, false);
    open_gates(monitor->gates);
    MG_FOLDER folder = mg_folder_at(watch->segment_fd, ".");
    MG_EACH_ENTRY (entry, folder)
        if (!strncmp(entry->d_name, MG_SEGMENT_RECORD, strlen(MG_SEGMENT_RECORD)))
            unlink_record(watch, entry->d_name);
    MG_EACH (process, watch->processes) {
        struct mg_proc_stat stat = { 0 };
        mg_proc_stat((*process)->pid, 0, &stat);
        recall(monitor, *process,
               is_restored || stat.state == 't' ? MG_RECALL_NOW : MG_RECALL_SOON);
    }
    mg_segment_remove(watch->segment, false);
    mg_lookout_rest(&watch->lookout);
    mg_inspect_close(monitor->inspector);
    _exit(0);
}

void mg_checkpoint_leave_if_restored(struct mg_monitor *monitor)
{
    if (monitor->gates && mg_dump_plan_has_gone_along())
        step_aside(monitor, true);
}

/* For a dump that has held the monitor too, as one through the cgroup freezer does. It has passed
   the gates when their leases ran out. With --link-remap it may have succeeded and ended the job.
   Its image then needs the records' files, so those stay. */
static void follow_unprepared_dump(struct mg_monitor *monitor)
{
    bool has_ended_job = true;
    MG_EACH_RANK (process, &monitor->watch) {
        if (!process->gone && mg_proc_is_traced(process->pid) && !is_killed(process))
            return;
        has_ended_job &= is_killed(process);
    }
    if (!has_ended_job) {
        mg_message("warning: a checkpoint has frozen the monitor with the job; to make such dumps "
                   "work, give CRIU the mpiguard command as its --action-script");
        return;
    }
    MG_EACH_RANK (process, &monitor->watch)
        recall(monitor, process, MG_RECALL_RESTORED);
    leave_other_hosts(monitor);
    mg_events_hold_launcher(monitor, false);
    _exit(0);
}

/* CRIU saves a lock only if it is told to. Once no rank is about to start a monitor, the open bell
   alone shows that there is one. */
static void unlock_bell(const struct mg_watch *watch)
{
    if (!mg_segment_lock(watch->segment_fd, LOCK_EX, LOCK_WAIT_MS))
        return;
    flock(MG_SEGMENT_BELL_FD, LOCK_UN);
    flock(watch->segment_fd, LOCK_UN);
}

static void open_checkpoints(struct mg_monitor *monitor)
{
    monitor->gates = MG_NEW(&monitor->arena, struct mg_gates, 1);
    monitor->gates->is_listening = start_listening();
    if (mg_dump_plan() == MG_DUMP_GO_ALONG)
        unlock_bell(&monitor->watch);
}

bool mg_checkpoint_attend(struct mg_monitor *monitor)
{
    bool is_first = !monitor->gates;
    if (is_first)
        open_checkpoints(monitor);
    mg_checkpoint_leave_if_restored(monitor);
    if (has_signal(MG_CHECKPOINT_SIGNAL))
        step_aside(monitor, false);
    const struct mg_job_info *job_info = monitor->watch.job_info;
    uint64_t lost_ms = job_info->age_ms - job_info->clock_ms;
    bool was_held = lost_ms > monitor->gates->lost_ms;
    monitor->gates->lost_ms = lost_ms;
    if (!is_first && !has_signal(SIGIO) && !monitor->gates->lacks_lease)
        return false;
    accept_gates(monitor);
    if (was_held && !monitor->gates->lacks_lease && has_broken_gate(monitor->gates))
        follow_unprepared_dump(monitor);
    if (!has_broken_gate(monitor->gates) || !see_through(monitor) ||
        !mg_watch_all_gone(&monitor->watch))
        return false;
    leave_other_hosts(monitor);
    return true;
}
