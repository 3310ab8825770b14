! Rank 1 sleeps in a contained procedure while rank 0 waits in a procedure of a module.
module solver
  use mpi
contains
  subroutine relax(rank)
    integer :: rank, ierr
    if (rank == 1) call doze()
    call MPI_Barrier(MPI_COMM_WORLD, ierr) ! BARRIER
  contains
    subroutine doze()
      call sleep(3600) ! SLEEP
    end subroutine
  end subroutine
end module

program driver
  use solver
  integer :: rank, ierr
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call relax(rank)
  call MPI_Finalize(ierr)
end program
