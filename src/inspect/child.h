/* A child process that answers questions, and is killed if it takes too long. Monitor or offline.
   Questions and answers are jobs, which travel in the snapshot format. */
#pragma once

#include "snapshot/model/snapshot.h"

#include <sys/types.h>

/* Turns the question in `job` into its answer. Returns false if the child must not live on. */
typedef bool mg_child_answer_fn(uint32_t topic, struct mg_job *job, void *context);

struct mg_child {
    mg_child_answer_fn *answer;
    void *context;
    pid_t pid; /* 0 while there is none */
    int socket;
};

enum mg_child_result { MG_CHILD_ANSWERED, MG_CHILD_CANNOT_START, MG_CHILD_LATE, MG_CHILD_DIED };

/* Starts the child if need be, and loads its answer into the empty job `answer`. The deadline is
   by mg_clock_ms. */
enum mg_child_result mg_child_ask(struct mg_child *child, uint32_t topic,
                                  const struct mg_job *question, struct mg_job *answer,
                                  uint64_t deadline_ms);

void mg_child_stop(struct mg_child *child);
