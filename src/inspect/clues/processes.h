/* The processes of this host and their descriptors, as far as /proc shows them. The inspector's
   child. */
#pragma once

#include "inspect/stacks/task.h"
#include "snapshot/model/snapshot.h"

struct mg_host_process {
    int32_t pid, parent_pid;
    uint32_t uid, threads;
};

struct mg_descriptor {
    int fd;
    const char *target; /* a path, "pipe:[7]" or "socket:[8]" */
    bool reads, writes;
};

struct mg_descriptors {
    MG_LIST(struct mg_descriptor) all;
};

/* Set `job`, and zero the rest. Everything is in the job's arena. */
struct mg_processes {
    struct mg_job *job;
    MG_LIST(struct mg_host_process) all; /* after mg_processes_list */
    struct mg_descriptors **descriptors; /* of each, once they have been read */
};

/* Does nothing the second time. */
void mg_processes_list(struct mg_processes *processes);

struct mg_descriptors mg_processes_descriptors(struct mg_arena *arena, int32_t pid);

/* A process other than `pid` that has the pipe open for reading or for writing. Failing that, `pid`
   if it has. Otherwise 0. */
int32_t mg_processes_pipe_end(struct mg_processes *processes, const char *pipe, bool reader,
                              int32_t pid);

/* "rank 3", or with the noun "child", "child 4411 (seq)". */
const char *mg_processes_name(const struct mg_processes *processes, const char *noun, int32_t pid);
