/* Follows the calls that make and free MPI objects, by the roles of their parameters. Application
   thread. */
#ifndef MG_STRICT_TRACKING_OBJECTS_H
#define MG_STRICT_TRACKING_OBJECTS_H

#include "strict/tracking/use.h"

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

/* The calls that return an info object about the library or the machine. */
static inline bool mg_objects_describes_mpi(unsigned family)
{
    return family == MG_CALL_Abi_get_info || family == MG_CALL_Abi_get_fortran_info ||
           family == MG_CALL_Get_hw_resource_info;
}

/* Makes a call that has no check of its own, and notes what it makes or frees. */
int mg_objects_forward(struct mg_use *use);

/* Under the lock. Returns false, and forgets the handle, if MPI may have used its value again where
   no wrapper saw it. */
bool mg_objects_report_freed(struct mg_handle *handle, struct mg_fault_place place,
                             const char *parameter);

/* Whatever the program has not freed or completed: at MPI_Finalize, and `at_exit` for the kinds of
   object that may outlive MPI. */
void mg_objects_report_leaks(bool at_exit);

#endif
