/* Puts a job that a reader has accepted through all that comes after it. */
#include "exercise.h"

#include "base/text.h"
#include "report/report.h"
#include "snapshot/file/file.h"
#include "verdict/verdict.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* Analyses rightly take time by the size of the job, which would only slow the search down. */
enum { MOST_ANALYSED_RANKS = 4096 };

struct capture {
    FILE *stream;
    char *text;
    size_t bytes;
};

void mg_fuzz_require(bool holds, const char *complaint)
{
    if (!holds) {
        fprintf(stderr, "%s\n", complaint);
        abort();
    }
}

static FILE *begin(struct capture *capture)
{
    capture->stream = open_memstream(&capture->text, &capture->bytes);
    mg_fuzz_require(capture->stream, "no memory for a stream");
    return capture->stream;
}

static void end(struct capture *capture, bool written)
{
    mg_fuzz_require(fclose(capture->stream) == 0 && written, "a writer failed");
}

static void require_plain_text(struct capture *capture, bool written, bool is_json)
{
    end(capture, written);
    for (size_t at = 0, step; at < capture->bytes; at += step) {
        char byte = capture->text[at];
        step = byte == '\n' || (byte >= ' ' && byte <= '~')
                   ? 1
                   : mg_text_printable_bytes(capture->text + at);
        mg_fuzz_require(step > 0, "the output holds a control character or invalid UTF-8");
    }
    if (is_json) {
        json_t *parsed = json_loadb(capture->text, capture->bytes, JSON_REJECT_DUPLICATES, NULL);
        mg_fuzz_require(parsed, "the JSON does not parse");
        json_decref(parsed);
    }
    free(capture->text);
}

static void require_reloadable(const struct mg_job *job)
{
    struct mg_job again = { 0 };
    struct capture out;

    end(&out, mg_snapshot_write(begin(&out), job));
    const char *refusal = mg_snapshot_merge(&again, out.text, out.bytes);
    mg_fuzz_require(!refusal, refusal);
    mg_fuzz_require(again.ranks.count == job->ranks.count, "ranks were lost in a snapshot");
    free(out.text);
    mg_arena_free(&again.arena);
}

/* What printf makes of a null pointer is no fault if the input gave it as a name. */
static bool lacks_a_word(const char *summary, const struct mg_job *job)
{
    static const char null_text[] = "(null)";
    struct capture out;

    if (!strstr(summary, null_text))
        return false;
    end(&out, mg_snapshot_write(begin(&out), job));
    bool is_given = memmem(out.text, out.bytes, null_text, strlen(null_text));
    free(out.text);
    return !is_given;
}

static void require_in_job(const struct mg_rankset *ranks, const struct mg_job *job)
{
    MG_EACH (span, ranks->spans)
        mg_fuzz_require(span->first >= 0 && span->last < job->world_size,
                        "a finding names a rank outside the job");
}

static void require_within_groups(const struct mg_findings *findings)
{
    MG_EACH (edge, findings->edges)
        mg_fuzz_require(
            edge->waiters.spans.count && edge->awaited.spans.count &&
                mg_rankset_covers(&findings->groups.items[edge->from].site.ranks, &edge->waiters) &&
                mg_rankset_covers(&findings->groups.items[edge->to].site.ranks, &edge->awaited),
            "a wait's ends are not in its groups");
    MG_EACH (history, findings->histories)
        mg_fuzz_require(history->ranks.spans.count &&
                            !mg_rankset_overlaps(&history->ranks, &history->others),
                        "it is unclear whose a history is");
}

void mg_fuzz_exercise(const struct mg_job *job)
{
    struct mg_findings findings = { 0 };
    struct capture out;

    require_reloadable(job);
    if (job->world_size > MOST_ANALYSED_RANKS)
        return;
    mg_verdict_find(job, &findings);
    mg_verdict_describe(job, &findings);
    require_within_groups(&findings);
    const struct mg_profile profile = mg_profile_of(&findings.arena, job);
    const struct mg_report report = { .job = *job, .findings = findings, .profile = profile };
    MG_EACH (finding, findings.all) {
        mg_fuzz_require(!lacks_a_word(finding->summary, job), "a summary lacks a word");
        require_in_job(&finding->culprits, job);
        require_in_job(&finding->victims, job);
        require_plain_text(&out, mg_report_write_verdict(begin(&out), &report, finding), false);
    }
    require_plain_text(&out, mg_report_write_text(begin(&out), &report), false);
    require_plain_text(&out, mg_report_write_status(begin(&out), &report), false);
    require_plain_text(&out, mg_report_write_html(begin(&out), &report), false);
    require_plain_text(&out, mg_report_write_json(begin(&out), &report), true);
    mg_arena_free(&findings.arena);
}
