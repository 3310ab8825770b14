/* `mpiguard report`: analyses what a job left, and prints it. Offline. */
#include "archive/compose.h"
#include "base/clock.h"
#include "base/message.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/other_users.h"
#include "cli/progress.h"
#include "cli/report_paths.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char help[] =
    "Usage: mpiguard report [OPTION...] [PATH...]\n\n"
    "Analyses what a job left, and prints the report. PATH is a report folder, a\n"
    "job's id, or a directory of reports, of which the newest is shown. The default\n"
    "is MPIGUARD_DIR, or this directory. Folders that were copied from several hosts\n"
    "of one job are merged. A job that was killed together with its monitor is\n"
    "recovered from the records left on this host.\n\n"
    "Options:\n"
    "  -f, --format text|json|html  the default is as FILE ends, or else text\n"
    "  -o, --output FILE            write to FILE instead of standard output\n"
    "  -g, --debug-dir DIR          look in DIR too for debug files, by build id\n"
    "  --save                       replace the folder's report.txt and report.json\n"
    "  -h, --help                   print this help\n\n"
    "The exit status is 1 if an unresolved error was found, 2 on unusable input,\n"
    "and otherwise 0.\n\n"
    "Examples:\n"
    "  mpiguard report\n"
    "  mpiguard report --output hang.html mpiguard-81723\n"
    "  mpiguard report --debug-dir build mpiguard-81723\n";

struct format {
    const char *name, *extension;
    bool (*write)(FILE *out, const struct mg_report *report);
};

static const struct format formats[] = {
    { "text", ".txt", mg_report_write_text },
    { "json", ".json", mg_report_write_json },
    { "html", ".html", mg_report_write_html },
};

struct request {
    struct mg_arena arena;
    const struct format *format;
    const char *output, *debug_dir; /* or null */
    bool save;
    struct mg_report_paths paths;
};

static void show_progress(size_t files_done, size_t files, void *context)
{
    mg_progress_show(context, files_done, files, mg_clock_ms());
}

static void show_refusal(const char *path, const char *why, void *context)
{
    mg_progress_clear(context);
    mg_message("%s %s", path, why);
}

static bool write_file(const struct request *request, const struct mg_report *report,
                       const char *path)
{
    FILE *out = fopen(path, "we");
    bool written = out && request->format->write(out, report);
    int error = errno;
    if (out && fclose(out) != 0 && written) {
        written = false;
        error = errno;
    }
    if (!written)
        mg_message("cannot write %s: %s", path, strerror(error));
    return written;
}

static struct timespec left_at(struct request *request)
{
    const char *path = request->paths.all.items[0];
    struct stat status = { 0 };
    if (stat(mg_arena_printf(&request->arena, "%s/" MG_FINDING_LOG_FILE, path), &status) != 0)
        stat(path, &status);
    return status.st_mtim;
}

static bool write_report(struct request *request, struct mg_report *report)
{
    report->left_at = left_at(request);
    if (request->output && strcmp(request->output, "-") != 0)
        return write_file(request, report, request->output);

    /* HTML is of no use on a terminal, so it goes to a file in the folder. */
    const char *folder = request->paths.all.items[0];
    if (request->format->write == mg_report_write_html && !request->output &&
        isatty(STDOUT_FILENO) && mg_cli_is_directory(folder)) {
        const char *page = mg_arena_printf(&request->arena, "%s/report.html", folder);
        umask(S_IRWXG | S_IRWXO); /* as private as the rest of the folder */
        bool written = write_file(request, report, page);
        if (written)
            mg_message("wrote %s", page);
        return written;
    }

    struct mg_report shown = *report; /* a saved report has no colour */
    shown.colour = mg_cli_wants_colour(stdout);
    bool written = request->format->write(stdout, &shown);
    if (!written)
        mg_message("cannot write to standard output: %s", strerror(errno));
    return written;
}

static bool save(const struct request *request, struct mg_report *report)
{
    const char *folder = request->paths.all.items[0];
    struct mg_store store = mg_store_offline(folder);
    int error = mg_cli_is_directory(folder) ? mg_compose_write(report, &store) : ENOTDIR;
    if (error != 0)
        mg_message("cannot save the report in %s: %s", folder, strerror(error));
    return error == 0;
}

static int analyse(struct request *request)
{
    struct mg_progress progress = { .out = stderr,
                                    .on_terminal = isatty(STDERR_FILENO),
                                    .shown_at_ms = mg_clock_ms() };
    struct mg_archive_source source = { .paths = request->paths.all.items,
                                        .path_count = request->paths.all.count,
                                        .debug_dir = request->debug_dir,
                                        .progress = show_progress,
                                        .refused = show_refusal,
                                        .context = &progress };
    struct mg_report report = { 0 };
    bool loaded = mg_archive_load(&report, &source);
    if (loaded)
        mg_report_add_profile(&report);
    mg_progress_clear(&progress);

    int status = mg_findings_have_unresolved_error(&report.findings) ? MG_EXIT_FOUND : MG_EXIT_OK;
    if (!loaded || !write_report(request, &report) || (request->save && !save(request, &report)))
        status = MG_EXIT_UNUSABLE;
    mg_report_free(&report);
    return status;
}

/* By its name or its extension; null if there is none. */
static const struct format *find_format(const char *word, bool is_extension)
{
    for (size_t i = 0; word && i < MG_LENGTH(formats); i++)
        if (mg_text_is(mg_text_of(word), is_extension ? formats[i].extension : formats[i].name))
            return &formats[i];
    return NULL;
}

/* Returns an exit status, or -1 to go on. */
static int read_flags(struct request *request, int argc, char **argv)
{
    static const struct option flags[] = {
        { "format", required_argument, NULL, 'f' },
        { "output", required_argument, NULL, 'o' },
        { "debug-dir", required_argument, NULL, 'g' },
        { "save", no_argument, NULL, 'S' },
        { "help", no_argument, NULL, 'h' },
        { 0 },
    };
    for (int flag; (flag = mg_cli_next_flag(argc, argv, "f:o:g:h", flags)) != -1;) {
        if (flag == '?')
            return MG_EXIT_UNUSABLE;
        if (flag == 'h')
            return fputs(help, stdout) < 0 ? MG_EXIT_UNUSABLE : MG_EXIT_OK;
        if (flag == 'f' && !(request->format = find_format(optarg, false)))
            return mg_cli_refuse("report", "--format takes text, json or html, not '%s'", optarg);
        if (flag == 'g' && !mg_cli_is_directory(optarg))
            return mg_cli_refuse("report", "--debug-dir takes a directory, which %s is not",
                                 optarg);
        request->debug_dir = flag == 'g' ? optarg : request->debug_dir;
        request->output = flag == 'o' ? optarg : request->output;
        request->save |= flag == 'S';
    }
    if (!request->format && request->output)
        request->format = find_format(strrchr(request->output, '.'), true);
    if (!request->format)
        request->format = &formats[0];
    return -1;
}

/* Root opens its output first, since the owner may not be allowed to. */
static bool become(struct request *request, uid_t owner)
{
    if (geteuid() != 0 || owner == 0)
        return true;
    if (request->output && strcmp(request->output, "-") != 0) {
        if (!freopen(request->output, "we", stdout)) {
            mg_message("cannot write %s: %s", request->output, strerror(errno));
            return false;
        }
        request->output = "-";
    }
    return mg_other_users_become(owner);
}

/* The owner may be unable to reach a copy that root has made, but can start from inside it. */
static bool become_owner_of_paths(struct request *request)
{
    const char **path = request->paths.all.items;
    uid_t owner = mg_other_users_owner_of(&request->arena, *path);
    bool is_foreign = geteuid() == 0 && owner != 0;
    int folder_fd = is_foreign ? open(*path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    bool became = become(request, owner);

    if (folder_fd >= 0 && access(*path, F_OK) != 0 && fchdir(folder_fd) == 0)
        *path = ".";
    if (folder_fd >= 0)
        close(folder_fd);
    return became;
}

static bool read_paths(struct request *request, char **operands)
{
    struct mg_options *options = MG_NEW(&request->arena, struct mg_options, 1);
    if (!mg_cli_read_options(options))
        return false;
    const char *directory = *options->dir ? options->dir : ".";
    if (!*operands)
        return mg_report_paths_add(&request->arena, &request->paths, NULL, directory);

    /* A job that was killed with its monitor has no folder yet. */
    if (access(*operands, F_OK) != 0 &&
        !become(request, mg_other_users_owner_of(&request->arena, *operands)))
        return false;

    /* One bad path does not spoil the others' data. */
    for (; *operands; operands++)
        mg_report_paths_add(&request->arena, &request->paths, *operands, directory);
    return request->paths.all.count > 0;
}

int mg_cli_report(int argc, char **argv)
{
    struct request request = { 0 };
    int status = read_flags(&request, argc, argv);
    if (status < 0)
        status = read_paths(&request, argv + optind) && become_owner_of_paths(&request)
                     ? analyse(&request)
                     : MG_EXIT_UNUSABLE;
    mg_arena_free(&request.arena);
    return status;
}
