/* Sets of world ranks, kept as sorted spans. Monitor or offline. */
#include "base/rankset.h"

#include "base/bisect.h"

#include <stdio.h>
#include <string.h>

enum { MOST_SPANS_IN_PHRASE = 6, SPANS_BEFORE_ELLIPSIS = 4 };

/* The index of the first span that ends at or after `world_rank`, or the number of spans. */
static size_t first_reaching(const struct mg_rankset *set, int64_t world_rank)
{
    size_t count = set->spans.count;
    if (count == 0 || set->spans.items[count - 1].last < world_rank)
        return count;
    if (set->spans.items[count - 1].first <= world_rank + 1 &&
        (count == 1 || set->spans.items[count - 2].last < world_rank))
        return count - 1;
    return MG_BISECT(i, count, set->spans.items[i].last < world_rank);
}

void mg_rankset_add(struct mg_arena *arena, struct mg_rankset *set, int32_t world_rank)
{
    mg_rankset_add_span(arena, set, world_rank, world_rank);
}

void mg_rankset_add_span(struct mg_arena *arena, struct mg_rankset *set, int32_t first,
                         int32_t last)
{
    if (first > last)
        return;

    /* The spans from `from` up to `to` touch the new one, and give way to their union with it. */
    size_t count = set->spans.count, from = first_reaching(set, (int64_t)first - 1), to = from;
    while (to < count && set->spans.items[to].first <= (int64_t)last + 1)
        to++;
    if (from == to) {
        (void)MG_PUSH(arena, set->spans);
    } else {
        first = set->spans.items[from].first < first ? set->spans.items[from].first : first;
        last = set->spans.items[to - 1].last > last ? set->spans.items[to - 1].last : last;
    }

    struct mg_span *spans = set->spans.items;
    if (to != from + 1)
        memmove(spans + from + 1, spans + to, (count - to) * sizeof *spans);
    spans[from] = (struct mg_span){ first, last };
    set->spans.count = from + 1 + count - to;
}

void mg_rankset_add_all(struct mg_arena *arena, struct mg_rankset *set,
                        const struct mg_rankset *more)
{
    size_t own_count = set->spans.count, more_count = more->spans.count;

    /* Adding in place moves the tail for each span; a merge is linear but leaves garbage behind. */
    if (more_count <= 16 || first_reaching(set, more->spans.items[0].first) + 16 >= own_count) {
        MG_EACH (span, more->spans)
            mg_rankset_add_span(arena, set, span->first, span->last);
        return;
    }
    struct mg_rankset merged = { { MG_NEW(arena, struct mg_span, own_count + more_count), 0,
                                   own_count + more_count } };
    for (size_t i = 0, j = 0; i < own_count || j < more_count;) {
        bool own_is_next = j == more_count || (i < own_count && set->spans.items[i].first <
                                                                    more->spans.items[j].first);
        struct mg_span next = own_is_next ? set->spans.items[i++] : more->spans.items[j++];
        mg_rankset_add_span(arena, &merged, next.first, next.last);
    }
    *set = merged;
}

struct mg_rankset mg_rankset_of(struct mg_arena *arena, int32_t world_rank)
{
    struct mg_rankset set = { 0 };
    mg_rankset_add(arena, &set, world_rank);
    return set;
}

static bool has_any_of(const struct mg_rankset *set, int32_t first, int32_t last)
{
    size_t index = first_reaching(set, first);
    return index < set->spans.count && set->spans.items[index].first <= last;
}

bool mg_rankset_has(const struct mg_rankset *set, int32_t world_rank)
{
    return has_any_of(set, world_rank, world_rank);
}

bool mg_rankset_overlaps(const struct mg_rankset *a, const struct mg_rankset *b)
{
    const struct mg_rankset *shorter = a->spans.count < b->spans.count ? a : b;
    MG_EACH (span, shorter->spans)
        if (has_any_of(shorter == a ? b : a, span->first, span->last))
            return true;
    return false;
}

bool mg_rankset_covers(const struct mg_rankset *set, const struct mg_rankset *part)
{
    MG_EACH (span, part->spans) {
        size_t index = first_reaching(set, span->last);
        if (index == set->spans.count || set->spans.items[index].first > span->first)
            return false;
    }
    return true;
}

bool mg_rankset_equals(const struct mg_rankset *a, const struct mg_rankset *b)
{
    return a->spans.count == b->spans.count && mg_rankset_covers(a, b) && mg_rankset_covers(b, a);
}

size_t mg_rankset_count(const struct mg_rankset *set)
{
    size_t count = 0;
    MG_EACH (span, set->spans)
        count += (size_t)((int64_t)span->last - span->first + 1);
    return count;
}

static const char *format_spans(struct mg_arena *arena, const struct mg_span *spans, size_t count)
{
    size_t room = count * sizeof ",-2147483648--2147483648" + 1, length = 0;
    char *text = mg_arena_alloc(arena, room, 1);
    for (size_t i = 0; i < count; i++) {
        length += (size_t)snprintf(text + length, room - length, i ? ",%d" : "%d", spans[i].first);
        if (spans[i].last != spans[i].first)
            length += (size_t)snprintf(text + length, room - length, "-%d", spans[i].last);
    }
    return text;
}

const char *mg_rankset_format(struct mg_arena *arena, const struct mg_rankset *set)
{
    return format_spans(arena, set->spans.items, set->spans.count);
}

const char *mg_rankset_phrase(struct mg_arena *arena, const struct mg_rankset *set)
{
    size_t count = mg_rankset_count(set);
    if (count == 0)
        return "no rank";
    if (set->spans.count > MOST_SPANS_IN_PHRASE)
        return mg_arena_printf(arena, "ranks %s,... (%zu ranks)",
                               format_spans(arena, set->spans.items, SPANS_BEFORE_ELLIPSIS), count);
    return mg_arena_printf(arena, "%s %s", count == 1 ? "rank" : "ranks",
                           mg_rankset_format(arena, set));
}
