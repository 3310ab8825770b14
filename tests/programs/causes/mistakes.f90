! The last rank makes the mistake that the argument names.
program mistakes
  implicit none
  include 'mpif.h'
  character(len=16) :: what
  character(len=3) :: word = 'abc'
  integer :: ierror, me, ranks, cells(4), mine(2)
  integer(8) :: shares(3) = [1, 1, 1], places(3) = [0, 1, 2]

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  call get_command_argument(1, what)
  cells = 0
  if (what == 'wide') then
    call MPI_Scatterv(cells, shares, places, MPI_INTEGER, mine, 1, MPI_INTEGER, 0, MPI_COMM_WORLD, ierror)
  else if (me == ranks - 1) then
    if (what == 'bounds') cells(ranks + 4) = 1 ! BOUNDS
    if (what == 'read') read (word, *) cells(1) ! READ
    if (what == 'stop') error stop 2 ! STOP
  end if
  call MPI_Barrier(MPI_COMM_WORLD, ierror)
  call MPI_Finalize(ierror)
end program
