! Buffers in Fortran, on 2 ranks. See declared.c for the marks.
module fields
  implicit none
  real(4) :: pressure(8) = 0
  character :: packed(4096)
end module

program declared
#ifdef F08
  use mpi_f08
#else
  use mpi
#endif
  use fields
  implicit none
  integer :: e

  call MPI_Init(e)
  call locals(3)
  call shared_storage()
  call pending()
  call MPI_Finalize(e)
  print '(a)', 'OK'

contains

  subroutine locals(n)
    integer, intent(in) :: n
    integer :: at, cells(-1:2), later
    real(4) :: single, singles(2)
    real(4), allocatable :: grown(:)
    real(8) :: total
    complex(8) :: wave
    logical :: done

    at = 0; cells = 0; single = 0; wave = 0; done = .false.
    allocate(grown(4), source=0.0)
    call MPI_Allreduce(dble(n), total, 1, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD, e)
    call MPI_Pack([n, at], 2, MPI_INTEGER, packed, 4096, at, MPI_COMM_SELF, e)
    call MPI_Pack(cells, 4, MPI_INTEGER, packed, 4096, at, MPI_COMM_SELF, e)
    call MPI_Pack(cells(0), 4, MPI_INTEGER, packed, 4096, at, MPI_COMM_SELF, e) ! EXPECT buffer-overrun 0-1: 4 bytes past the variable 'cells' of 16 bytes
    call MPI_Pack(single, 1, MPI_REAL8, packed, 4096, at, MPI_COMM_SELF, e) ! EXPECT variable-type 0-1: real(kind=4) where the datatype has MPI_REAL8
    call MPI_Pack(pressure, 9, MPI_REAL, packed, 4096, at, MPI_COMM_SELF, e) ! EXPECT buffer-overrun 0-1: 'pressure' of 32 bytes
    call MPI_Pack(grown, 4, MPI_REAL, packed, 4096, at, MPI_COMM_SELF, e)
    call MPI_Pack(grown, 4, MPI_INTEGER, packed, 4096, at, MPI_COMM_SELF, e) ! UNOPTIMISED EXPECT variable-type 0-1: 'grown'
    call MPI_Pack(wave, 2, MPI_DOUBLE_PRECISION, packed, 4096, at, MPI_COMM_SELF, e)
    call MPI_Pack(done, 1, MPI_LOGICAL, packed, 4096, at, MPI_COMM_SELF, e)
    call MPI_Allreduce(pressure(1:3:2), singles, 2, MPI_REAL, MPI_SUM, MPI_COMM_WORLD, e)
    call as_old_code_does(cells)
    later = 1
    call MPI_Bcast(later, 1, MPI_INTEGER, 0, MPI_COMM_WORLD, e)
  end subroutine

  subroutine as_old_code_does(work)
    integer :: work(1)

    call MPI_Bcast(work, 4, MPI_INTEGER, 0, MPI_COMM_WORLD, e)
  end subroutine

  subroutine shared_storage()
    integer :: first, second, words(4), head
    real(4) :: third, reals(4)
    common /settings/ first, second, third
    equivalence (words, reals, head)

    first = 0; second = 0; third = 0; words = 0
    call MPI_Bcast(first, 3, MPI_INTEGER, 0, MPI_COMM_WORLD, e)
    call MPI_Bcast(third, 1, MPI_INTEGER, 0, MPI_COMM_WORLD, e)
    call MPI_Bcast(words, 4, MPI_REAL, 0, MPI_COMM_WORLD, e)
    call MPI_Bcast(head, 4, MPI_INTEGER, 0, MPI_COMM_WORLD, e)
  end subroutine

  subroutine pending()
#ifdef F08
    type(MPI_Request) :: request
#else
    integer :: request
#endif
    integer, volatile :: ghost
    integer :: sent

    ghost = 1; sent = 7
    call MPI_Irecv(ghost, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, e) ! EXPECT receive-buffer-changed 0-1: changed
    call MPI_Send(sent, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, e)
    ghost = 0
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    if (ghost /= sent) error stop
  end subroutine
end program
