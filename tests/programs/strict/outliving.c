/* Objects that outlive MPI, and handles from a vendor's call. MPICH, 1 rank. See guilty.c for the
   marks. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static MPI_Info early, middle, last;

static void free_middle(void)
{
    MPI_Info_free(&middle);
}

__attribute__((destructor)) static void free_last(void)
{
    MPI_Info_free(&last);
}

static int query(void *state, MPI_Status *status)
{
    return MPI_SUCCESS;
}

static int release(void *state)
{
    return MPI_SUCCESS;
}

static int cancel(void *state, int is_complete)
{
    return MPI_SUCCESS;
}

static int wait_for(int count, void **states, double timeout, MPI_Status *status)
{
    return MPI_SUCCESS;
}

int main(void)
{
    MPI_Info leaked, late;
    MPI_Request request;

    atexit(free_middle);
    MPI_Info_create(&early);
    MPI_Init(NULL, NULL);
    MPI_Info_create(&middle);
    MPI_Info_create(&last);
    MPI_Info_create(&leaked); /* WARNING EXPECT handle-leak 0: an info object */

    /* The second request has the value of the first. */
    MPI_Grequest_start(query, release, cancel, NULL, &request);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPIX_Grequest_start(query, release, cancel, query, wait_for, NULL, &request);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Finalize();
    MPI_Info_free(&early);
    MPI_Info_create(&late);
    MPI_Info_free(&late);
    puts("OK");
    return 0;
}
