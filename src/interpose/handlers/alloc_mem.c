/* Puts MPI_Alloc_mem and MPI_Win_allocate under the allocator guard, since an MPI library may have
   an allocator of its own. Application thread. */
#include "interpose/objects/backend.h"
#include "malloc_guard/malloc_guard.h"

enum { NULL_PAGE_BYTES = 4096 };

static mg_fn_Alloc_mem *next_alloc_mem;
static mg_fn_Free_mem *next_free_mem;
static mg_fn_Win_allocate *next_win_allocate, *next_win_allocate_shared;

/* Through the layers, which show the handlers as the program set them. */
#define LAYERED(name) ((mg_fn_##name *)mg_next[MG_CALL_##name])

static bool errors_are_fatal(MPI_Comm comm)
{
    MPI_Errhandler handler;
    if (LAYERED(Comm_get_errhandler)(comm, &handler) != MPI_SUCCESS)
        return true;
    bool fatal = handler == MPI_ERRORS_ARE_FATAL;
    LAYERED(Errhandler_free)(&handler);
    return fatal;
}

/* An error that belongs to no object goes to MPI_COMM_WORLD up to MPI 3, and to MPI_COMM_SELF from
   MPI 4 on, but libraries changed over at other versions. So it goes where the program listens. */
static int raise_no_memory(void)
{
    bool only_self_listens = errors_are_fatal(MPI_COMM_WORLD) && !errors_are_fatal(MPI_COMM_SELF);
    LAYERED(Comm_call_errhandler)
    (only_self_listens ? MPI_COMM_SELF : MPI_COMM_WORLD, MPI_ERR_NO_MEM);
    return MPI_ERR_NO_MEM;
}

/* A program that uses only sessions has no MPI_COMM_WORLD. There MPI must refuse the request
   itself. */
static bool has_world(void)
{
    int initialized = 0, finalized = 1;
    MG_REAL(Initialized)(&initialized);
    MG_REAL(Finalized)(&finalized);
    return initialized && !finalized;
}

static int guard_alloc_mem(MPI_Aint bytes, MPI_Info info, void *result)
{
    if (bytes <= 0 || !result)
        return next_alloc_mem(bytes, info, result);
    if (!mg_malloc_before_alloc_mem((size_t)bytes) && has_world())
        return raise_no_memory();

    /* When its malloc fails, MPICH 4.0 reports success and returns null plus a header. */
    int status = next_alloc_mem(bytes, info, result);
    void *block = status == MPI_SUCCESS ? *(void **)result : NULL;
    bool got_block = (uintptr_t)block >= NULL_PAGE_BYTES;
    mg_malloc_after_alloc_mem(got_block ? block : NULL, (size_t)bytes);
    return !got_block && status == MPI_SUCCESS && has_world() ? raise_no_memory() : status;
}

static int guard_free_mem(void *block)
{
    mg_malloc_before_free_mem(block);
    return next_free_mem(block);
}

/* MPICH 4.0 does not fail on a window that cannot fit, but stays in the call. */
static int guard_win_allocate(MPI_Aint bytes, int unit, MPI_Info info, MPI_Comm comm, void *base,
                              MPI_Win *win)
{
    if (bytes > 0)
        mg_malloc_before_window((size_t)bytes);
    return next_win_allocate(bytes, unit, info, comm, base, win);
}

static int guard_win_allocate_shared(MPI_Aint bytes, int unit, MPI_Info info, MPI_Comm comm,
                                     void *base, MPI_Win *win)
{
    if (bytes > 0)
        mg_malloc_before_window((size_t)bytes);
    return next_win_allocate_shared(bytes, unit, info, comm, base, win);
}

void mg_alloc_mem_install(void)
{
    next_alloc_mem = MG_LAYER(Alloc_mem, guard_alloc_mem);
    next_free_mem = MG_LAYER(Free_mem, guard_free_mem);
    next_win_allocate = MG_LAYER(Win_allocate, guard_win_allocate);
    next_win_allocate_shared = MG_LAYER(Win_allocate_shared, guard_win_allocate_shared);
}
