! Checks that each call counts once, at the program's own line. Build it with -DBINDING=0 for
! mpif.h, 1 for the mpi module or 2 for mpi_f08. Run on 1 rank.
program counted_once
#if BINDING == 2
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(2)
  procedure(MPI_Comm_delete_attr_function) :: synchronise
#else
#if BINDING == 1
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: requests(2)
  external synchronise
#endif
  interface
    subroutine expect_collectives(count) bind(c)
      integer :: count
    end subroutine
    subroutine expect_messages_to_self(count) bind(c)
      integer :: count
    end subroutine
    subroutine expect_own_sites() bind(c)
    end subroutine
    subroutine expect_two_shortcuts() bind(c)
    end subroutine
    subroutine barrier_from_c() bind(c)
    end subroutine
  end interface
  integer, asynchronous :: a(4), b(4)
  integer :: i, key, provided, ierr
  integer(MPI_ADDRESS_KIND) :: none = 0

  a = 1
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, ierr)
  call MPI_Barrier(MPI_COMM_WORLD, ierr)
  call MPI_Bcast(a, 4, MPI_INTEGER, 0, MPI_COMM_WORLD, ierr)
  call MPI_Gatherv(a, 4, MPI_INTEGER, b, [4], [0], MPI_INTEGER, 0, MPI_COMM_WORLD, ierr)
#ifdef LARGE
  call MPI_Bcast(a, 4_MPI_COUNT_KIND, MPI_INTEGER, 0, MPI_COMM_WORLD, ierr)
#else
  call MPI_Allreduce(a, b, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierr)
#endif
  call barrier_from_c()
  call expect_collectives(5)
  do i = 1, 5
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
  end do
  call expect_two_shortcuts()
  call expect_collectives(15)
  call MPI_Irecv(b, 4, MPI_INTEGER, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, requests(1), ierr)
  call MPI_Isend(a, 4, MPI_INTEGER, 0, 1, MPI_COMM_WORLD, requests(2), ierr)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierr)
  call expect_messages_to_self(1)
  call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, synchronise, key, none, ierr)
  call MPI_Comm_set_attr(MPI_COMM_SELF, key, none, ierr)
  call MPI_Finalize(ierr)
  call expect_collectives(16)
  call expect_own_sites()
  print '(a)', 'OK'
end program counted_once

subroutine synchronise(comm, key, attribute, state, ierr)
  implicit none
  include 'mpif.h'
  integer :: comm, key, ierr
  integer(MPI_ADDRESS_KIND) :: attribute, state
  call MPI_Barrier(MPI_COMM_WORLD, ierr)
end subroutine synchronise
