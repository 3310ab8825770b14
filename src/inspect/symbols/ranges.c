/* Sorted address ranges. The inspector's child. */
#include "inspect/symbols/ranges.h"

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
    size_t low = 0, high = count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (range_at(items, item_bytes, middle)->start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= low && back <= MOST_NESTED; back++)
        if (address < range_at(items, item_bytes, low - back)->end)
            return range_at(items, item_bytes, low - back);
    return NULL;
}
