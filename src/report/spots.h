/* The places in a list of sites, groups, calls or messages, worded so that those which differ also
   read differently. Monitor or offline. */
#pragma once

#include "report/report.h"
#include "snapshot/model/path.h"

/* The strings are null where there is nothing to say. */
struct mg_spot {
    struct mg_path path;
    size_t base;                    /* the frame that the JSON describes */
    size_t shown;                   /* the frame that people see */
    const struct mg_source *source; /* of that frame; never null */
    const char *place;              /* "helper.c:9" */
    const char *route;              /* "from main.c:30" */
};

/* Each returns one spot for each item of the list. The calls of all histories form one list. */
struct mg_spot *mg_spots_of_finding(struct mg_arena *arena, const struct mg_job *job,
                                    const struct mg_finding *finding);
struct mg_spot *mg_spots_of_groups(struct mg_arena *arena, const struct mg_report *report);
struct mg_spot *mg_spots_of_histories(struct mg_arena *arena, const struct mg_report *report);
struct mg_spot *mg_spots_of_messages(struct mg_arena *arena, const struct mg_report *report);

/* The place and the route, for a row that has no column of functions; or null. */
const char *mg_spot_phrase(struct mg_arena *arena, const struct mg_spot *spot);
