/* Prints those of its arguments that the front library takes for MPI calls. */
#include "preload/names.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (mg_name_is_call(argv[i]))
            puts(argv[i]);
    return 0;
}
