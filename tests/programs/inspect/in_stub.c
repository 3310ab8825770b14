/* Rank 1 spins in code whose unwind rule reads the program counter, as does that of every stub in
   an x86-64 procedure linkage table. */
#include <mpi.h>

void spin_in_stub(void);

__asm__(".balign 16\n"
        ".type spin_in_stub, @function\n"
        "spin_in_stub:\n"
        ".cfi_startproc\n"
        ".cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22\n"
        "jmp spin_in_stub\n"
        ".cfi_endproc\n"
        ".size spin_in_stub, . - spin_in_stub");

int main(int argc, char **argv)
{
    int world_rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    if (world_rank == 1)
        spin_in_stub(); /* SPIN */
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
