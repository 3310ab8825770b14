! The same as thread_rules.c, through one Fortran binding and with OpenMP.
program thread_rules
#if defined(F08)
  use mpi_f08
#elif !defined(MPIF_H)
  use mpi
#endif
  use omp_lib
  implicit none
#ifdef MPIF_H
  include 'mpif.h'
#endif
#ifdef F08
  type(MPI_Comm) :: comms(0:1)
#else
  integer :: comms(0:1)
#endif
  integer :: me, provided, total, i, e

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, provided, e)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, e)
  comms(0) = MPI_COMM_WORLD
  call MPI_Comm_dup(MPI_COMM_WORLD, comms(1), e)
  !$omp parallel num_threads(2) private(total, i, e)
  do i = 1, 20
    call MPI_Allreduce(me, total, 1, MPI_INTEGER, MPI_SUM, comms(omp_get_thread_num()), e)
  end do
  !$omp end parallel

  if (command_argument_count() > 0) then
    if (me == 1) call sleep(1000)
    !$omp parallel num_threads(2)
    call meet()
    !$omp end parallel
  end if
  call MPI_Comm_free(comms(1), e)
  !$omp parallel num_threads(2)
  if (omp_get_thread_num() == me) call MPI_Finalize(e) ! EXPECT thread-level 1: outside the main thread
  if (e /= MPI_SUCCESS) error stop
  !$omp end parallel
  print '(a)', 'OK'

contains

  subroutine meet()
    integer :: sum, e

    call MPI_Allreduce(me, sum, 1, MPI_INTEGER, MPI_SUM, comms(1), e) ! AT_ONCE
  end subroutine
end program
