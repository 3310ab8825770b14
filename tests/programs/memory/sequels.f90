! Does without a cache and then finds a bad count, or cannot do without its grid.
program sequels
  use mpi
  implicit none
  double precision, allocatable :: values(:)
  character(8) :: what
  integer :: stat, ierr

  call MPI_Init(ierr)
  call get_command_argument(1, what)
  if (what == 'cache') then
    allocate (values(2_8**56), stat=stat)
    if (stat /= 0) print *, 'no cache'
    if (command_argument_count() < 2) call MPI_Abort(MPI_COMM_WORLD, 2, ierr)
  else
    allocate (values(2_8**56), stat=stat)
    if (stat /= 0) then
      print *, 'no grid'
      call MPI_Abort(MPI_COMM_WORLD, 3, ierr)
    end if
  end if
  call MPI_Finalize(ierr)
end program sequels
