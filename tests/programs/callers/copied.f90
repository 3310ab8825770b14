! Rank 2 skips one sum. The optimiser copies the call that follows it. Run on 3 ranks.
module comms
  use mpi_f08
  implicit none
contains
  subroutine gsum(x)
    real(8), intent(inout) :: x
    call MPI_Allreduce(MPI_IN_PLACE, x, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
  end subroutine
end module
module physics
  use comms
contains
  subroutine residual(r)
    real(8) :: r
    r = r * 0.5
    call gsum(r)
  end subroutine
  subroutine courant(c, cells)
    real(8) :: c
    integer :: cells
    if (cells == 0) return
    call gsum(c)
    c = c / 3
  end subroutine
end module
program flow
  use physics
  implicit none
  integer :: me, it, prov
  real(8) :: r = 1, c = 1
  call MPI_Init_thread(MPI_THREAD_MULTIPLE, prov)
  call MPI_Comm_rank(MPI_COMM_WORLD, me)
  do it = 1, 50
    call courant(c, merge(0, 5, me == 2 .and. it == 4)) ! SKIPS
    call residual(r)
  end do
  call MPI_Finalize()
end program
