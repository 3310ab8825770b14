/* Follows the calls that make and free MPI objects, by the roles of their parameters. Application
   thread. */
#ifndef MG_USAGE_CHECK_OBJECTS_H
#define MG_USAGE_CHECK_OBJECTS_H

#include "usage_check/use.h"

enum mg_passing { MG_BY_VALUE, MG_BY_REFERENCE, MG_MADE };

struct mg_handle_role {
    uint8_t kind;    /* enum mg_handle_kind */
    uint8_t passing; /* enum mg_passing */
};

extern __attribute__((visibility("hidden"))) const struct mg_handle_role mg_objects_roles[];

/* MG_HANDLE_NONE for a role that is no single handle. */
MG_INLINE struct mg_handle_role mg_objects_role(unsigned role)
{
    return mg_objects_roles[role];
}

/* Makes a call that has no check of its own, and notes what it makes or frees. */
int mg_objects_forward(struct mg_use *use);

/* Under the lock. */
void mg_objects_report_freed(const struct mg_handle *handle, struct mg_place place,
                             const char *parameter);

/* At the end: whatever the program has not freed or completed. */
void mg_objects_report_leaks(void);

#endif
