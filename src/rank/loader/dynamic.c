/* Reads the dynamic sections of loaded modules. Application thread. */
#include "rank/loader/dynamic.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#if defined(__x86_64__)
#define RELOCATION(x86_64, aarch64) R_X86_64_##x86_64
#else
#define RELOCATION(x86_64, aarch64) R_AARCH64_##aarch64
#endif

static const Elf64_Phdr *find_segment(const struct mg_dynamic *module, uint32_t type,
                                      uintptr_t address)
{
    for (size_t i = 0; i < module->segment_count; i++) {
        const Elf64_Phdr *segment = &module->segments[i];
        if (segment->p_type == type && address - module->base - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool mg_dynamic_holds(const struct mg_dynamic *module, uintptr_t address)
{
    return find_segment(module, PT_LOAD, address);
}

/* The loader has made a table's address absolute, unless the dynamic section is read-only. */
static const void *table_at(const struct mg_dynamic *module, uintptr_t address)
{
    return (const void *)(address && address < module->base ? module->base + address : address);
}

static void read_entries(struct mg_dynamic *module)
{
    uintptr_t values[DT_INIT_ARRAYSZ + 1] = { 0 }, relative_count = 0;

    for (size_t i = 0; i < module->segment_count; i++)
        if (module->segments[i].p_type == PT_DYNAMIC)
            module->entries = (const void *)(module->base + module->segments[i].p_vaddr);
    for (const Elf64_Dyn *entry = module->entries; entry && entry->d_tag != DT_NULL; entry++) {
        if ((uint64_t)entry->d_tag <= DT_INIT_ARRAYSZ)
            values[entry->d_tag] = entry->d_un.d_val;
        else if (entry->d_tag == DT_GNU_HASH)
            module->gnu_hash = table_at(module, entry->d_un.d_ptr);
        else if (entry->d_tag == DT_RELACOUNT)
            relative_count = entry->d_un.d_val;
    }
    module->symbols = table_at(module, values[DT_SYMTAB]);
    module->names = table_at(module, values[DT_STRTAB]);
    module->soname = values[DT_SONAME] ? module->names + values[DT_SONAME] : module->path;
    module->hash = table_at(module, values[DT_HASH]);
    module->init = values[DT_INIT] ? module->base + values[DT_INIT] : 0;
    module->has_constructors = values[DT_INIT] || values[DT_INIT_ARRAYSZ];
    if (values[DT_RELA]) {
        module->relocations[0] = table_at(module, values[DT_RELA]);
        module->relocations[0] += relative_count;
        module->relocation_counts[0] = values[DT_RELASZ] / sizeof(Elf64_Rela) - relative_count;
    }
    module->relocations[1] = table_at(module, values[DT_JMPREL]);
    module->relocation_counts[1] = values[DT_PLTRELSZ] / sizeof(Elf64_Rela);
}

struct search {
    mg_dynamic_match_fn *matches;
    const void *key;
    struct mg_dynamic *module;
    bool needs_entries; /* to match; they are the costly part */
    size_t index;
};

static int visit(struct dl_phdr_info *info, size_t info_bytes, void *context)
{
    struct search *search = context;

    (void)info_bytes;
    *search->module = (struct mg_dynamic){ .base = info->dlpi_addr,
                                           .index = search->index++,
                                           .path = info->dlpi_name,
                                           .segments = info->dlpi_phdr,
                                           .segment_count = info->dlpi_phnum };
    if (search->needs_entries)
        read_entries(search->module);
    bool found = search->matches(search->module, search->key);
    if (found && !search->needs_entries)
        read_entries(search->module);
    return found;
}

bool mg_dynamic_find(mg_dynamic_match_fn *matches, const void *key, struct mg_dynamic *module)
{
    return dl_iterate_phdr(visit, &(struct search){ matches, key, module, true, 0 });
}

static bool has_index(const struct mg_dynamic *module, const void *index)
{
    return module->index == *(const size_t *)index;
}

bool mg_dynamic_by_index(size_t index, struct mg_dynamic *module)
{
    return dl_iterate_phdr(visit, &(struct search){ has_index, &index, module, false, 0 });
}

static bool has_address(const struct mg_dynamic *module, const void *address)
{
    return mg_dynamic_holds(module, (uintptr_t)address);
}

bool mg_dynamic_by_address(const void *address, struct mg_dynamic *module)
{
    return dl_iterate_phdr(visit, &(struct search){ has_address, address, module, false, 0 });
}

bool mg_dynamic_needs(const struct mg_dynamic *module, const struct mg_dynamic *library)
{
    for (const Elf64_Dyn *entry = module->entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            strcmp(module->names + entry->d_un.d_val, library->soname) == 0)
            return true;
    return false;
}

static int read_counts(struct dl_phdr_info *info, size_t info_bytes, void *counts)
{
    (void)info_bytes;
    *(struct mg_load_counts *)counts = (struct mg_load_counts){ info->dlpi_adds, info->dlpi_subs };
    return 1;
}

struct mg_load_counts mg_dynamic_count_loads(void)
{
    struct mg_load_counts counts = { 0 };

    dl_iterate_phdr(read_counts, &counts);
    return counts;
}

static bool defines(const struct mg_dynamic *module, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &module->symbols[index];
    unsigned type = ELF64_ST_TYPE(symbol->st_info);

    return symbol->st_shndx != SHN_UNDEF && symbol->st_value && type != STT_GNU_IFUNC &&
           type != STT_TLS && strcmp(module->names + symbol->st_name, name) == 0;
}

/* The table has four words of header, a Bloom filter, the buckets, and the chains. */
static uint32_t search_gnu_hash(const struct mg_dynamic *module, const char *name)
{
    const uint32_t *table = module->gnu_hash, *buckets = table + 4 + 2 * (size_t)table[2];
    const uint32_t *chains = buckets + table[0];
    uint32_t hash = 5381;

    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    for (uint32_t index = table[0] ? buckets[hash % table[0]] : 0; index; index++) {
        uint32_t link = chains[index - table[1]];
        if ((link | 1) == (hash | 1) && defines(module, index, name))
            return index;
        if (link & 1)
            break;
    }
    return 0;
}

static uint32_t search_hash(const struct mg_dynamic *module, const char *name)
{
    const uint32_t *table = module->hash, *buckets = table + 2, *chains = buckets + table[0];
    uint32_t hash = 0;

    for (const char *letter = name; *letter; letter++) {
        hash = (hash << 4) + (unsigned char)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t index = table[0] ? buckets[hash % table[0]] : 0;
    while (index && !defines(module, index, name))
        index = chains[index];
    return index;
}

const Elf64_Sym *mg_dynamic_entry(const struct mg_dynamic *module, const char *name)
{
    uint32_t index = module->gnu_hash ? search_gnu_hash(module, name)
                     : module->hash   ? search_hash(module, name)
                                      : 0;
    return index ? &module->symbols[index] : NULL;
}

void *mg_dynamic_symbol(const struct mg_dynamic *module, const char *name)
{
    const Elf64_Sym *symbol = mg_dynamic_entry(module, name);

    return symbol ? (void *)(module->base + symbol->st_value) : NULL;
}

bool mg_dynamic_defines(const struct mg_dynamic *module, const void *name)
{
    return mg_dynamic_entry(module, name);
}

void *mg_dynamic_first_symbol(const char *name)
{
    struct mg_dynamic module;

    return mg_dynamic_find(mg_dynamic_defines, name, &module) ? mg_dynamic_symbol(&module, name)
                                                              : NULL;
}

void *mg_dynamic_next_symbol(const char *name)
{
    struct mg_dynamic module;

    mg_dynamic_by_address((void *)mg_dynamic_next_symbol, &module);
    while (mg_dynamic_by_index(module.index + 1, &module))
        if (mg_dynamic_defines(&module, name))
            return mg_dynamic_symbol(&module, name);
    return NULL;
}

bool mg_dynamic_is_mpi(const struct mg_dynamic *module)
{
    return module->path[0] && mg_dynamic_symbol(module, MG_MPI_ANCHOR);
}

static bool read_kind(const Elf64_Rela *relocation, enum mg_import_kind *kind)
{
    switch (ELF64_R_TYPE(relocation->r_info)) {
    case RELOCATION(JUMP_SLOT, JUMP_SLOT):
        *kind = MG_IMPORT_CALL;
        return true;
    case RELOCATION(GLOB_DAT, GLOB_DAT):
        *kind = MG_IMPORT_ADDRESS;
        return true;
    case RELOCATION(64, ABS64):
        *kind = MG_IMPORT_POINTER;
        return relocation->r_addend == 0;
    case RELOCATION(COPY, COPY):
        *kind = MG_IMPORT_COPY;
        return true;
    default:
        return false;
    }
}

bool mg_dynamic_next_import(const struct mg_dynamic *module, size_t *position,
                            struct mg_import *import)
{
    const size_t *counts = module->relocation_counts;

    while (*position < counts[0] + counts[1]) {
        size_t index = (*position)++;
        const Elf64_Rela *relocation = index < counts[0]
                                           ? &module->relocations[0][index]
                                           : &module->relocations[1][index - counts[0]];
        if (!read_kind(relocation, &import->kind))
            continue;
        import->symbol = &module->symbols[ELF64_R_SYM(relocation->r_info)];
        import->name = module->names + import->symbol->st_name;
        import->slot = (uintptr_t *)(module->base + relocation->r_offset);
        return true;
    }
    return false;
}

/* After relocation the loader protects whole pages, and leaves the last part of a page writable. */
static int protection_of(const struct mg_dynamic *module, uintptr_t page, uintptr_t page_bytes,
                         const Elf64_Phdr *segment)
{
    if (find_segment(module, PT_GNU_RELRO, page + page_bytes - 1))
        return PROT_READ;
    return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
           (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

struct store {
    const struct mg_dynamic *module;
    uintptr_t *word, expected, value;
    bool done;
};

static int store_once(struct dl_phdr_info *info, size_t info_bytes, void *context)
{
    struct store *store = context;
    const Elf64_Phdr *segment = find_segment(store->module, PT_LOAD, (uintptr_t)store->word);
    uintptr_t page_bytes = getauxval(AT_PAGESZ), page = (uintptr_t)store->word & -page_bytes;

    (void)info, (void)info_bytes;
    if (!segment || (uintptr_t)store->word % sizeof *store->word != 0)
        return 1;
    int protection = protection_of(store->module, page, page_bytes, segment);
    if (!(protection & PROT_WRITE) && mprotect((void *)page, page_bytes, protection | PROT_WRITE))
        return 1;
    store->done = __atomic_compare_exchange_n(store->word, &store->expected, store->value, false,
                                              __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    if (!(protection & PROT_WRITE))
        mprotect((void *)page, page_bytes, protection);
    return 1;
}

/* The lock of dl_iterate_phdr keeps one thread from protecting a page that another is writing. A
   lock of our own could deadlock with the loader's. */
bool mg_dynamic_store(const struct mg_dynamic *module, uintptr_t *word, uintptr_t expected,
                      uintptr_t value)
{
    struct store store = { module, word, expected, value, false };

    dl_iterate_phdr(store_once, &store);
    return store.done;
}
