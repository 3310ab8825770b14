/* The source lines around a report's sites, for the HTML page. Offline.

   A wrong line is worse than none. So a file is quoted only if it is no newer than the binary that
   ran, or, if that binary cannot be identified, no newer than the end of the job. */
#pragma once

#include "report/report.h"

#include <jansson.h>

/* An object with a member "file:line" for each site, which has either `first_line` and `lines`, or
   `refused`, the reason why not. A file that cannot be read has none. The caller releases it. */
json_t *mg_excerpts_collect(const struct mg_report *report);
