/* Finds the module of a call site, once. Application thread. */
#include "strict/tracking/sites.h"

#include "calls/calls.h"
#include "interpose/objects/tables.h"
#include "rank/python/python.h"
#include "rank/rank.h"
#include "strict/tracking/suppress.h"

#include <link.h>
#include <string.h>
#include <strings.h>

/* A portable site is a hash of its module above its offset in that module. Above both, it says
   which of these checks are silenced on its path, because other ranks do not know its callers. */
static const enum mg_usage_check checks_of_peers[] = {
    MG_USAGE_TYPE_MISMATCH,       MG_USAGE_BYTE_MISMATCH,      MG_USAGE_TRUNCATION,
    MG_USAGE_COLLECTIVE_MISMATCH, MG_USAGE_UNRECEIVED_MESSAGE, MG_USAGE_ACCESS_CONFLICT,
    MG_USAGE_FALSE_ASSERTION,
};

enum { OFFSET_BITS = 36, LINE_BITS = 64 - MG_LENGTH(checks_of_peers), CACHE_BITS = 8 };
#define OFFSET_MASK ((UINT64_C(1) << OFFSET_BITS) - 1)
#define LINE_MASK ((UINT64_C(1) << LINE_BITS) - 1)

/* After an added wait that proved nothing, its line adds none for this many times as long. */
enum { PAUSE_PER_WAIT = 10 };

struct search {
    uint64_t address, portable;
    const char *path;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct mg_map sites = MG_MAP_EMPTY(sites);
static struct mg_call_site *cache[1 << CACHE_BITS];

/* The program headers hold the size of every segment, and the notes hold the build id. */
static uint64_t identify(const struct dl_phdr_info *module)
{
    uint64_t hash = mg_hash_bytes(0, module->dlpi_phdr, module->dlpi_phnum * sizeof(ElfW(Phdr)));

    for (unsigned i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];

        if (segment->p_type == PT_NOTE && segment->p_vaddr)
            hash = mg_hash_bytes(hash, (const void *)(module->dlpi_addr + segment->p_vaddr),
                                 segment->p_memsz);
    }
    return hash & LINE_MASK & ~OFFSET_MASK;
}

static int match_address(struct dl_phdr_info *module, size_t bytes, void *context)
{
    struct search *search = context;
    uint64_t offset = search->address - module->dlpi_addr;

    (void)bytes;
    for (unsigned i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr <= segment->p_memsz) {
            search->portable = identify(module) | (offset & OFFSET_MASK);
            search->path = module->dlpi_name;
            return true;
        }
    }
    return false;
}

static int match_identity(struct dl_phdr_info *module, size_t bytes, void *context)
{
    struct search *search = context;

    (void)bytes;
    if (identify(module) == (search->portable & ~OFFSET_MASK))
        search->address = module->dlpi_addr + (search->portable & OFFSET_MASK);
    return search->address != 0;
}

static struct mg_call_site unknown = { .line = &unknown };

static struct mg_call_site *add(uint64_t word, struct mg_call_site *line, uint64_t portable,
                                uint64_t silenced)
{
    struct mg_call_site *site = mg_pool_alloc(sizeof *site);

    if (!site)
        return &unknown;
    for (size_t i = 0; i < MG_LENGTH(checks_of_peers); i++)
        portable |= (silenced >> checks_of_peers[i] & 1) << (LINE_BITS + i);
    *site = (struct mg_call_site){ .line = line ? line : site,
                                   .portable = portable,
                                   .silenced = silenced };
    mg_map_add(&sites, &site->node, word);
    return site;
}

static struct mg_call_site *describe_frame(uint64_t address)
{
    struct mg_call_site *known = mg_map_find(&sites, address);
    struct search search = { .address = address };

    if (known)
        return known;
    search.portable = mg_python_portable(address);
    dl_iterate_phdr(match_address, &search);
    return add(address, NULL, search.portable,
               mg_suppress_in_frame(address, search.path, search.portable & OFFSET_MASK));
}

/* A rule silences a path if it matches any of its frames. */
static struct mg_call_site *describe(uint64_t word)
{
    if (!mg_site_is_path(word) || !mg_rank_record())
        return describe_frame(word);

    const struct mg_paths *paths = &mg_rank_record()->paths;
    struct mg_call_site *line = describe_frame(mg_site_address(paths, word));
    uint64_t silenced = line->silenced;

    if (mg_rank_options()->suppress[0])
        for (uint64_t rest = word; (rest = mg_site_caller(paths, rest));)
            silenced |= describe_frame(mg_site_address(paths, rest))->silenced;
    return add(word, line, line->portable, silenced);
}

static MG_COLD struct mg_call_site *load(struct mg_call_site **slot, uint64_t address)
{
    pthread_mutex_lock(&mutex);
    struct mg_call_site *site = mg_map_find(&sites, address);

    if (!site)
        site = describe(address);
    pthread_mutex_unlock(&mutex);
    __atomic_store_n(slot, site, __ATOMIC_RELEASE);
    return site;
}

struct mg_call_site *mg_sites_find(uint64_t address)
{
    struct mg_call_site **slot = &cache[(address * MG_HASH_MULTIPLIER) >> (64 - CACHE_BITS)];
    struct mg_call_site *site = __atomic_load_n(slot, __ATOMIC_ACQUIRE);

    return MG_LIKELY(site && site->node.key == address) ? site : load(slot, address);
}

uint64_t mg_sites_module(uint64_t address)
{
    struct search search = { .address = address };

    dl_iterate_phdr(match_address, &search);
    return search.portable & ~OFFSET_MASK;
}

void mg_sites_relax(uint64_t address, enum mg_release release, uint64_t since_ms)
{
    struct mg_call_site *site = mg_sites_find(address)->line;
    uint64_t now_ms = mg_clock_ms(), waited_ms = since_ms ? now_ms - since_ms : 0;
    uint64_t until_ms =
        release == MG_RELEASE_UNPROVEN ? now_ms + PAUSE_PER_WAIT * waited_ms : UINT64_MAX;

    if (until_ms > site->relaxed_until_ms)
        site->relaxed_until_ms = until_ms;
}

/* Of the module's dynamic section, or 0. */
static uint64_t dynamic_entry(const struct dl_phdr_info *module, ElfW(Sxword) tag)
{
    for (unsigned i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Dyn) *entry = (const void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);

        for (; module->dlpi_phdr[i].p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    }
    return 0;
}

static bool begins_with(const char *name, const char *prefix)
{
    return strncasecmp(name, prefix, strlen(prefix)) == 0;
}

/* Open MPI 4 has the persistent collectives as extensions, and those have wrappers. */
static bool is_unwrapped_extension(const char *name)
{
    if (!begins_with(name, "MPIX_") || strcasestr(name, "query"))
        return false;
    const char *stem = name + strlen("MPIX_");
    unsigned call = mg_call_find(stem, strlen(stem));

    return !(call & MG_FORM_PERSISTENT) || mg_call_traits(call)->call_class != MG_CLASS_COLLECTIVE;
}

/* Whether the module's symbols include an MPI function that has no wrapper. MPI's own libraries
   have such symbols too. They are recognised by PMPI_Init, and do not count. */
static int names_bypass(struct dl_phdr_info *module, size_t bytes, void *context)
{
    uint64_t table = dynamic_entry(module, DT_STRTAB);
    bool found = false;

    (void)bytes, (void)context;

    /* The loader leaves an offset where the section is read-only. */
    const char *name =
        (const char *)(table < module->dlpi_addr ? module->dlpi_addr + table : table);

    for (const char *end = name + dynamic_entry(module, DT_STRSZ); name < end;
         name += strlen(name) + 1) {
        if (begins_with(name, "PMPI_Init"))
            return false;
        found |= is_unwrapped_extension(name) || begins_with(name, "MPI_T_event_") ||
                 begins_with(name, "MPI_T_source_") || begins_with(name, "PMPI_Wait") ||
                 begins_with(name, "PMPI_Test");
    }
    return found;
}

static int count_loads(struct dl_phdr_info *module, size_t bytes, void *loads)
{
    (void)bytes;
    *(uint64_t *)loads = module->dlpi_adds;
    return true;
}

bool mg_sites_may_bypass(void)
{
    static MG_THREAD_LOCAL uint64_t searched_loads;
    static MG_THREAD_LOCAL bool found;
    uint64_t loads = 0;

    dl_iterate_phdr(count_loads, &loads);
    found = found || (loads != searched_loads && dl_iterate_phdr(names_bypass, NULL));
    searched_loads = loads;
    return found;
}

uint64_t mg_sites_silenced_by_peer(uint64_t portable)
{
    uint64_t silenced = 0;

    for (size_t i = 0; i < MG_LENGTH(checks_of_peers); i++)
        silenced |= (portable >> (LINE_BITS + i) & 1) << checks_of_peers[i];
    return silenced;
}

uint64_t mg_sites_localise(uint64_t portable)
{
    /* A fault that repeats asks for the same line each time. */
    static MG_THREAD_LOCAL uint64_t last_portable, last_address;

    portable &= LINE_MASK;
    if (portable != last_portable) {
        struct search search = { .portable = portable };

        if (portable)
            dl_iterate_phdr(match_identity, &search);
        last_portable = portable;
        last_address = search.address;
    }
    return last_address ? last_address : mg_python_localise(portable);
}
