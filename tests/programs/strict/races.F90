! One-sided calls and wildcards through one Fortran binding, on 3 ranks. See guilty.c for the
! marks. Every other call is correct.
#ifdef F08
#define HANDLE(kind) type(kind)
#define STATUS_OF(name) type(MPI_Status) :: name
#define SOURCE_OF(name) name%MPI_SOURCE
#else
#define HANDLE(kind) integer
#define STATUS_OF(name) integer :: name(MPI_STATUS_SIZE)
#define SOURCE_OF(name) name(MPI_SOURCE)
#endif

module races
#if defined(F08)
  use mpi_f08
#elif !defined(MPIF_H)
  use mpi
#endif
  implicit none
#ifdef MPIF_H
  include 'mpif.h'
#endif
  integer(MPI_ADDRESS_KIND), parameter :: at0 = 0, at1 = 1, at2 = 2, bytes = 64
  HANDLE(MPI_Win) :: win
  HANDLE(MPI_Comm) :: comm
  integer, volatile :: memory(16) = 0, value = 1, result = 0
  integer :: me, e

contains

  subroutine fences()
    call MPI_Win_create(memory, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
    call MPI_Win_fence(0, win, e)
    call MPI_Put(value, 1, MPI_INTEGER, 0, at0 + me, 1, MPI_INTEGER, win, e)
    call MPI_Accumulate(value, 1, MPI_INTEGER, 1, at0, 1, MPI_INTEGER, MPI_SUM, win, e)
    call MPI_Win_fence(0, win, e)
    if (me > 0) call MPI_Put(value, 1, MPI_INTEGER, 0, at1, 1, MPI_INTEGER, win, e) ! EXPECT access-conflict 1-2: bytes 4 to 7 of rank 0's window
    call MPI_Win_fence(0, win, e)
    if (me == 0) then
      call MPI_Put(value, 1, MPI_INTEGER, 1, at2, 1, MPI_INTEGER, win, e)
      call MPI_Get(result, 1, MPI_INTEGER, 1, at2, 1, MPI_INTEGER, win, e) ! EXPECT access-conflict 0: MPI_Put on rank 0 writes
    end if
    call MPI_Win_fence(0, win, e)
    call MPI_Put(value, 1, MPI_INTEGER, mod(me + 1, 3), at0, 1, MPI_INTEGER, win, e) ! EXPECT send-buffer-changed 0-2: changed
    value = value + 1
    call MPI_Get(result, 1, MPI_INTEGER, 0, at2, 1, MPI_INTEGER, win, e) ! EXPECT receive-buffer-changed 0-2: changed
    result = -5
    call MPI_Win_fence(0, win, e)
    if (me == 1) call MPI_Put(value, 1, MPI_INTEGER, 2, at0, 1, MPI_INTEGER, win, e)
    call MPI_Win_fence(MPI_MODE_NOPRECEDE, win, e) ! EXPECT false-assertion 1: MPI_Put to complete
    call MPI_Win_fence(0, win, e)
    call MPI_Win_free(win, e)
  end subroutine

  subroutine posts_and_locks()
    HANDLE(MPI_Group) :: world, peers

    call MPI_Win_create(memory, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
    call MPI_Comm_group(MPI_COMM_WORLD, world, e)
    if (me == 0) then
      call MPI_Group_excl(world, 1, [0], peers, e)
      call MPI_Win_post(peers, 0, win, e)
      call MPI_Win_wait(win, e)
    else
      call MPI_Group_incl(world, 1, [0], peers, e)
      call MPI_Win_start(peers, 0, win, e)
      call MPI_Put(value, 1, MPI_INTEGER, 0, at0 + me, 1, MPI_INTEGER, win, e)
      call MPI_Put(value, 1, MPI_INTEGER, 0, at0, 1, MPI_INTEGER, win, e) ! EXPECT access-conflict 1-2: bytes 0 to 3
      call MPI_Win_complete(win, e)
    end if
    call MPI_Group_free(peers, e)
    call MPI_Group_free(world, e)
    call MPI_Barrier(MPI_COMM_WORLD, e)
    call MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win, e)
    call MPI_Put(value, 1, MPI_INTEGER, 0, at0, 1, MPI_INTEGER, win, e)
    call MPI_Win_unlock(0, win, e)
    call MPI_Barrier(MPI_COMM_WORLD, e)
    call MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win, e)
    if (me > 0) call MPI_Put(value, 1, MPI_INTEGER, 0, at2, 1, MPI_INTEGER, win, e) ! EXPECT access-conflict 1-2: bytes 8 to 11
    call MPI_Win_unlock(0, win, e)
    call MPI_Win_free(win, e)
  end subroutine

  subroutine expose_local()
    integer :: local(16)

    call MPI_Win_create(local, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, e) ! UNOPTIMISED EXPECT window-memory 0-2: a function that returned
  end subroutine

  subroutine fence_and_free()
    call MPI_Win_fence(0, win, e)
    call MPI_Win_free(win, e)
  end subroutine

  subroutine window_memory()
    integer :: short(4), whole(16)
    integer, allocatable :: grown(:)

    call MPI_Win_create(whole, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
    call fence_and_free()
    call MPI_Win_create(short, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, e) ! EXPECT window-memory 0-2: past the variable 'short'
    call fence_and_free()
    call expose_local()
    call fence_and_free()
    allocate(grown(16))
    call MPI_Win_create(grown, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, e) ! EXPECT window-memory 0-2: freed before MPI_Win_fence
    deallocate(grown)
    call fence_and_free()
  end subroutine

  ! Rank 2 waits for a file, so that rank 1's message comes first.
  logical function receives_numbers()
    integer :: unit, failure

    call MPI_Comm_free(comm, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, comm, e)
    call MPI_Barrier(MPI_COMM_WORLD, e)
    receives_numbers = me == 0
    failure = merge(1, 0, me == 2)
    do while (failure /= 0)
      open(newunit=unit, file='go', status='old', iostat=failure)
    end do
    if (me == 2) close(unit, status='delete')
    if (me > 0) call MPI_Send(me, 1, MPI_INTEGER, 0, 0, comm, e)
    if (me == 1) open(newunit=unit, file='go', status='new')
    if (me == 1) close(unit)
  end function

  subroutine wildcard_race()
    integer :: got(2), total

    if (.not. receives_numbers()) return
    call MPI_Recv(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE, e) ! EXPECT wildcard-race 0: could have taken rank 2's
    total = got(1)
    print *, 'got', got(1), &
      total
    CALL MPI_RECV(GOT, 1, MPI_INTEGER, 2, 0, & ! the rest is on the next line
                  comm, MPI_STATUS_IGNORE, e)
    if (total + got(1) /= 3) error stop
  end subroutine

  subroutine wildcard_by_the_data()
    integer :: got

    if (.not. receives_numbers()) return
    call MPI_Recv(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE, e)
    if (GOT == 1) then
      call MPI_Recv(got, 1, MPI_INTEGER, 2, 0, comm, MPI_STATUS_IGNORE, e)
    else
      call MPI_Recv(got, 1, MPI_INTEGER, 1, 0, comm, MPI_STATUS_IGNORE, e)
    end if
  end subroutine

  subroutine wildcard_by_an_inner_procedure()
    STATUS_OF(status)
    integer :: got

    if (.not. receives_numbers()) return
    call MPI_Recv(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, comm, status, e)
    call MPI_Recv(got, 1, MPI_INTEGER, the_other(), 0, comm, MPI_STATUS_IGNORE, e)
  contains
    integer function the_other()
      the_other = 3 - SOURCE_OF(status)
    end function
  end subroutine
end module

program main
  use races

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, e)
  call fences()
  call posts_and_locks()
  call window_memory()
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, e)
  call wildcard_race()
  call wildcard_by_the_data()
  call wildcard_by_an_inner_procedure()
  call MPI_Comm_free(comm, e)
  call MPI_Finalize(e)
  print '(a)', 'OK'
end program
