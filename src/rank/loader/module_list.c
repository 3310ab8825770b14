/* Finds loaded modules. Application thread.

   A large program has a hundred modules, and thousands of searches among them. So what was read of
   each is kept until the loader's list changes. The lock of dl_iterate_phdr protects that too. */
#include "rank/loader/dynamic.h"
#include "rank/loader/link_order.h"

#include <stdatomic.h>

enum { MOST_KEPT = 150 }; /* later modules are read again by each search */

struct listed {
    uintptr_t start, bytes; /* of all its segments, and the gaps between them */
    struct mg_dynamic module;
};

static struct {
    _Atomic uint64_t loads; /* atomic for ThreadSanitizer, which cannot see the loader's lock */
    uint64_t unloads;
    size_t count; /* of all modules */
    struct listed kept[MOST_KEPT];
} list;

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
    module->names_bytes = values[DT_STRSZ];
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

static void read_module(struct listed *listed, const struct dl_phdr_info *info, size_t index)
{
    uintptr_t low = UINTPTR_MAX, high = 0;

    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_vaddr < low)
            low = segment->p_vaddr;
        if (segment->p_type == PT_LOAD && segment->p_vaddr + segment->p_memsz > high)
            high = segment->p_vaddr + segment->p_memsz;
    }
    *listed = (struct listed){ info->dlpi_addr + low,
                               high - low,
                               { .base = info->dlpi_addr,
                                 .index = index,
                                 .path = mg_link_order_lasting_name(info->dlpi_name),
                                 .segments = info->dlpi_phdr,
                                 .segment_count = info->dlpi_phnum } };
    read_entries(&listed->module);
}

struct renewal {
    size_t index;
    size_t old_count; /* so many of the first modules were there at the last renewal */
};

static int renew_module(struct dl_phdr_info *info, size_t info_bytes, void *context)
{
    struct renewal *renewal = context;
    size_t index = renewal->index++;

    (void)info_bytes;
    if (index < MOST_KEPT &&
        (index >= renewal->old_count || list.kept[index].module.segments != info->dlpi_phdr))
        read_module(&list.kept[index], info, index);
    return 0;
}

/* A new module comes after all older ones, but may have the address of one that was unloaded. */
static void renew_list(uint64_t loads, uint64_t unloads)
{
    if (atomic_load_explicit(&list.loads, memory_order_acquire) == loads && list.unloads == unloads)
        return;
    uint64_t gone = unloads - list.unloads;
    struct renewal renewal = { 0, gone < list.count ? list.count - gone : 0 };

    list.count = 0; /* a signal handler that searches meanwhile then reads all modules anew */
    dl_iterate_phdr(renew_module, &renewal);
    list.count = renewal.index;
    list.unloads = unloads;
    atomic_store_explicit(&list.loads, loads, memory_order_release);
}

struct search {
    size_t first;
    mg_dynamic_match_fn *matches; /* if null, the key is an address in the module */
    const void *key;
    struct mg_dynamic *found;
    size_t index; /* of the next module that the loader shows */
};

static bool search_among(const struct search *search, const struct listed *listed,
                         const struct listed *end)
{
    uintptr_t address = (uintptr_t)search->key;

    if (search->matches)
        while (listed < end && !search->matches(&listed->module, search->key))
            listed++;
    else
        while (listed < end && (address - listed->start >= listed->bytes ||
                                !mg_dynamic_holds(&listed->module, address)))
            listed++;
    if (listed < end)
        *search->found = listed->module;
    return listed < end;
}

static int search_unkept(struct dl_phdr_info *info, size_t info_bytes, void *context)
{
    struct search *search = context;
    size_t index = search->index++;
    struct listed listed;

    (void)info_bytes;
    if (index < MOST_KEPT || index < search->first)
        return 0;
    read_module(&listed, info, index);
    return search_among(search, &listed, &listed + 1);
}

/* Returns 1 or -1, since 0 would have it called for the next module. */
static int search_under_lock(struct dl_phdr_info *info, size_t info_bytes, void *context)
{
    struct search *search = context;

    (void)info_bytes;
    renew_list(info->dlpi_adds, info->dlpi_subs);
    size_t kept = list.count < MOST_KEPT ? list.count : MOST_KEPT;
    bool found = (search->first < kept &&
                  search_among(search, list.kept + search->first, list.kept + kept)) ||
                 (kept < list.count && dl_iterate_phdr(search_unkept, search));
    if (!found)
        *search->found = (struct mg_dynamic){ .index = list.count - 1 };
    atomic_store_explicit(&list.loads, info->dlpi_adds, memory_order_release);
    return found ? 1 : -1;
}

bool mg_dynamic_find_from(size_t first, mg_dynamic_match_fn *matches, const void *key,
                          struct mg_dynamic *module)
{
    return dl_iterate_phdr(search_under_lock, &(struct search){ first, matches, key, module, 0 }) >
           0;
}

bool mg_dynamic_by_address(const void *address, struct mg_dynamic *module)
{
    return mg_dynamic_find_from(0, NULL, address, module);
}

static bool is_any(const struct mg_dynamic *module, const void *key)
{
    (void)module, (void)key;
    return true;
}

bool mg_dynamic_by_index(size_t index, struct mg_dynamic *module)
{
    return mg_dynamic_find_from(index, is_any, NULL, module);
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
