/* The handlers that are not inlined into the wrappers. Application thread. */
#pragma once

#include "interpose/handlers/arguments.h"

/* lifecycle.c */
MG_DECLARE_HANDLERS(init);
MG_DECLARE_HANDLERS(finalize);
MG_DECLARE_HANDLERS(session_init);
MG_DECLARE_HANDLERS(session_finalize);

/* Has MPI_Finalize call `function`, as the delete callback of an attribute of `comm`. */
void mg_call_at_finalize(MPI_Comm comm, MPI_Comm_delete_attr_function *function);

/* blocking.c */
MG_DECLARE_HANDLERS(blocking);

/* persistent.c */
MG_DECLARE_HANDLERS(start);
MG_DECLARE_HANDLERS(partitioned);
MG_DECLARE_HANDLERS(ready);
MG_DECLARE_HANDLERS(arrived);

/* collectives.c */
MG_DECLARE_HANDLERS(handle_collective);

/* constructors.c */
MG_DECLARE_HANDLERS(comm_new);
MG_DECLARE_HANDLERS(group_comm);
MG_DECLARE_HANDLERS(intercomm);
MG_DECLARE_HANDLERS(comm_parent);
MG_DECLARE_HANDLERS(handle_new);
MG_DECLARE_HANDLERS(free);
MG_DECLARE_HANDLERS(rename);

/* Records a communicator that has just been made under an id that its members have agreed on. Any
   entry that the handlers made for it is marked as freed. */
void mg_comm_adopt_with_id(MPI_Comm handle, uint64_t id, const struct mg_frame *maker);

/* windows.c */
MG_DECLARE_HANDLERS(active_target);
MG_DECLARE_HANDLERS(lock);
MG_DECLARE_HANDLERS(unlock);
MG_DECLARE_HANDLERS(flush);
MG_DECLARE_HANDLERS(access);
