/* Hears an MPI library give up inside MPI_Init. Application thread.

   No error handler can be set that early. MPICH then neither exits nor raises a signal: it writes
   "cmd=abort" to the launcher, which kills all ranks alike, mostly before it has passed on MPICH's
   own message. So for the length of MPI_Init, the library's import of write leads here. Exporting a
   write of our own would burden every process for all its life. */
#include "crash/pmi_abort.h"

#include "crash/crash.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_IMPORTS = 4, COMMAND_WITHIN_BYTES = 32 };

struct import {
    uintptr_t *slot, original;
    bool read_only;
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

static bool store(const struct import *import, uintptr_t function)
{
    uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
    void *page = (void *)((uintptr_t)import->slot & -page_bytes);

    if (import->read_only && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0)
        return false;
    __atomic_store_n(import->slot, function, __ATOMIC_RELEASE);
    if (import->read_only)
        mprotect(page, page_bytes, PROT_READ);
    return true;
}

static const Elf64_Phdr *find_segment(const struct dl_phdr_info *module, uint32_t type)
{
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == type)
            return &module->dlpi_phdr[i];
    return NULL;
}

/* The loader protects whole pages only, and leaves the segment's last part of a page writable. */
static bool is_read_only(const struct dl_phdr_info *module, uintptr_t address)
{
    const Elf64_Phdr *relro = find_segment(module, PT_GNU_RELRO);
    uintptr_t page_mask = -(uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t start = relro ? module->dlpi_addr + relro->p_vaddr : 0;

    return relro && address >= (start & page_mask) &&
           address < ((start + relro->p_memsz) & page_mask);
}

static uintptr_t dynamic_value(const struct dl_phdr_info *module, int64_t tag)
{
    const Elf64_Phdr *dynamic = find_segment(module, PT_DYNAMIC);
    const Elf64_Dyn *entry = dynamic ? (const void *)(module->dlpi_addr + dynamic->p_vaddr) : NULL;

    for (; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader has made these absolute, unless the module's dynamic section is read-only. */
static const void *dynamic_table(const struct dl_phdr_info *module, int64_t tag)
{
    uintptr_t address = dynamic_value(module, tag);
    return (const void *)(address && address < module->dlpi_addr ? module->dlpi_addr + address
                                                                 : address);
}

/* Null in a library that calls without a procedure linkage table. */
static uintptr_t *find_import(const struct dl_phdr_info *module, const char *name)
{
    const Elf64_Rela *jumps = dynamic_table(module, DT_JMPREL);
    const Elf64_Sym *symbols = dynamic_table(module, DT_SYMTAB);
    const char *names = dynamic_table(module, DT_STRTAB);
    size_t count = dynamic_value(module, DT_PLTRELSZ) / sizeof *jumps;

    if (!jumps || !symbols || !names || dynamic_value(module, DT_PLTREL) != DT_RELA)
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (strcmp(names + symbols[ELF64_R_SYM(jumps[i].r_info)].st_name, name) == 0)
            return (uintptr_t *)(module->dlpi_addr + jumps[i].r_offset);
    return NULL;
}

void mg_pmi_abort_listen(const struct dl_phdr_info *module)
{
    const char *descriptor = getenv("PMI_FD");
    uintptr_t *slot = descriptor && *descriptor ? find_import(module, "write") : NULL;

    if (!slot || *slot == (uintptr_t)listening_write || import_count == MOST_IMPORTS)
        return;
    pmi_fd = strtol(descriptor, NULL, 10);
    imports[import_count] = (struct import){ slot, *slot, is_read_only(module, (uintptr_t)slot) };
    import_count += store(&imports[import_count], (uintptr_t)listening_write);
}

/* A profiler that has taken the slot since then keeps it. */
void mg_pmi_abort_stop(void)
{
    while (import_count) {
        const struct import *import = &imports[--import_count];
        if (*import->slot == (uintptr_t)listening_write)
            store(import, import->original);
    }
}
