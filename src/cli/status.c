/* `mpiguard status`: lists the user's jobs, and shows where the ranks of one are. Offline. */
#include "archive/jobs.h"
#include "base/clock.h"
#include "base/message.h"
#include "base/quantity.h"
#include "base/units.h"
#include "cli/cli.h"
#include "cli/other_users.h"
#include "cli/report_paths.h"
#include "report/document.h"
#include "report/plain.h"
#include "report/printer.h"

#include <inttypes.h>
#include <libgen.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_INTERVAL_MS = 2000, LEAST_INTERVAL_MS = 100 };

static const char help[] =
    "Usage: mpiguard status [OPTION...] [JOB]\n\n"
    "Lists your guarded jobs, or shows where each rank of one is now, without\n"
    "disturbing it. JOB is a job's id or its report folder; if only one job is\n"
    "running, it may be left out. Jobs on other hosts are reached through the\n"
    "directory that they report to.\n\n"
    "Options:\n"
    "  -s, --stacks         add the stacks of all threads\n"
    "  -j, --json           print JSON; with --watch, one line for each refresh\n"
    "  -w, --watch          refresh until the job ends\n"
    "  -n, --interval TIME  watch, with this time between refreshes (default 2s)\n"
    "  -a, --all            ask other hosts for jobs even if this one has some\n"
    "  -d, --dir DIR        where jobs report (default MPIGUARD_DIR, or else here)\n"
    "  -h, --help           print this help\n\n"
    "The exit status is 2 if the job cannot be found or does not answer, and\n"
    "otherwise 0.\n\n"
    "Examples:\n"
    "  mpiguard status\n"
    "  mpiguard status --watch --dir /scratch/run7 81723\n";

struct request {
    struct mg_arena arena;
    const char *job_id; /* or null */
    const char *directory;
    bool directory_was_named;
    bool stacks, json, watch, all;
    uint64_t interval_ms;
    struct mg_job_entries jobs;
};

/* "81723" also names "81723.0", a step of that Slurm job. */
static bool is_named(const struct mg_job_entry *entry, const char *job_id)
{
    size_t length = strlen(job_id);
    return strncmp(entry->id, job_id, length) == 0 &&
           (entry->id[length] == '\0' || entry->id[length] == '.' || entry->id[length] == '-');
}

static bool is_meant(struct request *request, const struct mg_job_entry *entry)
{
    if (request->job_id)
        return is_named(entry, request->job_id);
    return !request->directory_was_named ||
           mg_report_paths_is_in(&request->arena, entry->folder, request->directory);
}

/* Counts the running jobs that the request could mean, and gives one of them. */
static size_t find_candidates(struct request *request, const struct mg_job_entry **found)
{
    size_t count = 0;
    MG_EACH (entry, request->jobs.all) {
        if (entry->abandoned || !is_meant(request, entry))
            continue;
        *found = entry;
        if (request->job_id && strcmp(entry->id, request->job_id) == 0)
            return 1;
        count++;
    }
    return count;
}

/* Asking other hosts takes seconds, so it is left until this one has nothing to show. */
static size_t list_jobs(struct request *request, const struct mg_job_entry **found)
{
    if (!request->all) {
        request->jobs = (struct mg_job_entries){ 0 };
        mg_other_users_list_jobs(&request->arena, NULL, &request->jobs);
        size_t count = find_candidates(request, found);
        if (count > 0)
            return count;
    }
    request->jobs = (struct mg_job_entries){ 0 };
    mg_other_users_list_jobs(&request->arena, request->directory, &request->jobs);
    return find_candidates(request, found);
}

static json_t *jobs_as_json(struct request *request)
{
    struct mg_arena *arena = &request->arena;
    json_t *jobs = json_array();
    MG_EACH (entry, request->jobs.all) {
        json_array_append_new(jobs,
                              json_pack("{s:s, s:s, s:s, s:i, s:I, s:I, s:b}", "id",
                                        mg_plain_text(arena, entry->id), "program",
                                        mg_plain_text(arena, entry->program), "folder",
                                        mg_plain_text(arena, entry->folder), "ranks",
                                        entry->world_size > 0 ? entry->world_size : 0, "hosts",
                                        (json_int_t)entry->hosts, "age_ms",
                                        (json_int_t)entry->age_ms, "running", !entry->abandoned));
    }
    return jobs;
}

/* Takes over `root`. */
static bool print_json(struct request *request, json_t *root)
{
    bool written = json_object_set_new(root, "jobs", jobs_as_json(request)) == 0 &&
                   json_dumpf(root, stdout, request->watch ? JSON_COMPACT : JSON_INDENT(2)) == 0;
    json_decref(root);
    return written && putchar('\n') != EOF && fflush(stdout) == 0;
}

static void begin_screen(const struct request *request)
{
    if (request->watch && isatty(STDOUT_FILENO))
        fputs("\033[H\033[2J", stdout);
    else if (request->watch)
        putchar('\n');
}

static void print_job_table(struct request *request, struct mg_printer *printer)
{
    struct mg_arena *arena = &printer->arena;
    struct mg_table table = { 0 };
    struct mg_row titles = { MG_STYLE_FAINT, { "JOB", "RANKS", "HOSTS", "AGE", "PROGRAM" } };
    mg_print_add_row(printer, &table, titles);
    MG_EACH (entry, request->jobs.all) {
        struct mg_row row = {
            .cells = { entry->id,
                       entry->world_size > 0 ? mg_arena_printf(arena, "%d", entry->world_size)
                                             : "?",
                       mg_arena_printf(arena, "%" PRIu32, entry->hosts),
                       mg_units_duration(arena, entry->age_ms), entry->program,
                       entry->abandoned ? "(its monitor is gone: try 'mpiguard report')" : NULL }
        };
        mg_print_add_row(printer, &table, row);
    }
    mg_print_table(printer, &table);
}

static bool print_list(struct request *request, size_t running)
{
    if (request->json)
        return print_json(request, json_pack("{s:i}", "format", MG_DOCUMENT_FORMAT));

    begin_screen(request);
    struct mg_report blank = { .colour = mg_cli_wants_colour(stdout) };
    struct mg_printer printer = mg_print_begin(stdout, &blank);
    if (request->jobs.all.count > 0)
        print_job_table(request, &printer);
    if (running > 0 || (request->directory_was_named && request->jobs.all.count > 0))
        mg_print_line(&printer, MG_STYLE_NORMAL, "'mpiguard status JOB' shows one of them.");
    else
        mg_print_line(&printer, MG_STYLE_NORMAL,
                      "No guarded job of yours is running on this host or reporting to %s.",
                      strcmp(request->directory, ".") ? request->directory : "this directory");
    return mg_print_end(&printer);
}

static bool print_job(struct request *request, struct mg_report *report)
{
    report->colour = mg_cli_wants_colour(stdout);
    mg_report_add_profile(report);
    if (request->json)
        return print_json(request, mg_document_build(report));
    begin_screen(request);
    return mg_report_write_status(stdout, report);
}

static int show_job(struct request *request, const struct mg_job_entry *entry)
{
    for (bool shown = false;; shown = true) {
        struct mg_report report = { 0 };
        const char *why_not = mg_jobs_collect(&report, entry, request->stacks);
        if (why_not)
            mg_message("job %s %s", entry->id, why_not);
        bool printed = !why_not && print_job(request, &report);
        mg_report_free(&report);
        if (!printed)
            return why_not && !shown ? MG_EXIT_UNUSABLE : MG_EXIT_OK;
        if (!request->watch)
            return MG_EXIT_OK;
        poll(NULL, 0, (int)mg_clamp(request->interval_ms, 0, INT32_MAX));
    }
}

static int refuse_job(struct request *request)
{
    mg_message("no job %s of yours is running on this host or reporting to %s", request->job_id,
               strcmp(request->directory, ".") ? request->directory : "this directory");
    const char *folder = mg_arena_printf(&request->arena, "%s/" MG_FOLDER_PREFIX "%s",
                                         request->directory, request->job_id);
    if (access(folder, F_OK) == 0)
        mg_message("it has left a report: see 'mpiguard report %s'", folder);
    else
        mg_message(
            "'mpiguard status' lists the jobs; --dir names the directory that they report to");
    return MG_EXIT_UNUSABLE;
}

static int serve(struct request *request)
{
    for (;;) {
        const struct mg_job_entry *entry = NULL;
        size_t running = list_jobs(request, &entry);
        if (running == 1)
            return mg_other_users_become(entry->user) ? show_job(request, entry) : MG_EXIT_UNUSABLE;
        if (running == 0 && request->job_id)
            return refuse_job(request);
        if (!print_list(request, running) || !request->watch)
            return MG_EXIT_OK;
        poll(NULL, 0, (int)mg_clamp(request->interval_ms, 0, INT32_MAX));
    }
}

/* A report folder names both the job and the directory. Any other folder is the directory. */
static void read_job_operand(struct request *request, const char *operand)
{
    const char *name = basename(mg_arena_printf(&request->arena, "%s", operand));
    if (strncmp(name, MG_FOLDER_PREFIX, strlen(MG_FOLDER_PREFIX)) == 0) {
        request->job_id = name + strlen(MG_FOLDER_PREFIX);
        if (strchr(operand, '/'))
            request->directory = dirname(mg_arena_printf(&request->arena, "%s", operand));
    } else if ((strchr(operand, '/') || strcmp(operand, ".") == 0) && access(operand, F_OK) == 0) {
        request->directory = operand;
    } else {
        request->job_id = operand;
    }
}

/* Returns an exit status, or -1 to go on. */
static int read_flags(struct request *request, int argc, char **argv)
{
    static const struct option flags[] = {
        { "stacks", no_argument, NULL, 's' }, { "json", no_argument, NULL, 'j' },
        { "watch", no_argument, NULL, 'w' },  { "interval", required_argument, NULL, 'n' },
        { "all", no_argument, NULL, 'a' },    { "dir", required_argument, NULL, 'd' },
        { "help", no_argument, NULL, 'h' },   { 0 },
    };
    for (int flag; (flag = mg_cli_next_flag(argc, argv, "sjwn:ad:h", flags)) != -1;) {
        if (flag == '?')
            return MG_EXIT_UNUSABLE;
        if (flag == 'h')
            return fputs(help, stdout) < 0 ? MG_EXIT_UNUSABLE : MG_EXIT_OK;
        if (flag == 'n' &&
            (!mg_quantity_parse_duration(mg_text_of(optarg), &request->interval_ms) ||
             request->interval_ms < LEAST_INTERVAL_MS))
            return mg_cli_refuse("status", "--interval takes 0.1s or more, not '%s'", optarg);
        request->stacks |= flag == 's';
        request->json |= flag == 'j';
        request->watch |= flag == 'w' || flag == 'n';
        request->all |= flag == 'a';
        request->directory = flag == 'd' ? optarg : request->directory;
    }
    if (argc - optind > 1)
        return mg_cli_refuse("status", "status shows one job at a time, not %d", argc - optind);
    if (optind < argc)
        read_job_operand(request, argv[optind]);
    return -1;
}

static int serve_from_directory(struct request *request)
{
    struct mg_options *options = MG_NEW(&request->arena, struct mg_options, 1);
    if (!mg_cli_read_options(options))
        return MG_EXIT_UNUSABLE;

    /* A job makes MPIGUARD_DIR when it needs it, but one that was typed should be there. */
    if (request->directory && !mg_cli_is_directory(request->directory))
        return mg_cli_refuse("status", "%s is not a directory", request->directory);
    request->directory_was_named = request->directory != NULL;
    if (!request->directory_was_named)
        request->directory = *options->dir ? options->dir : ".";
    return serve(request);
}

int mg_cli_status(int argc, char **argv)
{
    struct request request = { .interval_ms = DEFAULT_INTERVAL_MS };
    int status = read_flags(&request, argc, argv);
    if (status < 0)
        status = serve_from_directory(&request);
    mg_arena_free(&request.arena);
    return status;
}
