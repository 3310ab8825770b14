# Finds the MPI libraries to build back ends for.
