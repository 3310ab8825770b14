/* Changes words of loaded modules. Application thread. */
#include "rank/loader/dynamic.h"

#include <sys/auxv.h>
#include <sys/mman.h>

/* After relocation the loader protects whole pages, and leaves the last part of a page writable. */
static int protection_of(const struct mg_dynamic *module, uintptr_t page, uintptr_t page_bytes,
                         const Elf64_Phdr *segment)
{
    if (mg_dynamic_segment(module, PT_GNU_RELRO, page + page_bytes - 1))
        return PROT_READ;
    return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
           (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

struct batch {
    const struct mg_dynamic *module;
    struct mg_dynamic_change *changes, *end;
};

/* Makes the changes from `first` up to `end`, which are all in one page. */
static void change_page(const struct mg_dynamic *module, uintptr_t page, uintptr_t page_bytes,
                        struct mg_dynamic_change *first, const struct mg_dynamic_change *end)
{
    const Elf64_Phdr *segment = mg_dynamic_segment(module, PT_LOAD, (uintptr_t)first->word);
    if (!segment)
        return;
    int protection = protection_of(module, page, page_bytes, segment);
    if (!(protection & PROT_WRITE) && mprotect((void *)page, page_bytes, protection | PROT_WRITE))
        return;
    for (struct mg_dynamic_change *change = first; change < end; change++) {
        uintptr_t expected = change->expected;
        change->is_made = (uintptr_t)change->word % sizeof *change->word == 0 &&
                          __atomic_compare_exchange_n(change->word, &expected, change->value, false,
                                                      __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    }
    if (!(protection & PROT_WRITE))
        mprotect((void *)page, page_bytes, protection);
}

static int change_under_lock(struct dl_phdr_info *info, size_t info_bytes, void *context)
{
    const struct batch *batch = context;
    uintptr_t page_bytes = getauxval(AT_PAGESZ);

    (void)info, (void)info_bytes;
    for (struct mg_dynamic_change *first = batch->changes, *end = first; first < batch->end;
         first = end) {
        uintptr_t page = (uintptr_t)first->word & -page_bytes;
        while (end < batch->end && (uintptr_t)end->word - page < page_bytes)
            end++;
        change_page(batch->module, page, page_bytes, first, end);
    }
    return 1;
}

/* The lock of dl_iterate_phdr keeps one thread from protecting a page that another is writing. A
   lock of our own could deadlock with the loader's. */
void mg_dynamic_store_all(const struct mg_dynamic *module, struct mg_dynamic_change *changes,
                          size_t count)
{
    if (count)
        dl_iterate_phdr(change_under_lock, &(struct batch){ module, changes, changes + count });
}

bool mg_dynamic_store(const struct mg_dynamic *module, uintptr_t *word, uintptr_t expected,
                      uintptr_t value)
{
    struct mg_dynamic_change change = { word, expected, value, false };

    mg_dynamic_store_all(module, &change, 1);
    return change.is_made;
}
