/* Goes through the threads that a survey is asked about. The inspector's child. */
#include "inspect/clues/survey.h"

static int read_errno(const struct mg_task *task, uint64_t offset)
{
    struct mg_peek peek = { .pid = task->pid };
    uint64_t block = offset ? mg_task_control_block(task) : 0;
    int error;

    return block && mg_peek_copy(&peek, block + offset, &error, sizeof error) ? error : 0;
}

static void survey_rank(struct mg_processes *processes, struct mg_rank *rank)
{
    uint64_t errno_offset = rank->clues.count ? rank->clues.items[0].progress : 0;
    bool at_limit = false;
    struct mg_task task;

    rank->clues.count = 0;
    MG_EACH (thread, rank->threads) {
        if (!mg_task_read(&task, rank->process.pid, (int32_t)thread->tid))
            continue;

        int error = rank->death ? rank->death->program_errno : read_errno(&task, errno_offset);
        at_limit = at_limit || mg_survey_limits(processes, rank, thread, error);
        if (thread->activity == MG_ACTIVITY_OUTSIDE && !rank->death)
            mg_survey_wait(processes, rank, &task);
    }
}

void mg_survey(struct mg_job *job)
{
    struct mg_processes processes = { .job = job };

    MG_EACH (rank, job->ranks)
        survey_rank(&processes, rank);
}
