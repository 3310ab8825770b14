C     A wildcard race and its correct look-alike in fixed form, on 3
C     ranks. Rank 2 waits for a file, so that rank 1's message is first.
      PROGRAM MAIN
      INCLUDE 'mpif.h'
      INTEGER ME, E
      CALL MPI_INIT(E)
      CALL MPI_COMM_RANK(MPI_COMM_WORLD, ME, E)
      IF (ME .EQ. 0) CALL RACES
      IF (ME .GT. 0) CALL SENDS(ME, 0)
      CALL MPI_BARRIER(MPI_COMM_WORLD, E)
      IF (ME .EQ. 0) CALL ADAPTS
      IF (ME .GT. 0) CALL SENDS(ME, 1)
      CALL MPI_FINALIZE(E)
      PRINT '(A)', 'OK'
      END

      SUBROUTINE SENDS(ME, ITAG)
      INCLUDE 'mpif.h'
      INTEGER E
   10 IF (ME .EQ. 2) OPEN(7, FILE='go', STATUS='OLD', ERR=10)
      IF (ME .EQ. 2) CLOSE(7, STATUS='DELETE')
      CALL MPI_SEND(ME, 1, MPI_INTEGER, 0, ITAG, MPI_COMM_WORLD, E)
      IF (ME .EQ. 1) OPEN(7, FILE='go', STATUS='NEW')
      IF (ME .EQ. 1) CLOSE(7)
      END

      SUBROUTINE RACES
      INCLUDE 'mpif.h'
      INTEGER GOT, E, STATUS(MPI_STATUS_SIZE)
      CALL MPI_RECV(GOT, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0,
     &              MPI_COMM_WORLD, STATUS, E) ! EXPECT wildcard-race 0: rank 2's
C     GOT IS ONLY PRINTED.
      WRITE (*, *) GOT
      CALL MPI_RECV(GOT, 1, MPI_INTEGER, 2, 0,
     1              MPI_COMM_WORLD, STATUS, E)
      END

      SUBROUTINE ADAPTS
      INCLUDE 'mpif.h'
      INTEGER GOT, E, STATUS(MPI_STATUS_SIZE)
      CALL MPI_RECV(GOT, 1, MPI_INTEGER, MPI_ANY_SOURCE, 1,
     &              MPI_COMM_WORLD, STATUS, E)
      CALL MPI_RECV(GOT, 1, MPI_INTEGER, 3 -
     &              GOT, 1, MPI_COMM_WORLD, STATUS, E)
      END
