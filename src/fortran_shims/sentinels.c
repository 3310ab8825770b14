/* Finds the Fortran sentinels of Open MPI and the MPICH family by their symbols. Application
 * thread. */
#include "fortran_shims/sentinels.h"

#include "rank/loader/dynamic.h"

#include <dlfcn.h>
#include <stddef.h>

enum { MOST_KNOWN = 128 };

static const struct {
    char symbol[52];
    uint8_t offset; /* in a common block */
    uint8_t sentinel;
} symbols[] = {
    /* Open MPI, all bindings. */
    { "mpi_fortran_bottom_", 0, MG_SENTINEL_BOTTOM },
    { "mpi_fortran_in_place_", 0, MG_SENTINEL_IN_PLACE },
    { "mpi_fortran_status_ignore_", 0, MG_SENTINEL_STATUS_IGNORE },
    { "mpi_fortran_statuses_ignore_", 0, MG_SENTINEL_STATUSES_IGNORE },
    { "mpi_fortran_errcodes_ignore_", 0, MG_SENTINEL_ERRCODES_IGNORE },
    { "mpi_fortran_unweighted_", 0, MG_SENTINEL_UNWEIGHTED },
    { "mpi_fortran_weights_empty_", 0, MG_SENTINEL_WEIGHTS_EMPTY },
    { "mpi_fortran_argv_null_", 0, MG_SENTINEL_ARGV_NULL },
    { "mpi_fortran_argvs_null_", 0, MG_SENTINEL_ARGVS_NULL },
    /* MPICH, mpif.h and the mpi module. */
    { "mpipriv1_", 0, MG_SENTINEL_BOTTOM },
    { "mpipriv1_", 4, MG_SENTINEL_IN_PLACE },
    { "mpipriv1_", 8, MG_SENTINEL_STATUS_IGNORE },
    { "mpipriv2_", 0, MG_SENTINEL_STATUSES_IGNORE },
    { "mpipriv2_", 20, MG_SENTINEL_ERRCODES_IGNORE },
    { "mpifcmb5_", 0, MG_SENTINEL_UNWEIGHTED },
    { "mpifcmb9_", 0, MG_SENTINEL_WEIGHTS_EMPTY },
    { "mpiprivc_", 0, MG_SENTINEL_ARGVS_NULL },
    { "mpiprivc_", 1, MG_SENTINEL_ARGV_NULL },
    /* MPICH, mpi_f08. */
    { "MPIR_F08_MPI_BOTTOM", 0, MG_SENTINEL_BOTTOM },
    { "MPIR_F08_MPI_IN_PLACE", 0, MG_SENTINEL_IN_PLACE },
    { "MPIR_F08_MPI_STATUS_IGNORE_OBJ", 0, MG_SENTINEL_STATUS_IGNORE },
    { "MPIR_F08_MPI_STATUSES_IGNORE_OBJ", 0, MG_SENTINEL_STATUSES_IGNORE },
    { "__mpi_f08_link_constants_MOD_mpi_errcodes_ignore", 0, MG_SENTINEL_ERRCODES_IGNORE },
    { "__mpi_f08_link_constants_MOD_mpi_unweighted", 0, MG_SENTINEL_UNWEIGHTED },
    { "__mpi_f08_link_constants_MOD_mpi_weights_empty", 0, MG_SENTINEL_WEIGHTS_EMPTY },
    { "__mpi_f08_link_constants_MOD_mpi_argv_null", 0, MG_SENTINEL_ARGV_NULL },
    { "__mpi_f08_link_constants_MOD_mpi_argvs_null", 0, MG_SENTINEL_ARGVS_NULL },
    /* The same, as Intel's compilers name them. */
    { "mpi_f08_link_constants_mp_mpi_errcodes_ignore_", 0, MG_SENTINEL_ERRCODES_IGNORE },
    { "mpi_f08_link_constants_mp_mpi_unweighted_", 0, MG_SENTINEL_UNWEIGHTED },
    { "mpi_f08_link_constants_mp_mpi_weights_empty_", 0, MG_SENTINEL_WEIGHTS_EMPTY },
    { "mpi_f08_link_constants_mp_mpi_argv_null_", 0, MG_SENTINEL_ARGV_NULL },
    { "mpi_f08_link_constants_mp_mpi_argvs_null_", 0, MG_SENTINEL_ARGVS_NULL },
};

/* Only ever appended to, so threads need no lock to read it. */
static struct {
    const void *address;
    size_t symbol;
} known[MOST_KNOWN];
static unsigned known_count;

uint8_t mg_sentinel_filter[1 << MG_SENTINEL_FILTER_BITS];

/* A plug-in may have been unloaded, and its addresses used again for anything. */
static bool is_still_loaded(const char *address, size_t symbol)
{
    struct mg_dynamic module;

    return mg_dynamic_by_address(address, &module) &&
           mg_dynamic_symbol(&module, symbols[symbol].symbol) == address - symbols[symbol].offset;
}

enum mg_sentinel mg_sentinel_identify(const void *address)
{
    unsigned count = __atomic_load_n(&known_count, __ATOMIC_RELAXED);

    for (unsigned i = 0; i < count && i < MOST_KNOWN; i++)
        if (__atomic_load_n(&known[i].address, __ATOMIC_ACQUIRE) == address && address &&
            is_still_loaded(address, known[i].symbol))
            return symbols[known[i].symbol].sentinel;
    return MG_SENTINEL_NONE;
}

const char *mg_sentinel_name(enum mg_sentinel sentinel)
{
    static const char names[][20] = {
        [MG_SENTINEL_BOTTOM] = "MPI_BOTTOM",
        [MG_SENTINEL_IN_PLACE] = "MPI_IN_PLACE",
        [MG_SENTINEL_STATUS_IGNORE] = "MPI_STATUS_IGNORE",
        [MG_SENTINEL_STATUSES_IGNORE] = "MPI_STATUSES_IGNORE",
        [MG_SENTINEL_ERRCODES_IGNORE] = "MPI_ERRCODES_IGNORE",
        [MG_SENTINEL_UNWEIGHTED] = "MPI_UNWEIGHTED",
        [MG_SENTINEL_WEIGHTS_EMPTY] = "MPI_WEIGHTS_EMPTY",
        [MG_SENTINEL_ARGV_NULL] = "MPI_ARGV_NULL",
        [MG_SENTINEL_ARGVS_NULL] = "MPI_ARGVS_NULL",
    };
    return names[sentinel];
}

static bool has_symbol(const struct mg_dynamic *module, size_t symbol)
{
    static uint32_t hashes[MG_LENGTH(symbols)];
    struct mg_hashed_name name = { symbols[symbol].symbol,
                                   __atomic_load_n(&hashes[symbol], __ATOMIC_RELAXED) };

    if (!name.gnu_hash) {
        name = mg_dynamic_hash(name.text);
        __atomic_store_n(&hashes[symbol], name.gnu_hash, __ATOMIC_RELAXED);
    }
    return mg_dynamic_has(module, &name);
}

void mg_sentinel_learn(const struct mg_dynamic *module)
{
    for (size_t i = 0; i < MG_LENGTH(symbols); i++) {
        if (!has_symbol(module, i))
            continue;

        /* The live one is often another module's, such as the program's. */
        const char *block = mg_dynamic_dlsym(module, RTLD_DEFAULT, symbols[i].symbol);
        const char *address = block ? block + symbols[i].offset : NULL;

        if (!address || mg_sentinel_identify(address) != MG_SENTINEL_NONE)
            continue;
        unsigned slot = __atomic_fetch_add(&known_count, 1, __ATOMIC_RELAXED);
        if (slot >= MOST_KNOWN)
            return;
        known[slot].symbol = i;
        __atomic_store_n(&known[slot].address, address, __ATOMIC_RELEASE);
        mg_sentinel_filter[mg_sentinel_hash(address)] = 1;
    }
}
