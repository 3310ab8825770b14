/* Now and then takes the stack of a rank that is quiet or busier than the others. Monitor only.

   A launcher that ends a job leaves no time for stacks, and one stack does not show where a rank
   spends its time. So they are gathered beforehand, within a small budget. No thread is stopped. */
#pragma once

#include "inspect/inspect.h"
#include "sampler/process.h"

struct mg_watch;

/* Times are on the job's clock. All zero is ready for use. */
struct mg_lookout {
    struct mg_job places;           /* holds only the locations that the sightings name */
    struct mg_inspector *inspector; /* null between bursts */
    uint64_t looked_ms;
    uint64_t spent_until_ms; /* when the looks so far will have been paid for */
    uint32_t streak;         /* looks at busy ranks since there last was a new one */
};

/* Looks at one rank, if any needs it. */
void mg_lookout_step(struct mg_watch *watch);

/* Gives a captured rank its sightings. With `stacks`, a thread that has not moved since it was last
   seen also gets that stack. */
void mg_lookout_capture(const struct mg_watch *watch, const struct mg_watched_process *process,
                        struct mg_job *job, struct mg_rank *rank, bool stacks);

/* Ends the child process that takes stacks. The next look starts another. */
void mg_lookout_rest(struct mg_lookout *lookout);
