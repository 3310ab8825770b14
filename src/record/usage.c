/* The names of the usage checks, and the reader's side of a rank's entries. Any context. */
#include "record/usage.h"

#include <stddef.h>

const char *mg_usage_check_name(unsigned check)
{
    static const char *const names[MG_USAGE_CHECKS] = {
        [MG_USAGE_SENTINEL] = "sentinel",
        [MG_USAGE_NULL_HANDLE] = "null-handle",
        [MG_USAGE_FREED_HANDLE] = "freed-handle",
        [MG_USAGE_UNCOMMITTED_TYPE] = "uncommitted-type",
        [MG_USAGE_COUNT] = "negative-count",
        [MG_USAGE_RANK] = "invalid-rank",
        [MG_USAGE_TAG] = "invalid-tag",
        [MG_USAGE_NULL_BUFFER] = "null-buffer",
        [MG_USAGE_ALIASED_BUFFERS] = "aliased-buffers",
        [MG_USAGE_IN_PLACE] = "in-place",
        [MG_USAGE_REDUCTION] = "invalid-reduction",
        [MG_USAGE_LIFETIME] = "outside-mpi",
        [MG_USAGE_SEND_BUFFERING] = "send-buffering",
        [MG_USAGE_COLLECTIVE_ORDER] = "collective-order",
        [MG_USAGE_TYPE_MISMATCH] = "type-mismatch",
        [MG_USAGE_BYTE_MISMATCH] = "byte-mismatch",
        [MG_USAGE_TRUNCATION] = "truncation",
        [MG_USAGE_COLLECTIVE_MISMATCH] = "collective-mismatch",
        [MG_USAGE_SEND_BUFFER_CHANGED] = "send-buffer-changed",
        [MG_USAGE_OVERLAPPING_RECEIVES] = "overlapping-receives",
        [MG_USAGE_BUFFER_OVERRUN] = "buffer-overrun",
        [MG_USAGE_REQUEST_LEAK] = "request-leak",
        [MG_USAGE_UNRECEIVED_MESSAGE] = "unreceived-message",
        [MG_USAGE_HANDLE_LEAK] = "handle-leak",
        [MG_USAGE_THREAD_LEVEL] = "thread-level",
        [MG_USAGE_EPOCH] = "epoch",
        [MG_USAGE_WINDOW_RANGE] = "window-range",
        [MG_USAGE_REQUEST_STATE] = "request-state",
        [MG_USAGE_ARGUMENT] = "invalid-argument",
        [MG_USAGE_VARIABLE_TYPE] = "variable-type",
        [MG_USAGE_RECEIVE_BUFFER_CHANGED] = "receive-buffer-changed",
        [MG_USAGE_BUFFER_IN_USE] = "buffer-in-use",
        [MG_USAGE_OVERLAPPING_TYPE] = "overlapping-type",
        [MG_USAGE_FREED_RECEIVE] = "freed-receive",
        [MG_USAGE_ACCESS_CONFLICT] = "access-conflict",
        [MG_USAGE_WINDOW_MEMORY] = "window-memory",
        [MG_USAGE_FALSE_ASSERTION] = "false-assertion",
        [MG_USAGE_WILDCARD_RACE] = "wildcard-race",
        [MG_USAGE_CONCURRENT_COLLECTIVES] = "concurrent-collectives",
        [MG_USAGE_NAN] = "nan",
    };
    return check < MG_USAGE_CHECKS ? names[check] : NULL;
}

bool mg_usage_is_error(unsigned check, unsigned flags)
{
    return check != MG_USAGE_SENTINEL && check != MG_USAGE_HANDLE_LEAK &&
           check != MG_USAGE_BYTE_MISMATCH && check != MG_USAGE_FREED_RECEIVE &&
           check != MG_USAGE_NAN && !(flags & (MG_USAGE_SILENCED | MG_USAGE_TOLERATED));
}

bool mg_usage_is_used(const struct mg_usage *usage)
{
    return usage->used != 0 || usage->held != 0;
}

void mg_usage_sanitize(struct mg_usage *usage)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < usage->used && i < MG_USAGE_ENTRIES; i++) {
        struct mg_usage_entry *entry = &usage->entries[i];

        entry->text[sizeof entry->text - 1] = '\0';
        if (mg_usage_check_name(entry->check))
            usage->entries[kept++] = *entry;
    }
    usage->used = kept;
}

void mg_usage_locate(struct mg_usage *usage, mg_locate_call_fn *locate, void *context)
{
    for (uint32_t i = 0; i < usage->used; i++) {
        struct mg_usage_entry *entry = &usage->entries[i];

        entry->site = locate(entry->site, entry->call, context);
        entry->other_site = locate(entry->other_site, entry->other_call, context);
    }
}
