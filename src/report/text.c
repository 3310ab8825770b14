/* The full report as text, with the most important sections first. Monitor or offline.

   A long list is cut short, and says so; report.json has the rest. */
#include "base/units.h"
#include "calls/calls.h"
#include "report/overview.h"
#include "report/pace.h"
#include "report/provenance.h"
#include "report/sections.h"
#include "report/spots.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_ROWS = 32, MOST_HOSTS = 16, MOST_HISTORIES = 8, CALLS_SHOWN = 8, CALLS_IN_COMMON = 3 };

/* Anything shorter is only the time that the snapshot took. */
enum { LEAST_STILL_MS = 500 };

static void print_left_out(struct mg_printer *printer, size_t count, size_t shown)
{
    if (count > shown)
        mg_print_line(printer, MG_STYLE_FAINT, "  ... and %zu more in the JSON", count - shown);
}

void mg_section_unknowns(struct mg_printer *printer)
{
    size_t count = printer->findings->unknowns.count;
    if (count == 0)
        return;
    mg_print_heading(printer, "What is unknown");
    for (size_t i = 0; i < count && i < MOST_ROWS; i++)
        mg_print_line(printer, MG_STYLE_NORMAL, "  %s", printer->findings->unknowns.items[i]);
    print_left_out(printer, count, MOST_ROWS);
}

static void print_groups(struct mg_printer *printer)
{
    struct mg_arena *arena = &printer->arena;
    size_t count = printer->findings->groups.count;
    if (count == 0)
        return;

    struct mg_table table = { 0 };
    const struct mg_spot *spots = mg_spots_of_groups(arena, printer->report);
    for (size_t i = 0; i < count && i < MOST_ROWS; i++) {
        const struct mg_group *group = &printer->findings->groups.items[i];
        const struct mg_site *site = &group->site;
        const char *still =
            mg_arena_printf(arena, "for %s", mg_units_duration(arena, group->still_ms));
        struct mg_row row = { .style = group->culprit ? MG_STYLE_STRONG : MG_STYLE_NORMAL,
                              .cells = { mg_rankset_phrase(arena, &site->ranks), site->state,
                                         mg_print_name(printer, spots[i].source->function),
                                         spots[i].place, spots[i].route,
                                         group->still_ms >= LEAST_STILL_MS ? still : NULL,
                                         mg_print_process(printer, &site->ranks) } };
        mg_print_add_row(printer, &table, row);
    }
    mg_print_heading(printer, "Where the ranks are");
    mg_print_table(printer, &table);
    print_left_out(printer, count, MOST_ROWS);
}

static bool is_same_wait(const struct mg_wait_edge *a, const struct mg_wait_edge *b)
{
    return a->from == b->from && mg_rankset_equals(&a->waiters, &b->waiters) &&
           strcmp(a->reason ? a->reason : "", b->reason ? b->reason : "") == 0;
}

/* One row for all that some ranks wait for in one call; `done` marks the edges that it took. */
static struct mg_row wait_row(struct mg_printer *printer, size_t first, bool *done)
{
    struct mg_arena *arena = &printer->arena;
    const struct mg_findings *findings = printer->findings;
    const struct mg_wait_edge *edges = findings->edges.items;
    const struct mg_rankset *waiters = &edges[first].waiters;
    struct mg_rankset awaited = { 0 };
    bool mutual = false;
    for (size_t i = first; i < findings->edges.count; i++) {
        if (!is_same_wait(&edges[first], &edges[i]))
            continue;
        done[i] = true;
        if (mg_rankset_equals(waiters, &edges[i].awaited))
            mutual = true;
        else
            mg_rankset_add_all(arena, &awaited, &edges[i].awaited);
    }

    bool several = mg_rankset_count(waiters) > 1;
    const char *whom = mg_rankset_phrase(arena, &awaited), *own = several ? "each other" : "itself";
    bool any = findings->groups.items[edges[first].from].waits_for_any;
    if (any && mg_rankset_count(&awaited) > 1)
        whom = mg_arena_printf(arena, "any of %s", whom);
    if (mutual)
        whom = awaited.spans.count
                   ? mg_arena_printf(arena, "%s %s %s", own, any ? "or" : "and", whom)
                   : own;
    return (struct mg_row){ .cells = { mg_rankset_phrase(arena, waiters),
                                       several ? "wait for" : "waits for", whom,
                                       edges[first].reason } };
}

void mg_section_waits(struct mg_printer *printer)
{
    size_t count = printer->findings->edges.count, left_out = 0;
    if (count == 0)
        return;

    struct mg_table table = { 0 };
    bool *done = MG_NEW(&printer->arena, bool, count);
    for (size_t i = 0; i < count; i++) {
        if (!done[i] && table.rows.count < MOST_ROWS)
            mg_print_add_row(printer, &table, wait_row(printer, i, done));
        left_out += !done[i];
    }
    mg_print_heading(printer, "Who waits for whom");
    mg_print_table(printer, &table);
    print_left_out(printer, left_out, 0);
}

/* Shows the latest calls, and also those around the divergence if that is further back. */
static void add_history(struct mg_printer *printer, struct mg_table *table,
                        const struct mg_history *history, const struct mg_spot *spots)
{
    size_t count = history->calls.count, divergence = SIZE_MAX, hidden = 0;
    for (size_t i = count; i-- > 0;)
        divergence = history->calls.items[i].diverges ? i : divergence;

    const char *ranks = mg_rankset_phrase(&printer->arena, &history->ranks);
    for (size_t i = 0; i < count; i++) {
        bool near_divergence =
            divergence < count && i + CALLS_IN_COMMON >= divergence && i <= divergence + 1;
        if (!near_divergence && i + CALLS_SHOWN < count) {
            hidden += ranks == NULL;
            continue;
        }
        if (hidden > 0) {
            struct mg_row gap = { MG_STYLE_FAINT, { NULL, "..." } };
            mg_print_add_row(printer, table, gap);
        }
        const struct mg_history_call *call = &history->calls.items[i];
        struct mg_row row = { .cells = { ranks, mg_spot_phrase(&printer->arena, &spots[i]),
                                         call->text } };
        if (i == divergence) {
            row.style = MG_STYLE_STRONG;
            row.cells[2] = mg_arena_printf(&printer->arena, "%s  <- they part here", call->text);
        }
        mg_print_add_row(printer, table, row);
        ranks = NULL;
        hidden = 0;
    }
    if (history->others.spans.count > 0) {
        const char *note = mg_arena_printf(&printer->arena, "(not shown: %s, at the same place)",
                                           mg_rankset_phrase(&printer->arena, &history->others));
        mg_print_add_row(printer, table, (struct mg_row){ MG_STYLE_FAINT, { NULL, NULL, note } });
    }
}

static void print_histories(struct mg_printer *printer)
{
    size_t count = printer->findings->histories.count;
    struct mg_table table = { 0 };
    const struct mg_spot *spots = mg_spots_of_histories(&printer->arena, printer->report);
    for (size_t i = 0; i < count && i < MOST_HISTORIES; i++) {
        const struct mg_history *history = &printer->findings->histories.items[i];
        add_history(printer, &table, history, spots);
        spots += history->calls.count;
    }
    if (table.rows.count == 0)
        return;
    mg_print_heading(printer, "Recent calls, oldest first");
    mg_print_table(printer, &table);
    print_left_out(printer, count, MOST_HISTORIES);
}

static const char *peer_phrase(struct mg_arena *arena, const struct mg_message *message)
{
    const char *way = message->state == MG_MESSAGE_PENDING_RECV ? "from" : "to";
    if (message->peer_world_rank >= 0)
        return mg_arena_printf(arena, "%s rank %" PRId32, way, message->peer_world_rank);
    return mg_arena_printf(arena, "%s %s rank", way,
                           message->peer_world_rank == MG_PEER_ANY ? "any" : "an unknown");
}

static const char *tag_phrase(struct mg_arena *arena, int32_t tag)
{
    if (tag >= 0)
        return mg_arena_printf(arena, "tag %" PRId32, tag);
    return tag == MG_TAG_ANY ? "any tag" : tag == MG_TAG_OTHERS ? "various tags" : NULL;
}

static struct mg_row message_row(struct mg_printer *printer, const struct mg_message *message,
                                 const struct mg_spot *spot)
{
    static const char *const states[] = { [MG_MESSAGE_PENDING_SEND] = "pending send",
                                          [MG_MESSAGE_PENDING_RECV] = "pending receive",
                                          [MG_MESSAGE_UNRECEIVED] = "sent, not received" };
    struct mg_arena *arena = &printer->arena;
    const char *size = mg_units_bytes(arena, message->bytes);
    if (message->count > 1)
        size = mg_arena_printf(
            arena, "%" PRIu64 "%s %s", message->count,
            message->state == MG_MESSAGE_UNRECEIVED ? " messages, the latest" : " x", size);
    return (struct mg_row){ .cells = { mg_arena_printf(arena, "rank %" PRId32, message->world_rank),
                                       states[message->state], peer_phrase(arena, message),
                                       tag_phrase(arena, message->tag), size, message->comm,
                                       message->call ? mg_call_name(message->call) : NULL,
                                       mg_spot_phrase(arena, spot) } };
}

static void print_messages(struct mg_printer *printer)
{
    size_t count = printer->findings->messages.count;
    if (count == 0)
        return;
    struct mg_table table = { 0 };
    const struct mg_spot *spots = mg_spots_of_messages(&printer->arena, printer->report);
    for (size_t i = 0; i < count && i < MOST_ROWS; i++)
        mg_print_add_row(printer, &table,
                         message_row(printer, &printer->findings->messages.items[i], &spots[i]));
    mg_print_heading(printer, "Message queues");
    mg_print_table(printer, &table);
    print_left_out(printer, count, MOST_ROWS);
}

static struct mg_row memory_row(struct mg_printer *printer, const struct mg_rank *rank)
{
    struct mg_arena *arena = &printer->arena;
    struct mg_memory_sample latest = mg_overview_latest_sample(rank);
    uint64_t limit_bytes = rank->process.address_limit_bytes;
    return (struct mg_row){ .cells = { mg_arena_printf(arena, "rank %" PRId32, rank->world_rank),
                                       mg_units_bytes(arena, latest.resident_bytes),
                                       mg_units_bytes(arena, latest.virtual_bytes),
                                       mg_overview_is_limit(limit_bytes)
                                           ? mg_units_bytes(arena, limit_bytes)
                                       : limit_bytes == 0 ? "unknown"
                                                          : "none" } };
}

static void print_memory(struct mg_printer *printer)
{
    struct mg_arena *arena = &printer->arena;
    struct mg_memory_overview memory = mg_overview_memory(arena, printer->report);
    if (memory.ranks_measured == 0)
        return;

    struct mg_table table = { 0 };
    struct mg_row titles = { MG_STYLE_FAINT, { NULL, "in RAM", "address space", "its limit" } };
    mg_print_add_row(printer, &table, titles);
    MG_EACH (rank, memory.notable)
        mg_print_add_row(printer, &table, memory_row(printer, *rank));
    mg_print_heading(printer, "Memory");
    mg_print_table(printer, &table);
    if (memory.ranks_measured > memory.notable.count)
        mg_print_line(printer, MG_STYLE_NORMAL, "  all %zu ranks: %s in RAM, the median rank %s",
                      memory.ranks_measured, mg_units_bytes(arena, memory.total_bytes),
                      mg_units_bytes(arena, memory.median_bytes));
}

static bool is_remarkable(const struct mg_host *host)
{
    return host->silent || host->recovered || host->oom_kills > 0;
}

static struct mg_row host_row(struct mg_printer *printer, const struct mg_host *host,
                              const struct mg_rankset *ranks)
{
    struct mg_arena *arena = &printer->arena;
    struct mg_row row = { .cells = { host->name } };
    if (ranks->spans.count > 0)
        row.cells[1] = mg_rankset_phrase(arena, ranks);
    if (host->silent || host->recovered)
        row.cells[2] = host->silent ? "silent" : "read from leftover records";
    if (host->cgroup_limit_bytes > 0)
        row.cells[3] = mg_arena_printf(arena, "cgroup limit %s",
                                       mg_units_bytes(arena, host->cgroup_limit_bytes));
    if (host->oom_kills > 0)
        row.cells[4] = mg_print_count(printer, host->oom_kills, "out-of-memory kill");
    return row;
}

/* Where there is no room for all hosts, the remarkable ones and the culprits' come first. */
static void add_hosts(struct mg_printer *printer, struct mg_table *table)
{
    const struct mg_job *job = printer->job;
    struct mg_rankset *ranks = mg_overview_host_ranks(&printer->arena, job);
    struct mg_rankset culprits = mg_overview_culprits(&printer->arena, printer->findings);
    bool *first = MG_NEW(&printer->arena, bool, job->hosts.count);
    if (job->hosts.count > MOST_HOSTS) {
        for (size_t i = 0; i < job->hosts.count; i++)
            first[i] = is_remarkable(&job->hosts.items[i]);
        MG_EACH (rank, job->ranks)
            first[rank->host] |= mg_rankset_has(&culprits, rank->world_rank);
    }
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < job->hosts.count && table->rows.count < MOST_HOSTS; i++) {
            if (first[i] == (pass == 0))
                mg_print_add_row(printer, table,
                                 host_row(printer, &job->hosts.items[i], &ranks[i]));
        }
    }
}

static void print_mpi_and_hosts(struct mg_printer *printer)
{
    const struct mg_job *job = printer->job;
    mg_print_heading(printer, "MPI and hosts");
    const char *library = mg_overview_mpi_library(&printer->arena, job);
    if (library)
        mg_print_line(printer, MG_STYLE_NORMAL, "  %s", library);
    struct mg_table table = { 0 };
    add_hosts(printer, &table);
    mg_print_table(printer, &table);
    print_left_out(printer, job->hosts.count, MOST_HOSTS);
}

static void print_opening(struct mg_printer *printer)
{
    const struct mg_job *job = printer->job;
    const char *program = mg_overview_program(job);
    mg_print_line(printer, MG_STYLE_STRONG, "mpiguard %s report on job %s: %s", MG_VERSION, job->id,
                  mg_print_job_size(printer));
    if (program)
        mg_print_line(printer, MG_STYLE_NORMAL, "program: %s", program);
    mg_provenance_print(printer);
    if (printer->findings->all.count == 0)
        mg_print_heading(printer, "Nothing wrong was found.");
}

bool mg_report_write_text(FILE *out, const struct mg_report *report)
{
    struct mg_printer printer = mg_print_begin(out, report);
    print_opening(&printer);
    MG_EACH (finding, report->findings.all)
        mg_section_finding(&printer, finding);
    mg_section_labels(&printer);
    mg_section_unknowns(&printer);
    print_groups(&printer);
    mg_section_waits(&printer);
    mg_section_stacks(&printer);
    print_histories(&printer);
    print_messages(&printer);
    mg_section_pace(&printer);
    print_memory(&printer);
    print_mpi_and_hosts(&printer);
    return mg_print_end(&printer);
}
