/* Analyses hung and slow jobs of 1,048,576 ranks on 8,192 hosts, and of a tenth of that.

       scale [missing|ring|halo|waitall|straggler]...      by default all

   Each run is a process of its own. It loads one snapshot file for each host, finds and describes
   the trouble, and renders the verdict and both reports. The files are made in memory, which is not
   timed. Exits 1 if a verdict is wrong or a limit is passed.

   The tenth's time is the mean of ten jobs that all stay in memory. A single one would live on the
   few pages that were freed last, and in a virtual machine those are much cheaper than the rest. */
#include "scale_shapes.h"

#include "report/report.h"
#include "snapshot/file/file.h"
#include "verdict/verdict.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MOST_S = 10, MOST_MIB = 2048, MOST_RATIO = 12, MOST_VERDICT_LINES = 24 };
enum { MOST_FILE_BYTES = 1 << 20 };

static const char *const shape_names[SHAPES] = { "missing", "ring", "halo", "waitall",
                                                 "straggler" };
static const struct grid full = { 128, 64 }, tenth = { 39, 21 };

struct result {
    double load_s, analyse_s, peak_mib;
    bool diagnosed;
    char verdict[4096];
};

/* Processor time, so that a busy machine does not count. Nothing here waits. */
static double now_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static _Noreturn void give_up(const char *why)
{
    fprintf(stderr, "scale: %s\n", why);
    exit(2);
}

static void publish_host(FILE *out, enum shape shape, struct grid grid, int32_t host)
{
    struct mg_job published = { 0 };
    char *contents = NULL;
    size_t bytes = 0;
    FILE *file = open_memstream(&contents, &bytes);

    shape_fill_host(&published, shape, grid, host);
    if (!file || !mg_snapshot_write(file, &published) || fclose(file) != 0 ||
        fwrite(&bytes, sizeof bytes, 1, out) != 1 || fwrite(contents, bytes, 1, out) != 1)
        give_up("cannot write a snapshot");
    mg_arena_free(&published.arena);
    free(contents);
}

/* In a process of its own, or the loader would get pages that the untimed part has paid for.
   Returns a stream of each job's files, each after its length. */
static FILE *start_publisher(enum shape shape, struct grid grid, int jobs)
{
    int ends[2];
    pid_t child = pipe(ends) == 0 ? fork() : -1;
    FILE *stream = child < 0 ? NULL : fdopen(ends[child == 0], child == 0 ? "w" : "r");

    if (!stream)
        give_up("cannot start the publisher");
    close(ends[child != 0]);
    if (child != 0)
        return stream;
    for (int i = 0; i < jobs; i++)
        for (int32_t host = 0; host < grid.rows * grid.planes; host++)
            publish_host(stream, shape, grid, host);
    _exit(fclose(stream) != 0);
}

static double load_host(struct mg_job *job, FILE *files)
{
    static char contents[MOST_FILE_BYTES];
    size_t bytes;

    if (fread(&bytes, sizeof bytes, 1, files) != 1 || bytes > sizeof contents ||
        fread(contents, bytes, 1, files) != 1)
        give_up("cannot read a snapshot");
    double start_s = now_s();
    const char *refusal = mg_snapshot_merge(job, contents, bytes);
    if (refusal)
        give_up(refusal);
    return now_s() - start_s;
}

static void render(const struct mg_report *report, struct result *result)
{
    FILE *nowhere = fopen("/dev/null", "w");
    FILE *verdict = fmemopen(result->verdict, sizeof result->verdict - 1, "w");

    if (!nowhere || !verdict || !mg_report_write_text(nowhere, report) ||
        !mg_report_write_json(nowhere, report) ||
        !mg_report_write_verdict(verdict, report, report->findings.all.items))
        give_up("cannot render the report");
    fclose(verdict);
    fclose(nowhere);
}

static void run(enum shape shape, struct grid grid, FILE *files, struct result *result)
{
    struct mg_job job = { 0 };
    struct mg_findings findings = { 0 };

    for (int32_t host = 0; host < grid.rows * grid.planes; host++)
        result->load_s += load_host(&job, files);
    double start_s = now_s();
    mg_snapshot_finish(&job);
    result->load_s += now_s() - start_s;

    start_s = now_s();
    mg_verdict_find(&job, &findings);
    mg_verdict_describe(&job, &findings);
    if (!findings.all.count)
        give_up("nothing was found");
    struct mg_report report = { .job = job, .findings = findings };
    mg_report_add_profile(&report);
    render(&report, result);
    result->analyse_s = now_s() - start_s;
    result->diagnosed = shape_is_diagnosed(shape, grid, findings.all.items);
}

static void run_jobs(enum shape shape, struct grid grid, int jobs, struct result *mean)
{
    FILE *files = start_publisher(shape, grid, jobs);

    for (int i = 0; i < jobs; i++) {
        struct result one = { 0 };
        run(shape, grid, files, &one);
        if (i == 0) {
            struct rusage usage;
            getrusage(RUSAGE_SELF, &usage);
            *mean = one;
            mean->peak_mib = (double)usage.ru_maxrss / 1024;
            mean->load_s = mean->analyse_s = 0;
        }
        mean->load_s += one.load_s / jobs;
        mean->analyse_s += one.analyse_s / jobs;
    }
    fclose(files);
    wait(NULL);
}

static struct result measure(enum shape shape, struct grid grid, int jobs)
{
    struct result *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status;

    fflush(stdout);
    pid_t child = shared == MAP_FAILED ? -1 : fork();
    if (child == 0) {
        run_jobs(shape, grid, jobs, shared);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        give_up("a run failed");
    struct result result = *shared;
    munmap(shared, sizeof *shared);
    printf("%-8s %8d ranks %5d hosts: load %5.2f s + analyse and render %5.2f s = %5.2f s, %5.0f "
           "MiB\n",
           shape_names[shape], grid_ranks(grid), grid.rows * grid.planes, result.load_s,
           result.analyse_s, result.load_s + result.analyse_s, result.peak_mib);
    return result;
}

static bool require(bool holds, const char *otherwise)
{
    if (!holds)
        printf("FAILED: %s\n", otherwise);
    return holds;
}

static bool benchmark(enum shape shape)
{
    struct result small = measure(shape, tenth, 10), large = measure(shape, full, 1);
    double large_s = large.load_s + large.analyse_s;
    double time_ratio = large_s / (small.load_s + small.analyse_s);
    double memory_ratio = large.peak_mib / small.peak_mib;
    int lines = 0;

    for (const char *at = large.verdict; *at; at++)
        lines += *at == '\n';
    printf("%-8s ten times the size takes %.1f times the time and %.1f times the memory\n\n%s\n",
           shape_names[shape], time_ratio, memory_ratio, large.verdict);
    bool passed = require(small.diagnosed && large.diagnosed, "the verdict is wrong");
    passed &= require(lines <= MOST_VERDICT_LINES, "the verdict does not fit one screen");
    passed &= require(large_s < MOST_S && large.peak_mib < MOST_MIB, "over 10 s or 2 GiB");
    passed &= require(time_ratio <= MOST_RATIO && memory_ratio <= MOST_RATIO, "over 12 times");
    return passed;
}

int main(int argc, char **argv)
{
    bool chosen[SHAPES] = { false }, passed = true;

    for (int i = 1; i < argc; i++) {
        enum shape shape = 0;
        while (shape < SHAPES && strcmp(argv[i], shape_names[shape]) != 0)
            shape++;
        if (shape == SHAPES)
            give_up("the shapes are missing, ring, halo, waitall and straggler");
        chosen[shape] = true;
    }
    for (enum shape shape = 0; shape < SHAPES; shape++)
        if (chosen[shape] || argc == 1)
            passed &= benchmark(shape);
    return !passed;
}
