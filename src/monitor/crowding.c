/* Warns, once for the job, of busy ranks that share cores while others are idle. Monitor only.

   The job may use the cores that its launcher may use. With more ranks than those, or with a
   launcher that is itself confined, the sharing is deliberate. */
#include "monitor/crowding.h"

#include "base/clock.h"
#include "base/message.h"
#include "base/proc.h"
#include "sampler/cores.h"

#include <errno.h>

enum { SHORTEST_GAP_MS = 1000, LONGEST_GAP_MS = 60000, LOOKS_NEEDED = 4 };

static struct {
    uint64_t due_ms;
    unsigned looks; /* in a row that found a crowd */
    struct mg_core_times first_times;
} state;

static bool is_running(int32_t pid)
{
    struct mg_proc_stat stat;

    return mg_proc_stat(pid, 0, &stat) && stat.state == 'R';
}

static struct mg_crowd find_crowd(struct mg_arena *arena, const struct mg_watch *watch,
                                  const cpu_set_t *allowed, bool only_busy)
{
    MG_LIST(struct mg_binding) bindings = { 0 };

    MG_EACH_RANK (process, watch) {
        struct mg_binding binding = { .world_rank = process->world_rank };

        if (!process->gone && process->samples->phase == MG_PHASE_RUNNING &&
            sched_getaffinity(process->pid, sizeof binding.cores, &binding.cores) == 0 &&
            (!only_busy || is_running(process->pid)))
            *MG_PUSH(arena, bindings) = binding;
    }
    if (bindings.count > (size_t)CPU_COUNT(allowed))
        return (struct mg_crowd){ 0 };
    return mg_cores_find_crowd(arena, bindings.items, bindings.count);
}

static const char *cores_phrase(struct mg_arena *arena, const cpu_set_t *cores)
{
    struct mg_rankset numbers = { 0 };

    for (int32_t core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, cores))
            mg_rankset_add(arena, &numbers, core);
    return mg_arena_printf(arena, "core%s %s", CPU_COUNT(cores) == 1 ? "" : "s",
                           mg_rankset_format(arena, &numbers));
}

static void warn_if_others_idle(struct mg_arena *arena, struct mg_monitor *monitor,
                                const struct mg_crowd *crowd, const cpu_set_t *allowed)
{
    struct mg_core_times *times = MG_NEW(arena, struct mg_core_times, 1);

    mg_cores_read_times(times, "/proc/stat");
    cpu_set_t idle = mg_cores_idle(allowed, &state.first_times, times);
    if (CPU_COUNT(&idle) == 0)
        return;
    state.due_ms = MG_NEVER;
    if (mg_monitor_is_shared(monitor) &&
        mg_store_write(&monitor->folder, MG_CROWDING_MARK, (struct mg_bytes){ "", 0 },
                       MG_STORE_EXCLUSIVE) == EEXIST)
        return;
    mg_message("warning: on %s, %s are busy and bound to the same %s, with %s idle; check the "
               "launcher's binding options, and any binding that the program does itself",
               monitor->watch.host_name, mg_rankset_phrase(arena, &crowd->ranks),
               cores_phrase(arena, &crowd->cores), cores_phrase(arena, &idle));
}

void mg_crowding_check(struct mg_monitor *monitor)
{
    uint64_t now_ms = mg_monitor_now_ms(monitor);
    struct mg_arena scratch = { 0 };
    cpu_set_t allowed;

    if (now_ms < state.due_ms || !monitor->launcher.pid ||
        sched_getaffinity(monitor->launcher.pid, sizeof allowed, &allowed) != 0)
        return;

    /* /proc is read only for a job whose bindings overlap. */
    struct mg_crowd crowd = find_crowd(&scratch, &monitor->watch, &allowed, false);
    if (crowd.ranks.spans.count)
        crowd = find_crowd(&scratch, &monitor->watch, &allowed, true);
    state.looks = crowd.ranks.spans.count ? (state.looks + 1) % LOOKS_NEEDED : 0;
    state.due_ms = now_ms + mg_clamp(state.looks ? 0 : now_ms / 8, SHORTEST_GAP_MS, LONGEST_GAP_MS);
    if (state.looks == 1)
        mg_cores_read_times(&state.first_times, "/proc/stat");
    else if (crowd.ranks.spans.count && state.looks == 0)
        warn_if_others_idle(&scratch, monitor, &crowd, &allowed);
    mg_arena_free(&scratch);
}
