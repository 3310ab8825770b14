/* Where the job's time went, in each format. Monitor or offline. Without samples they give
   nothing. */
#pragma once

#include "report/printer.h"

#include <jansson.h>

/* About ten lines on a job that has finished, for standard error. */
bool mg_report_write_summary(FILE *out, const struct mg_report *report);

/* A section of the text report and of `mpiguard status`. */
void mg_section_pace(struct mg_printer *printer);

/* Adds the fields of a location to a JSON object. */
typedef void mg_put_location_fn(void *context, json_t *object, uint64_t location);

/* Adds `pace` to the report's JSON. Returns false if memory ran out. */
bool mg_document_add_pace(json_t *root, const struct mg_report *report,
                          mg_put_location_fn *put_location, void *context);
