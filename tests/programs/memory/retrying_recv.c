/* An MPI_Recv that asks for memory until it gets some, as Open MPI's free lists do. */
#include "replace.h"

#include <stdlib.h>

static int receive(void)
{
    while (!malloc(3000000000))
        continue;
    return 0;
}

__attribute__((constructor)) static void start(void)
{
    replace("PMPI_Recv", receive);
}
