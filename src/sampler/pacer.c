/* Samples where the time of one host's ranks goes. Monitor, or offline for the capture.

   The gaps between samples are random, so that they cannot fall into step with the program. Each
   sample stands for the time since the one before. */
#include "sampler/pacer.h"

#include "base/clock.h"
#include "base/proc.h"
#include "sampler/watch.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    SHORTEST_INTERVAL_MS = 250,
    LONGEST_NEW_INTERVAL_MS = 2000,
    REVIEW_MS = 1000,
    REVIEW_MS_PER_RANK = 30,
    SHORTEST_FADE_MS = 1000,
    LONGEST_FADE_MS = 30000,
};

/* The mean gap is a part of the time so far, within limits. It grows with the number of ranks, so
   that the monitor's cost does not. */
static const struct rate {
    uint64_t shortest_ms, longest_ms, part, us_per_rank;
} usual_rate = { 20, 125, 500, 1000 }, thorough_rate = { 4, 50, 20000, 200 };

static uint64_t next_gap_ms(const struct mg_pacer *pacer, size_t ranks)
{
    const struct rate *rate = pacer->is_thorough ? &thorough_rate : &usual_rate;
    uint64_t mean_ms =
        mg_clamp(pacer->duration_ms / rate->part, rate->shortest_ms, rate->longest_ms);

    mean_ms = mg_clamp(ranks * rate->us_per_rank / 1000, mean_ms, UINT64_MAX);
    return mean_ms / 2 + mg_hash_extend(pacer->sampled_ms, (uint64_t)getpid()) % (mean_ms + 1);
}

/* Joins the two neighbours that are shortest for their age. So the intervals span the whole run,
   and are finest at its end. */
static void make_room(struct mg_watch *watch, struct mg_pacer *pacer)
{
    struct mg_interval *intervals = pacer->intervals;
    uint64_t age_ms = pacer->duration_ms;
    size_t first = 0;
    double least = 0;

    for (size_t i = 0; i + 1 < MG_PACE_INTERVALS; age_ms -= intervals[i++].duration_ms) {
        uint64_t span_ms = age_ms + pacer->duration_ms / 16;
        double loss =
            (double)(intervals[i].duration_ms + intervals[i + 1].duration_ms) / (double)span_ms;
        if (i == 0 || loss < least)
            least = loss, first = i;
    }
    intervals[first].duration_ms += intervals[first + 1].duration_ms;
    intervals[first].samples += intervals[first + 1].samples;
    intervals[first].calls += intervals[first + 1].calls;
    pacer->count--;
    memmove(&intervals[first + 1], &intervals[first + 2],
            (pacer->count - first - 1) * sizeof *intervals);
    MG_EACH (process, watch->processes)
        mg_tally_join_intervals(&(*process)->samples->tally, first);
}

static struct mg_interval *current_interval(struct mg_watch *watch, struct mg_pacer *pacer)
{
    uint64_t length_ms =
        mg_clamp(pacer->duration_ms / 128, SHORTEST_INTERVAL_MS, LONGEST_NEW_INTERVAL_MS);

    if (pacer->count == 0 || pacer->intervals[pacer->count - 1].duration_ms >= length_ms) {
        if (pacer->count == MG_PACE_INTERVALS)
            make_room(watch, pacer);
        pacer->intervals[pacer->count++] = (struct mg_interval){ 0 };
        pacer->squared_weights = 0;
    }
    return &pacer->intervals[pacer->count - 1];
}

static bool is_running(const struct mg_watched_process *process)
{
    uint32_t phase = __atomic_load_n(&process->record->mpi.phase, __ATOMIC_ACQUIRE);

    return !process->gone && phase >= MG_PHASE_RUNNING && phase < MG_PHASE_FINALIZED;
}

static void sample_ranks(struct mg_watch *watch, struct mg_pacer *pacer, uint32_t weight_ms)
{
    struct mg_interval *interval = NULL;

    MG_EACH_RANK (process, watch) {
        if (!is_running(process))
            continue;
        struct mg_samples *samples = process->samples;
        interval = interval ? interval : current_interval(watch, pacer);
        interval->calls += mg_tally_sample(&samples->tally, process->record,
                                           samples->threads[mg_tally_lead(&samples->tally)].polling,
                                           pacer->count - 1, weight_ms);
    }
    if (!interval)
        return;
    pacer->duration_ms += weight_ms;
    pacer->squared_weights += (uint64_t)weight_ms * weight_ms;
    interval->duration_ms += weight_ms;
    interval->samples =
        (interval->duration_ms * interval->duration_ms + pacer->squared_weights / 2) /
        pacer->squared_weights;
}

/* The kernel's figure also has the peaks that came and went between two samples. */
static void note_peak_memory(struct mg_watched_process *process)
{
    static const char label[] = "\nVmHWM:";
    char text[4096];

    mg_proc_read(text, sizeof text, "/proc/%d/status", process->pid);
    const char *field = strstr(text, label);
    uint64_t *peak_bytes = &process->samples->tally.totals.peak_resident_bytes;
    if (field)
        *peak_bytes =
            mg_clamp(strtoull(field + strlen(label), NULL, 10) << 10, *peak_bytes, UINT64_MAX);
}

static void review(struct mg_watched_process *process, const struct mg_pacer *pacer, bool fade)
{
    struct mg_tally *tally = &process->samples->tally;
    int32_t tid = (int32_t)process->samples->threads[mg_tally_lead(tally)].tid;
    struct mg_schedstat schedstat;

    if (tally->missing_ms && mg_process_read_schedstat(process->pid, tid, &schedstat))
        mg_tally_judge_polling(tally, schedstat.run_ns);
    mg_tally_follow_loop(tally, process->record);
    if (fade)
        mg_tally_fade(tally);
    if (pacer->is_thorough)
        note_peak_memory(process);
}

static void review_ranks(struct mg_watch *watch, struct mg_pacer *pacer)
{
    bool fade = pacer->duration_ms - pacer->faded_ms >=
                mg_clamp(pacer->duration_ms / 16, SHORTEST_FADE_MS, LONGEST_FADE_MS);

    MG_EACH_RANK (process, watch)
        if (is_running(process))
            review(process, pacer, fade);
    pacer->reviewed_ms = pacer->duration_ms;
    pacer->faded_ms = fade ? pacer->duration_ms : pacer->faded_ms;
}

void mg_pacer_step(struct mg_watch *watch)
{
    struct mg_pacer *pacer = &watch->job_info->pacer;
    uint64_t now_ms = watch->job_info->clock_ms, ranks = watch->processes.count;

    if (now_ms < pacer->due_ms)
        return;
    if (!watch->suspended && now_ms > pacer->sampled_ms)
        sample_ranks(watch, pacer, (uint32_t)(now_ms - pacer->sampled_ms));
    if (pacer->duration_ms - pacer->reviewed_ms >= mg_clamp(pacer->duration_ms / 4,
                                                            SHORTEST_INTERVAL_MS,
                                                            REVIEW_MS + REVIEW_MS_PER_RANK * ranks))
        review_ranks(watch, pacer);
    pacer->sampled_ms = now_ms;
    pacer->due_ms = now_ms + next_gap_ms(pacer, ranks);
}

void mg_pacer_capture(const struct mg_pacer *pacer, struct mg_job *job)
{
    struct mg_host *host = &job->hosts.items[0];

    for (uint32_t i = 0; i < pacer->count && i < MG_PACE_INTERVALS; i++)
        *MG_PUSH(&job->arena, host->intervals) = pacer->intervals[i];
}
