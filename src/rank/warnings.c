/* Warnings that only one rank of a job prints on each host. Runs in the rank. */
#include "base/hash.h"
#include "base/message.h"
#include "rank/membership.h"
#include "rank/rank.h"
#include "record/segment.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The rank that creates a mark in the job's folder gives the warning. If nobody would remove
   that folder afterwards, no mark is made, and the host's first rank warns. */
static bool is_first_to_warn(const char *topic)
{
    struct mg_identity identity = *mg_rank_identity();
    if (!identity.job_id[0])
        mg_identity_find(&identity);
    char segment[MG_SEGMENT_PATH_BYTES], name[MG_SEGMENT_NAME_BYTES];
    mg_segment_path(segment, identity.job_id);
    snprintf(name, sizeof name, "warned-%s", topic);

    int folder_fd = -1;
    if (mg_rank_record() || mg_segment_has_monitor(segment))
        folder_fd = mg_segment_open(segment);
    if (folder_fd >= 0) {
        int error = mknodat(folder_fd, name, S_IFREG | 0600, 0) == 0 ? 0 : errno;
        close(folder_fd);
        if (!error || error == EEXIST)
            return !error;
    }
    static _Atomic uint64_t last_topic;
    uint64_t hash = mg_hash_bytes(0, topic, strlen(topic));
    return identity.host_rank <= 0 && atomic_exchange(&last_topic, hash) != hash;
}

void mg_rank_warn_once(const char *topic, const char *format, ...)
{
    int saved_errno = errno;
    if (is_first_to_warn(topic)) {
        char text[1024];
        va_list values;
        va_start(values, format);
        vsnprintf(text, sizeof text, format, values);
        va_end(values);
        mg_message("%s", text);
    }
    errno = saved_errno;
}
