/* Memory limits, out-of-memory kills, throttling and freezing, from cgroups v1 or v2. Monitor or
 * offline. */
#include "sampler/cgroup.h"

#include "base/proc.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NO_LIMIT_BYTES (UINT64_C(1) << 62) /* v1 writes "none" as a number near 2^63 */

static const char *const controllers[MG_CGROUP_HIERARCHIES] = { "", "memory", "freezer", "cpu" };

static const char *proc_of(const struct mg_cgroups *cgroups)
{
    return cgroups->proc ? cgroups->proc : "/proc";
}

static bool list_has(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at += length)
        if ((at == list || at[-1] == ',') && (at[length] == ',' || at[length] == '\0'))
            return true;
    return false;
}

static void note_mount(struct mg_cgroups *cgroups, const char *line)
{
    char root[1024], point[1024], type[16], options[256];
    const char *tail = strstr(line, " - cgroup");
    if (!tail || sscanf(line, "%*s %*s %*s %1023s %1023s", root, point) != 2 ||
        sscanf(tail, " - %15s %*s %255s", type, options) != 2)
        return;
    for (int hierarchy = 0; hierarchy < MG_CGROUP_HIERARCHIES; hierarchy++) {
        bool fits = hierarchy == MG_CGROUP_UNIFIED ? !strcmp(type, "cgroup2")
                                                   : list_has(options, controllers[hierarchy]);
        if (fits && !cgroups->mounts[hierarchy].point)
            cgroups->mounts[hierarchy] = (struct mg_cgroup_mount){
                mg_arena_printf(&cgroups->arena, "%s", point),
                mg_arena_printf(&cgroups->arena, "%s", strcmp(root, "/") ? root : ""),
            };
    }
}

static void find_mounts(struct mg_cgroups *cgroups)
{
    cgroups->mounts_known = true;
    FILE *table =
        fopen(mg_arena_printf(&cgroups->arena, "%s/self/mountinfo", proc_of(cgroups)), "re");
    if (!table)
        return;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, table) > 0;)
        note_mount(cgroups, line);
    free(line);
    fclose(table);
}

/* Writes the folder of the process's group in one hierarchy. */
static bool find_group(struct mg_cgroups *cgroups, int32_t pid, enum mg_hierarchy hierarchy,
                       char folder[PATH_MAX])
{
    if (!cgroups->mounts_known)
        find_mounts(cgroups);
    const struct mg_cgroup_mount *mount = &cgroups->mounts[hierarchy];
    char text[4096], *lines = text;
    if (!mount->point || !mg_proc_read(text, sizeof text, "%s/%d/cgroup", proc_of(cgroups), pid))
        return false;
    for (char *group; (group = strsep(&lines, "\n"));) {
        strsep(&group, ":");
        const char *names = strsep(&group, ":");
        if (!group ||
            !(hierarchy == MG_CGROUP_UNIFIED ? !*names : list_has(names, controllers[hierarchy])))
            continue;
        if (strncmp(group, mount->root, strlen(mount->root)) != 0)
            return false;
        return snprintf(folder, PATH_MAX, "%s%s", mount->point, group + strlen(mount->root)) <
               PATH_MAX;
    }
    return false;
}

static bool read_counter(const char *path, const char *label, uint64_t *count)
{
    char text[1024];
    const char *line = mg_proc_read(text, sizeof text, "%s", path) ? strstr(text, label) : NULL;
    if (line)
        *count = strtoull(line + strlen(label), NULL, 10);
    return line != NULL;
}

static bool is_counted(const struct mg_cgroups *cgroups, const char *path)
{
    MG_EACH (counter, cgroups->counters)
        if (!strcmp(counter->path, path))
            return true;
    return false;
}

/* Walks from the group to the top: the limit may be anywhere above it, and under v2 a leaf may
   lack the memory controller. */
static void add_group(struct mg_cgroups *cgroups, char *folder, size_t top_length, bool unified)
{
    for (bool counted = false; strlen(folder) >= top_length; *strrchr(folder, '/') = '\0') {
        char path[PATH_MAX + 32], text[32];
        snprintf(path, sizeof path, "%s/memory.%s", folder, unified ? "events" : "oom_control");
        if (!counted && is_counted(cgroups, path))
            return;
        uint64_t kills;
        if (!counted && (counted = read_counter(path, "oom_kill ", &kills)))
            *MG_PUSH(&cgroups->arena, cgroups->counters) =
                (struct mg_cgroup_counter){ mg_arena_printf(&cgroups->arena, "%s", path), kills,
                                            kills };

        mg_proc_read(text, sizeof text, "%s/memory.%s", folder, unified ? "max" : "limit_in_bytes");
        uint64_t limit = strtoull(text, NULL, 10);
        if (limit && limit < (cgroups->limit_bytes ? cgroups->limit_bytes : NO_LIMIT_BYTES))
            cgroups->limit_bytes = limit;
        if (!strchr(folder, '/'))
            return;
    }
}

void mg_cgroups_add(struct mg_cgroups *cgroups, int32_t pid)
{
    char folder[PATH_MAX];
    if (find_group(cgroups, pid, MG_CGROUP_MEMORY, folder))
        add_group(cgroups, folder, strlen(cgroups->mounts[MG_CGROUP_MEMORY].point), false);
    else if (find_group(cgroups, pid, MG_CGROUP_UNIFIED, folder))
        add_group(cgroups, folder, strlen(cgroups->mounts[MG_CGROUP_UNIFIED].point), true);
}

uint64_t mg_cgroups_oom_kills(struct mg_cgroups *cgroups)
{
    uint64_t kills = 0;
    MG_EACH (counter, cgroups->counters) {
        /* A group may be gone with its task. */
        read_counter(counter->path, "oom_kill ", &counter->latest);
        kills += counter->latest > counter->first ? counter->latest - counter->first : 0;
    }
    return kills;
}

uint64_t mg_cgroups_throttled_ms(struct mg_cgroups *cgroups, int32_t pid)
{
    char folder[PATH_MAX], path[PATH_MAX + 32];
    bool unified = !find_group(cgroups, pid, MG_CGROUP_CPU, folder);
    if (unified && !find_group(cgroups, pid, MG_CGROUP_UNIFIED, folder))
        return 0;

    size_t top_length = strlen(cgroups->mounts[unified ? MG_CGROUP_UNIFIED : MG_CGROUP_CPU].point);
    uint64_t most = 0, count;
    for (char *slash; strlen(folder) >= top_length && (slash = strrchr(folder, '/'));
         *slash = '\0') {
        snprintf(path, sizeof path, "%s/cpu.stat", folder);
        if (read_counter(path, unified ? "throttled_usec " : "throttled_time ", &count) &&
            count > most)
            most = count;
    }
    return most / (unified ? 1000 : 1000000);
}

bool mg_cgroups_is_frozen(struct mg_cgroups *cgroups, int32_t pid)
{
    char folder[PATH_MAX], text[128];
    if (find_group(cgroups, pid, MG_CGROUP_FREEZER, folder) &&
        mg_proc_read(text, sizeof text, "%s/freezer.state", folder) && text[0] == 'F')
        return true;
    return find_group(cgroups, pid, MG_CGROUP_UNIFIED, folder) &&
           mg_proc_read(text, sizeof text, "%s/cgroup.events", folder) && strstr(text, "frozen 1");
}

void mg_cgroups_let_die(struct mg_cgroups *cgroups, int32_t pid)
{
    char folder[PATH_MAX];
    if (!find_group(cgroups, getpid(), MG_CGROUP_FREEZER, folder))
        return;
    FILE *members = fopen(mg_arena_printf(&cgroups->arena, "%s/cgroup.procs", folder), "we");
    if (members) {
        fprintf(members, "%d", pid);
        fclose(members);
    }
}
