/* A Fortran user-defined sum for a datatype of one integer at an absolute address. */
#include <stdint.h>

static intptr_t displacement;

void set_displacement_(const intptr_t *address)
{
    displacement = *address;
}

void absolute_sum_(char *in, char *inout, const int *count, const int *datatype)
{
    (void)datatype;
    for (int i = 0; i < *count; i++)
        ((int *)(inout + displacement))[i] += ((int *)(in + displacement))[i];
}
