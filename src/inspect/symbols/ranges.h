/* Finds which of many address ranges holds an address. The inspector's child.

   The items of a list are any structs that begin with a struct mg_range. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct mg_range {
    uint64_t start, end;
};

#define MG_RANGES_SORT(list) mg_ranges_sort((list).items, (list).count, sizeof *(list).items)

/* Of a sorted list, the item that starts last among those that hold `address`; or null. */
#define MG_RANGES_FIND(list, address)                                                              \
    ((__typeof__((list).items))mg_ranges_find((list).items, (list).count, sizeof *(list).items,    \
                                              address))

void mg_ranges_sort(void *items, size_t count, size_t item_bytes);
void *mg_ranges_find(void *items, size_t count, size_t item_bytes, uint64_t address);
