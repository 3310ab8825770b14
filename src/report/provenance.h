/* When a report was made, by whom and for which program. Monitor or offline. */
#pragma once

#include "report/printer.h"

/* Each is null if the snapshots do not say. */
struct mg_provenance {
    const char *time, *user;
    const char *script, *interpreter; /* if the job's program is a script */
};

struct mg_provenance mg_provenance_of(const struct mg_job *job);

/* The lines for the head of a report. */
void mg_provenance_print(struct mg_printer *printer);

/* The names of the hosts that ran some of the ranks, at most 64. */
struct mg_host_names {
    MG_LIST(const char *) all;
};

struct mg_host_names mg_provenance_hosts_of(struct mg_arena *arena, const struct mg_job *job,
                                            const struct mg_rankset *ranks);
