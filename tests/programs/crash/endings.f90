! Ways for a Fortran program to end. The last rank runs the one that the argument names.
program endings
  implicit none
  include 'mpif.h'
  character(len=32) :: scenario
  integer :: world_rank, world_size, handler, ierr, data(4)
  integer, pointer :: nowhere => null()

  call get_command_argument(1, scenario)
  if (scenario == 'before_init') nowhere = 1 ! before_init_LINE
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, world_rank, ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, world_size, ierr)
  if (world_rank == world_size - 1) then
    select case (scenario)
    case ('null_pointer')
      nowhere = 1 ! null_pointer_LINE
    case ('error_stop')
      error stop 7 ! error_stop_LINE
    case ('bad_count')
      call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, ierr)
      call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL, ierr)
      call MPI_Comm_get_errhandler(MPI_COMM_WORLD, handler, ierr)
      if (handler == MPI_ERRORS_ARE_FATAL) print '(a)', 'reads back as fatal'
      flush (6)
      call MPI_Send(data, -4, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, ierr) ! bad_count_LINE
    end select
  end if
  call MPI_Barrier(MPI_COMM_WORLD, ierr)
  call MPI_Finalize(ierr)
end program endings
