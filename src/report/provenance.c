/* When a report was made, by whom and for which program. Monitor or offline. */
#include "report/provenance.h"

#include "report/overview.h"

enum { MOST_HOSTS = 64 };

struct mg_provenance mg_provenance_of(const struct mg_job *job)
{
    struct mg_provenance provenance = { 0 };
    const char *program = mg_overview_program(job);

    if (job->ranks.count == 0)
        return provenance;
    const struct mg_host *host = &job->hosts.items[job->ranks.items[0].host];
    provenance.time = host->time;
    provenance.user = host->user;
    if (program && host->executable && strcmp(program, host->executable) != 0) {
        provenance.script = program;
        provenance.interpreter = host->executable;
    }
    return provenance;
}

void mg_provenance_print(struct mg_printer *printer)
{
    struct mg_provenance provenance = mg_provenance_of(printer->job);

    if (provenance.interpreter)
        mg_print_line(printer, MG_STYLE_NORMAL, "interpreter: %s", provenance.interpreter);
    if (provenance.time && provenance.user)
        mg_print_line(printer, MG_STYLE_NORMAL, "made at %s for user %s", provenance.time,
                      provenance.user);
}

struct mg_host_names mg_provenance_hosts_of(struct mg_arena *arena, const struct mg_job *job,
                                            const struct mg_rankset *ranks)
{
    struct mg_host_names names = { 0 };
    bool *is_listed = MG_NEW(arena, bool, job->hosts.count);

    MG_EACH (span, ranks->spans) {
        for (int64_t number = span->first; number <= span->last && names.all.count < MOST_HOSTS;
             number++) {
            const struct mg_rank *rank = mg_job_rank(job, (int32_t)number);

            if (!rank)
                break; /* a stored job may claim billions of ranks that it does not have */
            if (!is_listed[rank->host] && job->hosts.items[rank->host].name)
                *MG_PUSH(arena, names.all) = job->hosts.items[rank->host].name;
            is_listed[rank->host] = true;
        }
    }
    return names;
}
