/* Sizes and durations as people read them. Monitor or offline. */
#include "base/units.h"

#include <inttypes.h>

const char *mg_units_bytes(struct mg_arena *arena, uint64_t bytes)
{
    static const char *const names[] = { "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    if (bytes < 1024)
        return mg_arena_printf(arena, "%" PRIu64 " byte%s", bytes, bytes == 1 ? "" : "s");

    size_t unit = 0;
    double amount = (double)bytes / 1024;
    for (; amount >= 1023.95 && unit + 1 < MG_LENGTH(names); unit++)
        amount /= 1024;
    return mg_arena_printf(arena, "%" PRIu64 " bytes (%.1f %s)", bytes, amount, names[unit]);
}

static const char *in_two_units(struct mg_arena *arena, uint64_t amount, const char *large,
                                const char *small)
{
    if (amount % 60 == 0)
        return mg_arena_printf(arena, "%" PRIu64 " %s", amount / 60, large);
    return mg_arena_printf(arena, "%" PRIu64 " %s %" PRIu64 " %s", amount / 60, large, amount % 60,
                           small);
}

/* Rounds down, so that "no progress for 2 s" is never an overstatement. */
const char *mg_units_duration(struct mg_arena *arena, uint64_t duration_ms)
{
    uint64_t seconds = duration_ms / 1000;
    if (seconds == 0 && duration_ms >= 100)
        return mg_arena_printf(arena, "0.%" PRIu64 " s", duration_ms / 100);
    if (seconds < 60)
        return mg_arena_printf(arena, "%" PRIu64 " s", seconds);
    if (seconds < 3600)
        return in_two_units(arena, seconds, "min", "s");
    return in_two_units(arena, seconds / 60, "h", "min");
}
