/* Sorted address ranges. The inspector's child. */
#include "inspect/symbols/ranges.h"

#include "base/bisect.h"

#include <stdlib.h>

/* Ranges seldom nest, and then not deeply: a function with several entry points. */
enum { MOST_NESTED = 8 };

static int by_start(const void *a, const void *b)
{
    const struct mg_range *first = a, *second = b;

    return (first->start > second->start) - (first->start < second->start);
}

void mg_ranges_sort(void *items, size_t count, size_t item_bytes)
{
    if (count > 0)
        qsort(items, count, item_bytes, by_start);
}

static struct mg_range *range_at(void *items, size_t item_bytes, size_t index)
{
    return (struct mg_range *)((char *)items + index * item_bytes);
}

void *mg_ranges_find(void *items, size_t count, size_t item_bytes, uint64_t address)
{
    size_t begun = MG_BISECT(i, count, range_at(items, item_bytes, i)->start <= address);

    for (size_t back = 1; back <= begun && back <= MOST_NESTED; back++)
        if (address < range_at(items, item_bytes, begun - back)->end)
            return range_at(items, item_bytes, begun - back);
    return NULL;
}
