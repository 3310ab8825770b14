! Correct use and two faults through one Fortran binding, on 2 ranks: -DF08 picks mpi_f08.
module halo
#ifdef F08
    use mpi_f08
#else
    use mpi
#endif
    implicit none
contains
    subroutine swap_counts(me)
        integer, intent(in) :: me
        integer :: counts(4), ierror
        real :: reals(4)

        counts = 1
        if (me == 0) then
            call MPI_Send(counts, 4, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, ierror)
        else
            call MPI_Recv(reals, 4, MPI_REAL, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror) ! EXPECT type-mismatch 1: expects 4 MPI_REAL (16 bytes), but rank 0 sent 4 MPI_INTEGER
        end if
    end subroutine
end module

program bindings
    use halo
    implicit none
#ifdef F08
    type(MPI_Request) :: requests(2)
    type(MPI_Datatype) :: pair, precise
#else
    integer :: requests(2), pair, precise
#endif
    integer :: me, ierror
    integer, asynchronous :: mine(8), theirs(8)
    double precision :: total
    logical :: all_good

    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, me, ierror)
    mine = me
    call MPI_Irecv(theirs, 8, MPI_INTEGER, 1 - me, 1, MPI_COMM_WORLD, requests(1), ierror)
    call MPI_Isend(mine, 8, MPI_INTEGER, 1 - me, 1, MPI_COMM_WORLD, requests(2), ierror)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
    call MPI_Sendrecv(mine(1:8:2), 4, MPI_INTEGER, 1 - me, 2, theirs(2:8:2), 4, MPI_INTEGER, &
                      1 - me, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
    total = 1
    call MPI_Type_create_f90_real(12, MPI_UNDEFINED, precise, ierror)
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, precise, MPI_SUM, MPI_COMM_WORLD, ierror)
    all_good = total == 2 .and. all(theirs == 1 - me)
    call MPI_Allreduce(MPI_IN_PLACE, all_good, 1, MPI_LOGICAL, MPI_LAND, MPI_COMM_WORLD, ierror)

    call swap_counts(me)
    call MPI_Type_contiguous(2, MPI_INTEGER, pair, ierror) ! WARNING EXPECT handle-leak 0-1: datatype
    call MPI_Finalize(ierror)
    if (me == 0 .and. all_good) print '(a)', 'OK'
end program
