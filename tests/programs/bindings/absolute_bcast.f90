! Broadcasts a struct of absolute addresses from MPI_BOTTOM, three times. Run on 2 ranks.
program absolute_bcast
  implicit none
  include 'mpif.h'
  integer(MPI_ADDRESS_KIND) :: addresses(2)
  integer, volatile :: steps
  double precision, volatile :: viscosity
  integer :: rank, absolute, i, ierr
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  steps = merge(40, 0, rank == 0)
  viscosity = merge(2.5d0, 0d0, rank == 0)
  addresses = [loc(steps), loc(viscosity)]
  call MPI_Type_create_struct(2, [1, 1], addresses, [MPI_INTEGER, MPI_DOUBLE_PRECISION], absolute, ierr)
  call MPI_Type_commit(absolute, ierr)
  do i = 1, 3
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, MPI_COMM_WORLD, ierr) ! BROADCAST
  end do
  if (rank == 1) print '(i0, 1x, f3.1)', steps, viscosity
  call MPI_Finalize(ierr)
end program absolute_bcast
