/* Follows the calls that make and free MPI objects, by the roles of their parameters. Application
   thread. */
#pragma once

#include "strict/tracking/call.h"

/* Makes a call that has no check of its own, and notes what it makes or frees. */
int mg_objects_forward(struct mg_checked_call *call);

/* Attaches the state of what the thread's call has made to the recorder's new objects. */
void mg_objects_attach_results(void);

/* Under the lock. Reports the use of a freed handle. If MPI may have used its value again where no
   wrapper saw it, this forgets the handle and returns false. */
bool mg_objects_report_freed(struct mg_handle *handle, struct mg_fault_place place,
                             const char *parameter);

/* Reports what the program has not freed or completed. Call it at MPI_Finalize, and again with
   `at_exit` for the kinds of object that may outlive MPI. */
void mg_objects_report_leaks(bool at_exit);
