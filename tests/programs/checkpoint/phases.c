/* A job to take checkpoints of. Rank 0 waits outside MPI for a word in the file `cue`, and the
   other ranks wait for it in MPI_Recv. Rank 0 makes the file `ready` whenever it begins to wait.

   usage: phases [threads]      with `threads`, a second thread of each rank keeps calling MPI */
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { WORD_BYTES = 16, MOST_RANKS = 16, WARM_STEPS = 3 };

static atomic_int ending;

static void *keep_calling(void *unused)
{
    while (!ending) {
        int out = 1, in;
        MPI_Sendrecv(&out, 1, MPI_INT, 0, 9, &in, 1, MPI_INT, 0, 9, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
        usleep(100);
    }
    return unused;
}

static void read_cue(char *word)
{
    fclose(fopen("ready", "w"));
    FILE *file;
    while (!(file = fopen("cue", "r")) || fscanf(file, "%15s", word) != 1) {
        if (file)
            fclose(file);
        usleep(20000);
    }
    fclose(file);
    unlink("cue");
}

static void fail_as_told(const char *word)
{
    int ends[2];
    if (!strcmp(word, "crash"))
        *(volatile int *)NULL = 1; /* CRASH */
    if (!strcmp(word, "pipe") && pipe(ends) == 0 && close(ends[0]) == 0 &&
        write(ends[1], "", 1) < 0)
        perror("write");
}

int main(int argc, char **argv)
{
    int rank, size, provided, step = 0;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(MPI_IN_PLACE, &provided, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (argc > 1)
        pthread_create(&thread, NULL, keep_calling, NULL);

    /* After the first steps, every call is a fast one. */
    for (char heard[WORD_BYTES] = ""; strcmp(heard, "end") != 0; step++) {
        char word[WORD_BYTES] = "step";
        MPI_Request sends[MOST_RANKS];
        if (rank == 0 && step >= WARM_STEPS)
            read_cue(word);
        fail_as_told(word);
        int count = rank == 0 && strcmp(word, "hang") != 0 ? size : 0;
        for (int to = 0; to < count; to++)
            MPI_Isend(word, WORD_BYTES, MPI_CHAR, to, 0, MPI_COMM_WORLD, &sends[to]);
        MPI_Recv(heard, WORD_BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* HANG */
        for (int to = 0; to < count; to++)
            MPI_Wait(&sends[to], MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    ending = 1;
    if (argc > 1)
        pthread_join(thread, NULL);
    MPI_Finalize();
    if (rank == 0)
        printf("ended after %d steps\n", step - WARM_STEPS);
    return 0;
}
