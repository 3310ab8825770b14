/* One process under watch: its record, and what sampling has shown of it. Monitor or offline. */
#include "sampler/process.h"

#include "base/folder.h"
#include "base/proc.h"
#include "base/python/command.h"
#include "record/parts.h"
#include "sampler/persistent_map.h"
#include "sampler/restored.h"
#include "snapshot/reader/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LONG_WAIT_MS = 750, LONGEST_EXIT_MS = 3000, RATE_INTERVAL_MS = 1000, HOT_BYTES = 64 << 10 };

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

/* All of a rank's files are named alike after their first word. */
static bool parse_name(const char *name, struct mg_watched_process *process)
{
    char *end = strchr(name, '-');
    if (!end)
        return false;
    process->foreign = strtoull(end + 1, &end, 10) != mg_proc_pid_namespace();
    process->pid = *end == '-' ? (int32_t)strtol(end + 1, &end, 10) : 0;
    process->start_ticks = *end == '-' ? strtoull(end + 1, &end, 10) : 0;
    return process->pid > 0 && !*end;
}

enum presence { PRESENCE_THERE, PRESENCE_GONE, PRESENCE_UNKNOWN };

static enum presence find_process(const struct mg_watched_process *process,
                                  struct mg_proc_stat *stat)
{
    /* /proc may be hidden, or descriptors may have run out, so only ESRCH shows that it is gone. */
    if (!mg_proc_stat(process->pid, 0, stat))
        return kill(process->pid, 0) != 0 && errno == ESRCH ? PRESENCE_GONE : PRESENCE_UNKNOWN;
    if (process->start_ticks && stat->start_ticks != process->start_ticks)
        return PRESENCE_GONE;

    /* A main thread that has left before the others is a zombie too. */
    bool ended = (stat->state == 'Z' || stat->state == 'X') && stat->threads <= 1;
    return ended ? PRESENCE_GONE : PRESENCE_THERE;
}

bool mg_process_name_is_alive(const char *name)
{
    struct mg_watched_process process;
    struct mg_proc_stat stat;
    return parse_name(name, &process) && !process.foreign &&
           find_process(&process, &stat) != PRESENCE_GONE;
}

static void sanitize_samples(struct mg_samples *samples, uint64_t now_ms)
{
    if (samples->thread_count > MG_RECORD_THREADS ||
        samples->memory_count > MG_MEMORY_SAMPLES_KEPT || samples->changed_ms > now_ms)
        memset(samples, 0, sizeof *samples);
    samples->program[sizeof samples->program - 1] = '\0';
    for (uint32_t i = 0; i < samples->thread_count; i++)
        if (samples->threads[i].since_ms > now_ms)
            samples->threads[i] = (struct mg_motion){ .since_ms = now_ms };
}

struct mg_watched_process *mg_process_of_record(struct mg_record *record, int folder_fd,
                                                const char *name, bool passive, uint64_t now_ms)
{
    struct mg_watched_process found = {
        .pidfd = -1, .record = record, .wait_status = -1, .world_rank = -1
    };
    if (!parse_name(name, &found) || LOAD(record->header.magic) != MG_RECORD_MAGIC ||
        record->header.version != MG_RECORD_VERSION) {
        munmap(record, sizeof *record);
        return NULL;
    }
    char companion[NAME_MAX];
    snprintf(companion, sizeof companion, "seen-%s", name + strlen(MG_SEGMENT_RECORD));
    found.samples = passive ? mg_persistent_map_copy(folder_fd, companion, sizeof *found.samples)
                            : mg_persistent_map_create(folder_fd, companion, sizeof *found.samples);
    struct mg_watched_process *process = found.samples ? malloc(sizeof *process) : NULL;
    if (!process) {
        munmap(found.record, sizeof *found.record);
        mg_persistent_map_release(found.samples, sizeof *found.samples);
        return NULL;
    }
    *process = found;
    process->alerts_seen = LOAD(process->record->header.alerts_served);
    if (passive)
        sanitize_samples(process->samples, now_ms);
    else
        process->samples->changed_ms = process->samples->counted_ms = now_ms;

    /* The first probe compares start times, and so shows that this is the right process. */
    if (!process->foreign && !passive)
        process->pidfd = mg_proc_open_pidfd(process->pid);
    return process;
}

struct mg_watched_process *mg_process_open(int folder_fd, const char *name, bool passive,
                                           uint64_t now_ms)
{
    struct mg_watched_process named;
    struct mg_record *record = parse_name(name, &named) ? mg_parts_reserve(sizeof *record) : NULL;
    if (!record)
        return NULL;
    if (!mg_parts_map(folder_fd, name, passive ? O_RDONLY : O_RDWR, record, &named.inode)) {
        munmap(record, sizeof *record);
        return NULL;
    }
    struct mg_watched_process *process =
        mg_process_of_record(record, folder_fd, name, passive, now_ms);
    if (process)
        process->inode = named.inode;
    return process;
}

void mg_process_close(struct mg_watched_process *process)
{
    if (process->pidfd >= 0)
        close(process->pidfd);
    munmap(process->record, sizeof *process->record);
    mg_persistent_map_release(process->samples, sizeof *process->samples);
    free(process);
}

bool mg_process_identify(struct mg_watched_process *process, const char *job_id)
{
    struct mg_record_header header;
    memcpy(&header, &process->record->header, sizeof header);
    if (header.magic != MG_RECORD_MAGIC || header.seal != mg_header_seal(&header))
        return false;
    process->retired |= header.job != mg_header_job(job_id);
    process->world_rank = header.world_rank;
    process->world_size = header.world_size;
    process->host_size = header.host_size;
    process->lineage = header.lineage;
    return true;
}

bool mg_process_read_schedstat(int32_t pid, int32_t tid, struct mg_schedstat *schedstat)
{
    char text[128], *cursor = text;
    if (mg_proc_read(text, sizeof text, "/proc/%d/task/%d/schedstat", pid, tid)) {
        schedstat->run_ns = strtoull(cursor, &cursor, 10);
        schedstat->queued_ns = strtoull(cursor, &cursor, 10);
        schedstat->slices = strtoull(cursor, &cursor, 10);
        if (schedstat->run_ns)
            return true;
    }
    struct mg_proc_stat stat; /* a kernel without scheduler statistics */
    if (!mg_proc_stat(pid, tid, &stat))
        return false;
    *schedstat =
        (struct mg_schedstat){ stat.cpu_ticks * (1000000000 / (uint64_t)sysconf(_SC_CLK_TCK)), 0,
                               0 };
    return true;
}

static void measure_thread(const struct mg_watched_process *process, struct mg_motion *motion,
                           uint64_t polls, uint64_t now_ms)
{
    struct mg_schedstat schedstat;
    struct mg_proc_stat stat;
    int32_t tid = (int32_t)motion->tid;
    if (!mg_process_read_schedstat(process->pid, tid, &schedstat)) {
        motion->free_to_run = motion->polling = false;
        return;
    }
    bool asleep = !mg_motion_has_run(motion, &schedstat) &&
                  mg_proc_stat(process->pid, tid, &stat) && stat.state == 'S';
    mg_motion_measure(motion, polls, &schedstat, asleep, now_ms);
}

static void sample_thread(struct mg_watched_process *process, uint32_t index, uint64_t now_ms)
{
    const struct mg_thread_record *thread = &process->record->threads[index];
    struct mg_motion *motion = &process->samples->threads[index];
    uint64_t progress = LOAD(thread->progress), polls = LOAD(thread->polls);
    uint32_t tid = LOAD(thread->tid);
    if (progress != motion->progress || tid != motion->tid) {
        if (mg_motion_is_waiting(motion) && now_ms - motion->since_ms >= LONG_WAIT_MS)
            process->resumed_ms = now_ms;
        uint64_t calls = mg_thread_calls(progress, LOAD(thread->collectives));

        if (calls < motion->calls)
            calls = motion->calls;
        process->samples->calls += calls - motion->calls;
        *motion = (struct mg_motion){
            .progress = progress, .calls = calls, .since_ms = now_ms, .polls = polls, .tid = tid
        };
        process->samples->changed_ms = now_ms;
    } else if (process->stopped) {
        mg_motion_interrupt(motion, 0, now_ms);
    } else if (tid && !process->gone && mg_motion_is_due(motion, polls, now_ms)) {
        measure_thread(process, motion, polls, now_ms);
    }
}

void mg_process_sample(struct mg_watched_process *process, uint64_t now_ms)
{
    if (process->copied_from)
        mg_restored_refresh(process);
    struct mg_samples *samples = process->samples;
    uint32_t used = LOAD(process->record->mpi.threads_used),
             phase = LOAD(process->record->mpi.phase);
    if (used > samples->thread_count && used <= MG_RECORD_THREADS)
        samples->thread_count = used;
    if (phase != samples->phase) {
        samples->phase = phase;
        samples->changed_ms = now_ms;
    }
    for (uint32_t i = 0; i < samples->thread_count; i++)
        sample_thread(process, i, now_ms);
    if (now_ms >= samples->counted_ms + RATE_INTERVAL_MS) {
        samples->calls_per_s = samples->calls * 1000 / (now_ms - samples->counted_ms);
        samples->calls = 0;
        samples->counted_ms = now_ms;
    }
}

/* When the list is full, drops the sample that leaves the smallest gap for its age. So the list
   spans the whole run, and is densest near the end, where a leak becomes fatal. */
static void add_memory_sample(struct mg_samples *samples, struct mg_memory_sample sample)
{
    struct mg_memory_sample *memory = samples->memory;
    if (samples->memory_count && memory[samples->memory_count - 1].at_ms >= sample.at_ms)
        samples->memory_count--;
    if (samples->memory_count == MG_MEMORY_SAMPLES_KEPT) {
        uint32_t spare = 1;
        double least = 0;
        for (uint32_t i = 1; i + 1 < MG_MEMORY_SAMPLES_KEPT; i++) {
            uint64_t age_ms = sample.at_ms - memory[i].at_ms + sample.at_ms / 16 + 1;
            double loss = (double)(memory[i + 1].at_ms - memory[i - 1].at_ms) / (double)age_ms;
            if (i == 1 || loss < least)
                least = loss, spare = i;
        }
        samples->memory_count--;
        memmove(&memory[spare], &memory[spare + 1],
                (samples->memory_count - spare) * sizeof sample);
    }
    memory[samples->memory_count++] = sample;
}

static void read_limit(int32_t pid, int resource, uint64_t *limit_bytes)
{
    struct rlimit limit;
    if (prlimit(pid, resource, NULL, &limit) == 0)
        *limit_bytes = limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
}

static void note_resources(struct mg_watched_process *process, const struct mg_proc_stat *stat,
                           uint64_t at_ms)
{
    struct mg_samples *samples = process->samples;
    if (!samples->program[0]) {
        char link[32];
        snprintf(link, sizeof link, "/proc/%d/exe", process->pid);
        if (readlink(link, samples->program, sizeof samples->program - 1) < 0)
            samples->program[0] = '\0';
        memcpy(samples->executable, samples->program, sizeof samples->executable);
        mg_python_name_program(process->pid, samples->program, sizeof samples->program);
    }
    uint64_t resident_bytes = stat->resident_pages * (uint64_t)sysconf(_SC_PAGESIZE);
    if (resident_bytes > samples->tally.totals.peak_resident_bytes)
        samples->tally.totals.peak_resident_bytes = resident_bytes;
    add_memory_sample(samples,
                      (struct mg_memory_sample){ at_ms, resident_bytes, stat->virtual_bytes });
    read_limit(process->pid, RLIMIT_AS, &samples->address_limit_bytes);
    read_limit(process->pid, RLIMIT_DATA, &samples->data_limit_bytes);
    read_limit(process->pid, RLIMIT_STACK, &samples->stack_limit_bytes);
}

bool mg_process_has_descriptors(int32_t pid)
{
    static const char label[] = "\nFDSize:";
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/task", pid);
    MG_FOLDER threads = opendir(text);
    MG_EACH_ENTRY (entry, threads) {
        mg_proc_read(text, sizeof text, "/proc/%d/task/%s/status", pid, entry->d_name);
        const char *field = strstr(text, label);
        if (field && strtoul(field + strlen(label), NULL, 10) > 0)
            return true;
    }
    return false;
}

/* The kernel may never finish with a process that has ended, as when it closes a file on a dead
   server. One that is merely slow is given time, so that its end is seen in the usual way. */
static bool is_stuck_in_exit(struct mg_watched_process *process, const struct mg_proc_stat *stat,
                             uint64_t now_ms)
{
    if (stat->virtual_bytes || mg_process_has_descriptors(process->pid))
        process->given_up_ms = 0;
    else if (!process->given_up_ms)
        process->given_up_ms = now_ms + LONGEST_EXIT_MS;
    return process->given_up_ms && now_ms >= process->given_up_ms;
}

void mg_process_probe(struct mg_watched_process *process, struct mg_cgroups *cgroups,
                      uint64_t now_ms, uint64_t at_ms)
{
    struct mg_proc_stat stat;
    enum presence presence = find_process(process, &stat);
    if (presence == PRESENCE_THERE && is_stuck_in_exit(process, &stat, now_ms))
        presence = PRESENCE_GONE;
    if (presence == PRESENCE_GONE)
        mg_process_mark_gone(process, now_ms, at_ms);
    if (presence != PRESENCE_THERE)
        return;

    /* A frozen process looks asleep. */
    bool idle = stat.state != 'R' && stat.cpu_ticks == process->cpu_ticks &&
                now_ms - process->samples->changed_ms >= LONG_WAIT_MS;
    process->stopped = stat.state == 'T' || stat.state == 't' ||
                       (idle && mg_cgroups_is_frozen(cgroups, process->pid));
    process->cpu_ticks = stat.cpu_ticks;
    if (stat.virtual_bytes) /* else it is dying, and has given its memory back */
        note_resources(process, &stat, at_ms);
}

void mg_process_mark_gone(struct mg_watched_process *process, uint64_t now_ms, uint64_t at_ms)
{
    process->wait_status = mg_proc_wait_status(process->pid, process->start_ticks, process->pidfd);
    process->gone = true;
    process->gone_ms = now_ms;
    process->gone_at_ms = at_ms;
    process->stopped = false;
    mg_process_sample(process, now_ms);
    if (process->pidfd >= 0)
        close(process->pidfd);
    process->pidfd = -1;
}

uint64_t mg_process_state(const struct mg_watched_process *process)
{
    uint64_t state = mg_hash_extend(1, process->samples->phase);
    for (uint32_t i = 0; i < process->samples->thread_count; i++)
        state = mg_hash_extend(state, process->samples->threads[i].progress);
    return state;
}

/* The clock of a rank that has died stops at its death. That of a finished rank runs on. */
static uint64_t own_clock_ms(const struct mg_watched_process *process, uint64_t now_ms)
{
    return process->gone && !mg_process_is_done(process) ? process->gone_ms : now_ms;
}

bool mg_process_is_steady(const struct mg_watched_process *process, uint64_t now_ms)
{
    const struct mg_samples *samples = process->samples;
    if (process->stopped || own_clock_ms(process, now_ms) - samples->changed_ms < MG_STEADY_MS)
        return false;
    for (uint32_t i = 0; i < samples->thread_count; i++)
        if (samples->threads[i].tid && mg_motion_in_call(&samples->threads[i]) &&
            !samples->threads[i].free_to_run)
            return false;
    return true;
}

uint64_t mg_process_wait_ms(const struct mg_watched_process *process, uint64_t now_ms)
{
    uint64_t longest_ms = 0;
    for (uint32_t i = 0; i < process->samples->thread_count; i++) {
        const struct mg_motion *motion = &process->samples->threads[i];
        uint64_t still_ms = own_clock_ms(process, now_ms) - motion->since_ms;
        if (motion->tid && mg_motion_is_waiting(motion) && still_ms > longest_ms)
            longest_ms = still_ms;
    }
    return longest_ms;
}

bool mg_process_is_done(const struct mg_watched_process *process)
{
    return process->samples->phase == MG_PHASE_FINALIZED &&
           (process->gone || LOAD(process->record->header.leaving)) &&
           LOAD(process->record->death.kind) == MG_DEATH_NONE;
}

static void describe_process(const struct mg_watched_process *process, struct mg_arena *arena,
                             struct mg_process *description)
{
    const struct mg_samples *samples = process->samples;
    *description = (struct mg_process){
        .pid = process->pid,
        .wait_status = process->wait_status,
        .gone_at_ms = process->gone_at_ms,
        .calls_per_s = samples->calls_per_s,
        .address_limit_bytes = samples->address_limit_bytes,
        .data_limit_bytes = samples->data_limit_bytes,
        .stack_limit_bytes = samples->stack_limit_bytes,
        .program = samples->program[0] ? mg_arena_printf(arena, "%s", samples->program) : NULL,
    };
    description->samples.count = samples->memory_count;
    description->samples.items =
        mg_arena_copy(arena, samples->memory, samples->memory_count * sizeof *samples->memory);
}

void mg_process_capture(const struct mg_watched_process *process, struct mg_job *job,
                        struct mg_rank *rank, bool pace, uint64_t now_ms)
{
    struct mg_thread_sample threads[MG_RECORD_THREADS] = { 0 };
    for (uint32_t i = 0; i < process->samples->thread_count; i++) {
        const struct mg_motion *motion = &process->samples->threads[i];
        threads[i] = (struct mg_thread_sample){ motion->progress,
                                                own_clock_ms(process, now_ms) - motion->since_ms,
                                                motion->polling };
    }
    describe_process(process, &job->arena, &rank->process);
    if (pace)
        mg_tally_capture(&process->samples->tally, &job->arena, &rank->process);
    bool whole =
        mg_reader_read_rank(job, rank, process->record, threads, process->gone ? 0 : process->pid);
    for (uint32_t i = 0; i < process->samples->thread_count; i++)
        whole &= LOAD(process->record->threads[i].progress) == threads[i].progress;

    rank->world_rank = process->world_rank;
    rank->life = process->gone ? MG_LIFE_GONE : process->stopped ? MG_LIFE_STOPPED : MG_LIFE_ALIVE;
    rank->steady =
        whole && rank->phase == process->samples->phase && mg_process_is_steady(process, now_ms);

    /* The rank keeps these pages. This only removes them from the monitor's resident size. */
    madvise((char *)process->record + HOT_BYTES, sizeof *process->record - HOT_BYTES,
            MADV_DONTNEED);
}

void mg_process_tell(uint32_t *word, uint32_t value)
{
    if (__atomic_exchange_n(word, value, __ATOMIC_SEQ_CST) != value)
        syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void mg_process_signal(const struct mg_watched_process *process, int signal_number)
{
    struct mg_proc_stat stat;
    if (process->gone || process->foreign)
        return;
#ifdef SYS_pidfd_send_signal
    if (process->pidfd >= 0 &&
        syscall(SYS_pidfd_send_signal, process->pidfd, signal_number, NULL, 0) == 0)
        return;
#endif
    if (find_process(process, &stat) == PRESENCE_THERE)
        kill(process->pid, signal_number);
}
