/* Stands for a program with its MPI linked in. */
int PMPI_Init(int *argc, char ***argv)
{
    return !argc || !argv;
}

int main(int argc, char **argv)
{
    return PMPI_Init(&argc, &argv);
}
