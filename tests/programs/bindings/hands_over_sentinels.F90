! Gives every sentinel of one binding to C code. Build it with -DMODULE=mpi or mpi_f08. Run on 1 rank.
program hands_over_sentinels
  use MODULE
  implicit none
  integer :: ierr
  call MPI_Init(ierr)
  call misuse(MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE, MPI_UNWEIGHTED)
  call MPI_Finalize(ierr)
end program hands_over_sentinels
