/* Parallel HDF5, where rank 1 has no rows. It must still join the collective write, with an empty
   selection; the guilty one skips it. See scenario.h. */
#include "scenario.h"

#include <hdf5.h>

static void write_rows(void)
{
    const hsize_t rows = 3, one = 1, row = (hsize_t)me;
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);

    H5Pset_fapl_mpio(access, WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    hid_t file = H5Fcreate("rows.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t whole = H5Screate_simple(1, &rows, NULL), mine = H5Screate_simple(1, &one, NULL);
    hid_t data =
        H5Dcreate2(file, "rows", H5T_NATIVE_INT, whole, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);

    H5Sselect_hyperslab(whole, H5S_SELECT_SET, &row, NULL, &one, NULL);
    if (me == 1) {
        H5Sselect_none(whole);
        H5Sselect_none(mine);
    }
    late(1);
    if (me != 1 || !guilty)
        H5Dwrite(data, H5T_NATIVE_INT, mine, whole, transfer, &me); /* WRITE */
    H5Dclose(data);
    H5Sclose(mine);
    H5Sclose(whole);
    H5Pclose(transfer);
    H5Pclose(access);
    H5Fclose(file); /* CLOSE */
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = { SCENARIO(write_rows), { 0 } };
    return run_scenarios(argc, argv, MPI_THREAD_SINGLE, scenarios);
}
