/* Leaves a verdict for Open MPI's launcher on another host to print. Monitor only. */
#include "monitor/relay.h"

#include "monitor/publish.h"
#include "report/plain.h"

#include <stdlib.h>

enum { LONGEST_TOKEN = 16 };

const char *mg_relay_token(const struct mg_monitor *monitor)
{
    const char *token = monitor->launcher.is_open_mpi_daemon ? getenv(MG_LAUNCH_VARIABLE) : NULL;

    return token && strlen(token) <= LONGEST_TOKEN && !token[strspn(token, "0123456789abcdef")]
               ? token
               : "";
}

void mg_relay_verdict(struct mg_monitor *monitor, const struct mg_report *report)
{
    const char *token = mg_relay_token(monitor);
    struct mg_bytes text = { 0 };
    FILE *out = *token ? open_memstream(&text.data, &text.count) : NULL;

    if (!out)
        return;
    MG_EACH (finding, report->findings.all)
        if (!finding->resolved && !finding->check)
            mg_report_write_verdict(out, report, finding);
    fprintf(out, "mpiguard: full report in %s\n",
            mg_plain_text(&monitor->arena, mg_publish_path(monitor, "report.txt")));
    if (fclose(out) == 0)
        mg_store_write(&monitor->folder,
                       mg_arena_printf(&monitor->arena, MG_LAUNCH_VERDICT "%s", token), text, 0);
    free(text.data);
}
