/* The reader's side of the crash slot. Monitor or offline, but for the clock. */
#include "record/death.h"

#include <string.h>
#include <time.h>

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

bool mg_death_is_used(const struct mg_death *death)
{
    return death->kind != MG_DEATH_NONE || death->flags || death->wave || death->dying_at_ns ||
           death->replaced;
}

static void sanitize_mapping(struct mg_death_mapping *mapping)
{
    TERMINATE(mapping->permissions);
    TERMINATE(mapping->name);
}

void mg_death_sanitize(struct mg_death *death)
{
    if (death->kind >= MG_DEATH_KINDS)
        death->kind = MG_DEATH_NONE;
    if (death->access >= MG_ACCESSES)
        death->access = MG_ACCESS_UNKNOWN;
    if (death->wave >= MG_WAVES)
        death->wave = MG_WAVE_UNKNOWN;
    if (death->call > UINT16_MAX)
        death->call = 0;
    if (death->argument_count > MG_DEATH_ARGUMENTS)
        death->argument_count = 0;
    if (death->frame_count > MG_DEATH_FRAMES)
        death->frame_count = 0;

    sanitize_mapping(&death->below);
    sanitize_mapping(&death->within);
    sanitize_mapping(&death->above);
    for (size_t i = 0; i < MG_DEATH_ARGUMENTS; i++)
        TERMINATE(death->arguments[i].constant);
    TERMINATE(death->thread_name);
    TERMINATE(death->text);
    memset(death->lifeline, 0, sizeof death->lifeline);
}

void mg_death_locate(struct mg_death *death, mg_locate_fn *locate, void *context)
{
    death->call_site = locate(death->call_site, false, context);
    for (uint32_t i = 0; i < death->frame_count; i++)
        death->frames[i] = locate(death->frames[i], false, context);
}

uint64_t mg_death_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
