/* A call as its wrapper describes it to the class's handlers. Application thread.

   Only the fields that gen/classes.py lists for the class, and that the call has, are set; the rest
   are zero. A handler must not follow a pointer that MPI calls insignificant on this rank. */
#pragma once

#include "interpose/entry/entry.h"

struct mg_arguments {
    unsigned call;
    enum mg_mode mode;

    MPI_Comm comm, peer_comm;
    MPI_Win win;
    MPI_File file;
    MPI_Group group;
    MPI_Op op;
    MPI_Request request_value;
    MPI_Datatype datatype, sendtype, recvtype, oldtype;
    const MPI_Datatype *types, *sendtypes, *recvtypes;

    const void *sendbuf, *recvbuf;
    MPI_Count count, sendcount, recvcount;
    const void *sendcounts, *recvcounts, *blocklengths; /* see mg_arguments_count_at */
    int dest, source, root, target, tag, sendtag, recvtag;
    int local_leader, remote_leader, lock_type, assertion;
    int partitions, partition_low, partition_high, length;
    const char *name, *stringtag;

    MPI_Request *request, *requests;
    MPI_Status *status, *statuses;
    int *flag, *index, *indices, *outcount;
    MPI_Comm *newcomm, *comm_ref;
    MPI_Win *newwin, *win_ref;
    MPI_File *newfile, *file_ref;
    MPI_Datatype *newtype, *type_ref, *datatypes;
    MPI_Session *session_out, *session_ref;
};

/* An array of counts has wider elements in the large-count forms. */
static inline MPI_Count mg_arguments_count_at(unsigned call, const void *counts, MPI_Count index)
{
    return call & MG_FORM_LARGE ? ((const MPI_Count *)counts)[index] : ((const int *)counts)[index];
}

/* gen/classes.py lists the classes that define only one of the two. */
#define MG_DECLARE_HANDLERS(class)                                                                 \
    void mg_##class##_before(struct mg_active *active, struct mg_arguments *given);                \
    void mg_##class##_after(struct mg_active *active, struct mg_arguments *given, int result)
