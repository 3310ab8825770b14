/* Answers `mpiguard status`. Monitor only. */
#include "monitor/answers.h"

#include "archive/question.h"
#include "archive/round.h"

#include <string.h>

static bool is_new_question(struct mg_monitor *monitor, const char *name)
{
    uint64_t hash = mg_hash_bytes(1, name, strlen(name));
    for (size_t i = 0; i < MG_REMEMBERED_QUESTIONS; i++)
        if (monitor->questions[i] == hash)
            return false;
    monitor->questions[monitor->question_count++ % MG_REMEMBERED_QUESTIONS] = hash;
    return true;
}

static void answer_with_snapshot(struct mg_monitor *monitor, struct mg_store *questions,
                                 const char *name, bool stacks)
{
    /* Without stacks the command finds the symbols, and so keeps that work off the job's hosts. */
    struct mg_inspector *inspector = stacks ? mg_inspect_open(NULL) : NULL;
    struct mg_job job = { 0 };
    mg_watch_capture(&monitor->watch, &job, MG_DETAIL_PACE, inspector);
    if (inspector) {
        mg_inspect_symbols(inspector, &job);
        mg_inspect_close(inspector);
    }
    mg_round_write(questions, name, monitor->author, &job, 0);
    mg_arena_free(&job.arena);
}

void mg_answers_poll(struct mg_monitor *monitor, struct mg_store *questions)
{
    struct mg_arena scratch = { 0 };
    struct mg_names names;
    struct mg_job_info *job_info = monitor->watch.job_info;
    mg_store_list(questions, "", &scratch, &names);
    const char *look = mg_arena_printf(&scratch, "." MG_QUESTION_LOOK ".%s", job_info->job_id);
    const char *stacks = mg_arena_printf(&scratch, "." MG_QUESTION_STACKS ".%s", job_info->job_id);
    MG_EACH (name, names.all) {
        const char *topic = strchrnul(*name, '.');
        if (!strcmp(topic, "." MG_QUESTION_LIST) && is_new_question(monitor, *name))
            mg_store_write(questions, mg_arena_printf(&scratch, "%s/%s", *name, monitor->author),
                           (struct mg_bytes){ (char *)job_info, sizeof *job_info }, 0);
        else if ((!strcmp(topic, look) || !strcmp(topic, stacks)) &&
                 is_new_question(monitor, *name))
            answer_with_snapshot(monitor, questions, *name, !strcmp(topic, stacks));
    }
    mg_arena_free(&scratch);
}
