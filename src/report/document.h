/* The report as a JSON value, for report.json and for the page that is drawn from it. Monitor or
   offline. */
#pragma once

#include "report/report.h"

#include <jansson.h>

enum { MG_DOCUMENT_FORMAT = 1 };

/* Follows schema/report.schema.json. The caller releases it. Null if memory ran out. */
json_t *mg_document_build(const struct mg_report *report);

/* An object with a member "file:line" for each site, which has either `first_line` and `lines`, or
   `refused`, the reason why not. A file that cannot be read has none. The caller releases it. */
json_t *mg_excerpts_collect(const struct mg_report *report);
