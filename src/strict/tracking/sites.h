/* What strict mode knows of each site that calls MPI: a call path, or a return address. Application
   thread, with or without the tables' lock. */
#pragma once

#include "base/clock.h"
#include "interpose/objects/map.h"
#include "record/usage.h"

struct mg_call_site {
    struct mg_node node;
    struct mg_call_site *line; /* of the innermost frame; itself for a return address */
    uint64_t portable; /* names the line in any process that has the same module; 0: unknown */
    uint64_t silenced; /* a bit for each check */
    _Atomic uint64_t relaxed_until_ms; /* no wait is added to it before then */
    uint64_t shadow_offers;
    bool has_noted_silence; /* see dissent.h */
};

_Static_assert(MG_USAGE_CHECKS <= 64, "a check needs a bit in `silenced`");

/* Never null, and valid for good. */
struct mg_call_site *mg_sites_find(uint64_t address);

/* The address here of another rank's line, or 0. */
uint64_t mg_sites_localise(uint64_t portable);

/* The checks that the rules silence on the path of another rank's line, as one bit for each. */
uint64_t mg_sites_silenced_by_peer(uint64_t portable);

/* Names the module that holds an address of code or data, in its upper bits. 0 if there is none. */
uint64_t mg_sites_module(uint64_t address);

/* Stops adding waits at this line, after one that began at `since_ms` has been given up. The pause
   lasts for good if the wait was a proven deadlock. */
void mg_sites_relax(uint64_t address, enum mg_release release, uint64_t since_ms);

/* Whether the program can call functions of MPI that make or complete handles where no wrapper sees
 * it. */
bool mg_sites_may_bypass(void);

static inline bool mg_sites_is_relaxed(const struct mg_call_site *site)
{
    return MG_UNLIKELY(site->line->relaxed_until_ms) &&
           mg_clock_ms() < site->line->relaxed_until_ms;
}

static inline bool mg_sites_silence(const struct mg_call_site *site, enum mg_usage_check check)
{
    return site->silenced >> check & 1;
}
