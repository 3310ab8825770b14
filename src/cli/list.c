/* `mpiguard list`: a line for each stored report, and totals. Offline. */
#include "base/message.h"
#include "base/quantity.h"
#include "cli/cli.h"
#include "cli/list_entries.h"
#include "report/document.h"
#include "report/printer.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_TOTALS_SHOWN = 10, TIME_BYTES = 32 };

static const char help[] =
    "Usage: mpiguard list [OPTION...] [DIR...]\n\n"
    "Prints a line for each report in or below each DIR, the oldest first, and then\n"
    "totals by cause, by program and by the culprit's host. The default is\n"
    "MPIGUARD_DIR, or this directory.\n\n"
    "Options:\n"
    "  -s, --since TIME  only reports from then on: an age such as 36h or 7d, or a\n"
    "                    local date such as 2031-05-17 or '2031-05-17 14:00'\n"
    "  -u, --until TIME  only reports from before then\n"
    "  -k, --kind LIST   only reports with a finding of these kinds: crash,killed\n"
    "  -j, --json        print JSON\n"
    "  -h, --help        print this help\n\n"
    "The exit status is 2 if a DIR cannot be read or an option is wrong, and\n"
    "otherwise 0. A damaged report gets a line that says so.\n\n"
    "Examples:\n"
    "  mpiguard list --since 7d /scratch/reports\n"
    "  mpiguard list --kind crash,killed --json /scratch/reports\n";

struct request {
    struct mg_arena arena;
    int64_t since, until;
    struct mg_list_texts kinds; /* empty for all */
    bool json;
    struct mg_list_entries entries;
};

struct total {
    const char *name;
    size_t count;
};

enum { BY_CAUSE, BY_PROGRAM, BY_HOST, GROUPINGS };

static const char *const grouping_names[GROUPINGS] = { "cause", "program", "host" };

struct totals {
    MG_LIST(struct total) all; /* the largest first */
};

static bool is_wanted(const struct request *request, const struct mg_list_entry *entry)
{
    if (entry->time < request->since || entry->time >= request->until)
        return false;
    MG_EACH (wanted, request->kinds.all)
        MG_EACH (kind, entry->kinds.all)
            if (strcmp(*wanted, *kind) == 0)
                return true;
    return request->kinds.all.count == 0 || entry->damage;
}

static int oldest_first(const void *left, const void *right)
{
    const struct mg_list_entry *a = left, *b = right;

    return a->time != b->time ? (a->time > b->time ? 1 : -1) : strcmp(a->folder, b->folder);
}

/* A folder that is reached twice under one name is listed once. */
static void select_entries(struct request *request)
{
    struct mg_list_entry *entries = request->entries.all.items;
    size_t kept = 0;

    if (entries)
        qsort(entries, request->entries.all.count, sizeof *entries, oldest_first);
    MG_EACH (entry, request->entries.all)
        if (is_wanted(request, entry) && !(kept && oldest_first(&entries[kept - 1], entry) == 0))
            entries[kept++] = *entry;
    request->entries.all.count = kept;
}

static const char *cause_of(const struct mg_list_entry *entry)
{
    return entry->damage ? "damaged" : entry->kinds.all.count ? entry->kinds.all.items[0] : "none";
}

static int largest_first(const void *left, const void *right)
{
    const struct total *a = left, *b = right;

    return a->count != b->count ? (a->count < b->count ? 1 : -1) : strcmp(a->name, b->name);
}

static struct totals add_up(struct request *request, int grouping)
{
    struct mg_arena *arena = &request->arena;
    struct totals totals = { 0 };

    MG_EACH (entry, request->entries.all) {
        const char *name = grouping == BY_CAUSE ? cause_of(entry) : entry->program;

        if (grouping == BY_HOST)
            MG_EACH (host, entry->hosts.all)
                *MG_PUSH(arena, totals.all) = (struct total){ *host, 1 };
        else if (name)
            *MG_PUSH(arena, totals.all) = (struct total){ name, 1 };
    }
    struct total *all = totals.all.items;
    if (!all)
        return totals;
    size_t last = 0;
    qsort(all, totals.all.count, sizeof *all, largest_first);
    for (size_t i = 1; i < totals.all.count; i++) {
        if (strcmp(all[last].name, all[i].name) == 0)
            all[last].count++;
        else
            all[++last] = all[i];
    }
    totals.all.count = last + 1;
    qsort(all, totals.all.count, sizeof *all, largest_first);
    return totals;
}

static const char *format_time(struct mg_arena *arena, time_t time, bool is_local)
{
    char *text = MG_NEW(arena, char, TIME_BYTES);
    struct tm parts;

    if (is_local && localtime_r(&time, &parts))
        strftime(text, TIME_BYTES, "%F %R", &parts);
    else if (gmtime_r(&time, &parts))
        strftime(text, TIME_BYTES, "%FT%TZ", &parts);
    return text;
}

static json_t *texts_as_json(const struct mg_list_texts *texts)
{
    json_t *array = json_array();

    MG_EACH (text, texts->all)
        json_array_append_new(array, json_string(*text));
    return array;
}

static json_t *entry_as_json(struct mg_arena *arena, const struct mg_list_entry *entry)
{
    const char *const texts[][2] = {
        { "folder", entry->folder },   { "time", format_time(arena, entry->time, false) },
        { "kind", cause_of(entry) },   { "damage", entry->damage },
        { "job", entry->job_id },      { "user", entry->user },
        { "program", entry->program }, { "summary", entry->summary },
    };
    json_t *object = entry->damage
                         ? json_object()
                         : json_pack("{sI sb so so}", "ranks", (json_int_t)entry->ranks, "resolved",
                                     entry->resolved, "kinds", texts_as_json(&entry->kinds),
                                     "culprit_hosts", texts_as_json(&entry->hosts));
    for (size_t i = 0; i < MG_LENGTH(texts); i++)
        if (texts[i][1])
            json_object_set_new(object, texts[i][0], json_string(texts[i][1]));
    return object;
}

static bool print_json(struct request *request)
{
    json_t *reports = json_array(), *totals = json_object();

    MG_EACH (entry, request->entries.all)
        json_array_append_new(reports, entry_as_json(&request->arena, entry));
    for (int grouping = 0; grouping < GROUPINGS; grouping++) {
        struct totals sums = add_up(request, grouping);
        json_t *counts = json_object();

        MG_EACH (total, sums.all)
            json_object_set_new(counts, total->name, json_integer((json_int_t)total->count));
        json_object_set_new(totals, grouping_names[grouping], counts);
    }
    json_t *root =
        json_pack("{si so so}", "format", MG_DOCUMENT_FORMAT, "reports", reports, "totals", totals);
    bool written =
        json_dumpf(root, stdout, JSON_INDENT(2) | JSON_PRESERVE_ORDER) == 0 && putchar('\n') != EOF;
    json_decref(root);
    return written;
}

static struct mg_row row_of(struct mg_arena *arena, const struct mg_list_entry *entry)
{
    const struct mg_list_texts *hosts = &entry->hosts;
    const char *slash = entry->program ? strrchr(entry->program, '/') : NULL;

    return (
        struct mg_row){ .cells = {
                            format_time(arena, entry->time, true),
                            entry->user,
                            slash ? slash + 1 : entry->program,
                            entry->damage ? NULL : mg_arena_printf(arena, "%" PRId64, entry->ranks),
                            mg_arena_printf(arena, "%s%s", cause_of(entry),
                                            entry->resolved ? " (resolved)" : ""),
                            hosts->all.count == 0
                                ? NULL
                                : mg_arena_printf(arena, "%s%s", hosts->all.items[0],
                                                  hosts->all.count > 1 ? ",..." : ""),
                            entry->folder,
                            entry->damage ? entry->damage : entry->summary,
                        } };
}

static void print_totals(struct request *request, struct mg_printer *printer, int grouping)
{
    struct totals totals = add_up(request, grouping);
    struct mg_table table = { 0 };

    if (totals.all.count == 0)
        return;
    mg_print_heading(printer, mg_arena_printf(&request->arena, "By %s%s",
                                              grouping == BY_HOST ? "the culprit's " : "",
                                              grouping_names[grouping]));
    MG_EACH (total, totals.all)
        if (table.rows.count < MOST_TOTALS_SHOWN)
            mg_print_add_row(
                printer, &table,
                (struct mg_row){ .cells = { mg_arena_printf(&request->arena, "%zu", total->count),
                                            total->name } });
    mg_print_table(printer, &table);
    if (totals.all.count > MOST_TOTALS_SHOWN)
        mg_print_line(printer, MG_STYLE_FAINT, "  and %zu more, which --json shows",
                      totals.all.count - MOST_TOTALS_SHOWN);
}

static bool print_text(struct request *request)
{
    struct mg_report blank = { .colour = mg_cli_wants_colour(stdout) };
    struct mg_printer printer = mg_print_begin(stdout, &blank);
    struct mg_table table = { 0 };

    if (request->entries.all.count == 0) {
        mg_print_line(&printer, MG_STYLE_NORMAL, "No report was found.");
        return mg_print_end(&printer);
    }
    mg_print_add_row(&printer, &table,
                     (struct mg_row){ MG_STYLE_FAINT,
                                      { "TIME", "USER", "PROGRAM", "RANKS", "CAUSE", "HOST",
                                        "FOLDER", "SUMMARY" } });
    MG_EACH (entry, request->entries.all)
        mg_print_add_row(&printer, &table, row_of(&request->arena, entry));
    mg_print_table(&printer, &table);
    for (int grouping = 0; grouping < GROUPINGS; grouping++)
        print_totals(request, &printer, grouping);
    return mg_print_end(&printer);
}

static bool parse_time(const char *typed, int64_t *moment)
{
    static const char *const formats[] = { "%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S",
                                           "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S" };
    uint64_t age_ms;

    for (size_t i = 0; i < MG_LENGTH(formats); i++) {
        struct tm parts = { .tm_isdst = -1 };
        const char *rest = strptime(typed, formats[i], &parts);

        if (rest && (!*rest || strcmp(rest, "Z") == 0)) {
            *moment = *rest ? timegm(&parts) : mktime(&parts);
            return true;
        }
    }
    if (!mg_quantity_parse_duration(mg_text_trim(mg_text_of(typed)), &age_ms))
        return false;
    *moment = time(NULL) - (int64_t)(age_ms / 1000);
    return true;
}

static bool add_kinds(struct request *request, const char *list)
{
    char *rest = mg_arena_text(&request->arena, list);

    for (const char *word; (word = strsep(&rest, ", "));) {
        struct mg_spelling spelling = { .typed = mg_text_of(word) };

        if (!*word)
            continue;
        for (size_t kind = 0; kind < MG_FINDING_KINDS; kind++)
            mg_spelling_offer(&spelling, mg_kinds[kind].name);
        if (!mg_text_is(spelling.typed, spelling.nearest)) {
            mg_cli_refuse("list", "'%s' is no kind of finding (the nearest is '%s')", word,
                          spelling.nearest);
            return false;
        }
        *MG_PUSH(&request->arena, request->kinds.all) = spelling.nearest;
    }
    return true;
}

/* Returns an exit status, or -1 to go on. */
static int read_flags(struct request *request, int argc, char **argv)
{
    static const struct option flags[] = {
        { "since", required_argument, NULL, 's' }, { "until", required_argument, NULL, 'u' },
        { "kind", required_argument, NULL, 'k' },  { "json", no_argument, NULL, 'j' },
        { "help", no_argument, NULL, 'h' },        { 0 },
    };
    for (int flag; (flag = mg_cli_next_flag(argc, argv, "s:u:k:jh", flags)) != -1;) {
        if (flag == '?' || (flag == 'k' && !add_kinds(request, optarg)))
            return MG_EXIT_UNUSABLE;
        if (flag == 'h')
            return fputs(help, stdout) < 0 ? MG_EXIT_UNUSABLE : MG_EXIT_OK;
        if ((flag == 's' || flag == 'u') &&
            !parse_time(optarg, flag == 's' ? &request->since : &request->until))
            return mg_cli_refuse(
                "list",
                "--%s takes an age such as 36h or 7d, or a date such as 2031-05-17, not '%s'",
                flag == 's' ? "since" : "until", optarg);
        request->json |= flag == 'j';
    }
    return -1;
}

static int list(struct request *request, char **operands)
{
    struct mg_options *options = MG_NEW(&request->arena, struct mg_options, 1);
    int status = MG_EXIT_OK;

    if (!mg_cli_read_options(options))
        return MG_EXIT_UNUSABLE;
    char *by_default[] = { *options->dir ? options->dir : ".", NULL };
    for (char **path = *operands ? operands : by_default; *path; path++) {
        int error = mg_list_find(&request->arena, *path, &request->entries);

        if (error) {
            mg_message("cannot read the directory %s: %s", *path, strerror(error));
            status = MG_EXIT_UNUSABLE;
        }
    }
    select_entries(request);
    if (!(request->json ? print_json(request) : print_text(request)) && !status) {
        mg_message("cannot write to standard output");
        status = MG_EXIT_UNUSABLE;
    }
    return status;
}

int mg_cli_list(int argc, char **argv)
{
    struct request request = { .since = INT64_MIN, .until = INT64_MAX };
    int status = read_flags(&request, argc, argv);

    if (status < 0)
        status = list(&request, argv + optind);
    mg_arena_free(&request.arena);
    return status;
}
