/* Hears an MPI library give up inside MPI_Init. Application thread.

   No error handler can be set that early. MPICH then neither exits nor raises a signal: it writes
   "cmd=abort" to the launcher, which kills all ranks alike, mostly before it has passed on MPICH's
   own message. So for the length of MPI_Init, the library's import of write leads here. Exporting a
   write of our own would burden every process for all its life. */
#include "crash/dying.h"

#include "crash/crash.h"
#include "rank/loader/dynamic.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_IMPORTS = 4, COMMAND_WITHIN_BYTES = 32 };

struct import {
    struct mg_dynamic module;
    uintptr_t *slot, original;
};

static struct import imports[MOST_IMPORTS];
static size_t import_count;
static long pmi_fd;

/* PMI-2 puts a length before the command. */
static bool is_abort(const void *buffer, size_t bytes)
{
    static const char command[] = "cmd=abort";
    return memmem(buffer, bytes < COMMAND_WITHIN_BYTES ? bytes : COMMAND_WITHIN_BYTES, command,
                  sizeof command - 1);
}

static ssize_t listening_write(int fd, const void *buffer, size_t bytes)
{
    if (fd == pmi_fd && is_abort(buffer, bytes))
        mg_crash_report_mpi(MG_DEATH_MPI_ERROR, 0, 0,
                            "the library asked the launcher to abort the job");
    return write(fd, buffer, bytes);
}

static void listen_to(const struct mg_dynamic *module)
{
    struct mg_import import;

    for (size_t position = 0; mg_dynamic_next_import(module, &position, &import);) {
        if (import.kind != MG_IMPORT_CALL || strcmp(import.name, "write") != 0 ||
            *import.slot == (uintptr_t)listening_write || import_count == MOST_IMPORTS)
            continue;
        imports[import_count] = (struct import){ *module, import.slot, *import.slot };
        import_count +=
            mg_dynamic_store(module, import.slot, *import.slot, (uintptr_t)listening_write);
    }
}

void mg_pmi_abort_listen(void)
{
    const char *descriptor = getenv("PMI_FD");
    struct mg_dynamic module;

    if (!descriptor || !*descriptor)
        return;
    pmi_fd = strtol(descriptor, NULL, 10);
    for (size_t index = 0; mg_dynamic_by_index(index, &module); index++)
        if (mg_dynamic_is_mpi(&module))
            listen_to(&module);
}

/* A profiler that has taken the slot since then keeps it. */
void mg_pmi_abort_stop(void)
{
    while (import_count) {
        const struct import *import = &imports[--import_count];
        mg_dynamic_store(&import->module, import->slot, (uintptr_t)listening_write,
                         import->original);
    }
}
