/* Turns the faults that strict mode's checks have recorded into findings. Pure functions of a
   snapshot; monitor or offline. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

/* Appends one finding for each check and line: errors, warnings and then notices, each from the
   earliest on. A summary stays the same while further ranks and repeats come in. A mismatch
   among the findings so far is dropped if the ranks have reported it themselves. */
void mg_usage_find(const struct mg_job *job, struct mg_findings *findings);

/* Whether the rank has reported an error in this call at this location, so that a fatal MPI error
   or a crash there merely followed from it. */
bool mg_usage_explains(const struct mg_job *job, const struct mg_rank *rank, unsigned call,
                       uint64_t location);

/* Returns the ranks that should give up a wait that strict mode added, for the described findings
   with this trait: MG_KIND_PROVEN or MG_KIND_MAY_CLEAR. If there are none, the hang is the
   program's own. The set is in the findings' arena. */
struct mg_rankset mg_usage_choose_releases(const struct mg_job *job, struct mg_findings *findings,
                                           enum mg_kind_trait trait);

/* Whether a second thread of the rank may have called MPI. */
bool mg_usage_is_threaded(const struct mg_rank *rank);
