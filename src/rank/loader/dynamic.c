/* Reads the dynamic sections of loaded modules. Application thread. */
#include "rank/loader/dynamic.h"

#include <string.h>

#if defined(__x86_64__)
#define RELOCATION(x86_64, aarch64) R_X86_64_##x86_64
#else
#define RELOCATION(x86_64, aarch64) R_AARCH64_##aarch64
#endif

const Elf64_Phdr *mg_dynamic_segment(const struct mg_dynamic *module, uint32_t type,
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
    return mg_dynamic_segment(module, PT_LOAD, address);
}

bool mg_dynamic_needs(const struct mg_dynamic *module, const struct mg_dynamic *library)
{
    for (const Elf64_Dyn *entry = module->entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            strcmp(module->names + entry->d_un.d_val, library->soname) == 0)
            return true;
    return false;
}

static bool defines(const struct mg_dynamic *module, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &module->symbols[index];
    unsigned type = ELF64_ST_TYPE(symbol->st_info);

    return symbol->st_shndx != SHN_UNDEF && symbol->st_value && type != STT_GNU_IFUNC &&
           type != STT_TLS && strcmp(module->names + symbol->st_name, name) == 0;
}

struct mg_hashed_name mg_dynamic_hash(const char *name)
{
    uint32_t hash = 5381;

    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    return (struct mg_hashed_name){ name, hash };
}

/* The table has four words of header, a Bloom filter, the buckets, and the chains. */
static uint32_t search_gnu_hash(const struct mg_dynamic *module, struct mg_hashed_name name)
{
    const uint32_t *table = module->gnu_hash, *buckets = table + 4 + 2 * (size_t)table[2];
    const uint32_t *chains = buckets + table[0];

    for (uint32_t index = table[0] ? buckets[name.gnu_hash % table[0]] : 0; index; index++) {
        uint32_t link = chains[index - table[1]];
        if ((link | 1) == (name.gnu_hash | 1) && defines(module, index, name.text))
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

static uint32_t search(const struct mg_dynamic *module, struct mg_hashed_name name)
{
    return module->gnu_hash ? search_gnu_hash(module, name)
           : module->hash   ? search_hash(module, name.text)
                            : 0;
}

const Elf64_Sym *mg_dynamic_entry(const struct mg_dynamic *module, const char *name)
{
    uint32_t index = search(module, mg_dynamic_hash(name));

    return index ? &module->symbols[index] : NULL;
}

void *mg_dynamic_symbol(const struct mg_dynamic *module, const char *name)
{
    const Elf64_Sym *symbol = mg_dynamic_entry(module, name);

    return symbol ? (void *)(module->base + symbol->st_value) : NULL;
}

bool mg_dynamic_has(const struct mg_dynamic *module, const void *hashed_name)
{
    return search(module, *(const struct mg_hashed_name *)hashed_name);
}

bool mg_dynamic_by_symbol(size_t first, const char *name, struct mg_dynamic *module)
{
    struct mg_hashed_name hashed = mg_dynamic_hash(name);

    return mg_dynamic_find_from(first, mg_dynamic_has, &hashed, module);
}

void *mg_dynamic_first_symbol(const char *name)
{
    struct mg_dynamic module;

    return mg_dynamic_by_symbol(0, name, &module) ? mg_dynamic_symbol(&module, name) : NULL;
}

void *mg_dynamic_next_symbol(const char *name)
{
    struct mg_dynamic module;

    mg_dynamic_by_address((void *)mg_dynamic_next_symbol, &module);
    return mg_dynamic_by_symbol(module.index + 1, name, &module) ? mg_dynamic_symbol(&module, name)
                                                                 : NULL;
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

/* Returns the first relocation whose symbol passes, or `end`. A large program has a hundred
   thousand, and this loop is all that most of them cost. */
static const Elf64_Rela *skip_unwanted(const struct mg_dynamic *module,
                                       const struct mg_name_filter *filter,
                                       const Elf64_Rela *relocation, const Elf64_Rela *end)
{
    size_t last = module->names_bytes - MG_NAME_FILTER_LETTERS;

    for (; relocation < end; relocation++) {
        size_t at = module->symbols[ELF64_R_SYM(relocation->r_info)].st_name;
        if (at <= last && mg_name_filter_passes(filter, module->names + at))
            break;
    }
    return relocation;
}

bool mg_dynamic_next_import_among(const struct mg_dynamic *module,
                                  const struct mg_name_filter *filter, size_t *position,
                                  struct mg_import *import)
{
    if (module->names_bytes < MG_NAME_FILTER_LETTERS)
        return false;
    for (size_t part = 0, before = 0; part < 2; before += module->relocation_counts[part++]) {
        size_t count = module->relocation_counts[part];
        if (*position - before >= count)
            continue;
        const Elf64_Rela *all = module->relocations[part];
        *position =
            before +
            (size_t)(skip_unwanted(module, filter, all + (*position - before), all + count) - all);
        if (*position - before < count)
            return mg_dynamic_next_import(module, position, import);
    }
    return false;
}
