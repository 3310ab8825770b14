/* Correct programs on 3 ranks that take a wildcard's message, and then name the other sender. */
#include "turns.h"

static int shared_word, chosen;

static void by_the_data(void)
{
    int sender, other, *alias = &other;

    if (begin_with_numbers()) {
        MPI_Recv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        MPI_Recv(&sender, 1, MPI_INT, 3 - sender, 0, comm, MPI_STATUS_IGNORE);
    }
    if (begin_with_numbers()) {
        MPI_Recv(&other, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        MPI_Recv(&other, 1, MPI_INT, 3 - *alias, 0, comm, MPI_STATUS_IGNORE);
    }
}

static void by_a_copy(void)
{
    int sender, copy;

    if (!begin_with_numbers())
        return;
    MPI_Recv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    copy = sender;
    int other = 3 - copy;
    MPI_Recv(&sender, 1, MPI_INT, other, 0, comm, MPI_STATUS_IGNORE);
}

static void by_a_branch(void)
{
    int sender;

    if (!begin_with_numbers())
        return;
    MPI_Recv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    if (sender == 1)
        MPI_Recv(&sender, 1, MPI_INT, 2, 0, comm, MPI_STATUS_IGNORE);
    else
        MPI_Recv(&sender, 1, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
}

static void by_a_table(void)
{
    int sender, seen[3] = { 0 };

    if (!begin_with_numbers())
        return;
    MPI_Recv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    seen[sender] = 1;
    for (int peer = 1; peer < size; peer++)
        if (!seen[peer])
            MPI_Recv(&sender, 1, MPI_INT, peer, 0, comm, MPI_STATUS_IGNORE);
}

static void by_a_later_line(void)
{
    int sender, from = 0;

    for (int turn = begin_with_numbers() ? 0 : 2; turn < 2; turn++) {
        if (turn == 0)
            MPI_Recv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        else
            MPI_Recv(&sender, 1, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE);
        from = 3 - sender;
    }
}

__attribute__((noinline)) static int receive_and_choose(int from)
{
    int sender;

    if (from == 0)
        MPI_Recv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    if (from != 0)
        MPI_Recv(&sender, 1, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE);
    return 3 - sender;
}

static void by_the_caller(void)
{
    for (int turn = begin_with_numbers() ? 1 : size, from = 0; turn < size; turn++)
        from = receive_and_choose(from);
}

static void choose(void)
{
    chosen = 3 - shared_word;
}

static void by_another_function(void)
{
    if (!begin_with_numbers())
        return;
    MPI_Recv(&shared_word, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    choose();
    MPI_Recv(&shared_word, 1, MPI_INT, chosen, 0, comm, MPI_STATUS_IGNORE);
}

#define THE_OTHER (3 - hidden)

static void by_a_macro(void)
{
    int hidden;

    if (!begin_with_numbers())
        return;
    MPI_Recv(&hidden, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    MPI_Recv(&hidden, 1, MPI_INT, THE_OTHER, 0, comm, MPI_STATUS_IGNORE);
}

static void by_the_status(void)
{
    MPI_Status status;
    int data[2], count;

    for (int way = 0; way < 3; way++) {
        if (!begin()) {
            send_in_turn(7, way == 1 ? me : 1, way == 2 ? me : 0);
            continue;
        }
        MPI_Recv(data, 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        count = way == 0 ? status.MPI_SOURCE : way == 1 ? count : status.MPI_TAG;
        MPI_Recv(data, 2, MPI_INT, 3 - count, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
    }
}

static void by_cancelling(void)
{
    MPI_Request requests[2];
    int sender, second;

    if (!begin_with_numbers())
        return;
    MPI_Irecv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[0]);
    MPI_Irecv(&second, 1, MPI_INT, 2, 0, comm, &requests[1]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    if (sender == 2) {
        MPI_Cancel(&requests[1]);
        MPI_Recv(&sender, 1, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
}

/* Rank 2 sends two messages, and the second of them says whether the wildcard took the first. */
static void by_the_next_message(void)
{
    int first, second;

    if (!begin_with_numbers()) {
        if (me == 2)
            MPI_Send(&size, 1, MPI_INT, 0, 0, comm);
        return;
    }
    MPI_Recv(&first, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    MPI_Recv(&second, 1, MPI_INT, 2, 0, comm, MPI_STATUS_IGNORE);
    MPI_Recv(&first, 1, MPI_INT, second == size ? 1 : 2, 0, comm, MPI_STATUS_IGNORE);
}

static void after_a_synchronous_send(void)
{
    int word;

    if (me == 0) {
        MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(&word, 1, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE);
    } else if (me == 1) {
        MPI_Ssend(&me, 1, MPI_INT, 0, 0, WORLD);
        MPI_Send(&me, 1, MPI_INT, 2, 0, WORLD);
    } else {
        MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&me, 1, MPI_INT, 0, 0, WORLD);
    }
}

static void adapt(void)
{
    by_the_data(), by_a_copy(), by_a_branch(), by_a_table(), by_a_later_line();
    by_another_function(), by_a_macro(), by_the_status(), by_cancelling(), by_the_next_message();
    by_the_caller();
    end();
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(adapt), SCENARIO(after_a_synchronous_send))
