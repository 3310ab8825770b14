/* The parts of the text report, which `mpiguard status` shares. Monitor or offline. A section with
   nothing to say prints nothing. */
#pragma once

#include "report/printer.h"

/* What follows the headline, such as "proven" or "warning"; or null. */
const char *mg_section_finding_qualifier(const struct mg_finding *finding);

/* "DEADLOCK (proven)", "OUT OF MEMORY", "USAGE (warning)". */
const char *mg_section_finding_title(struct mg_arena *arena, const struct mg_finding *finding);

void mg_section_finding(struct mg_printer *printer, const struct mg_finding *finding);
void mg_section_labels(struct mg_printer *printer);
void mg_section_unknowns(struct mg_printer *printer);
void mg_section_waits(struct mg_printer *printer);
void mg_section_stacks(struct mg_printer *printer);
