/* What the writers of a report share. Monitor or offline. */
#include "report/report.h"

void mg_report_add_profile(struct mg_report *report)
{
    if (!report->profile.ranks)
        report->profile = mg_profile_of(&report->findings.arena, &report->job);
}
