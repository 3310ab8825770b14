/* Reads numbers as bits, so that no floating-point exception is raised. Application thread. */
#include "strict/checks/nan.h"

#include "calls/predefined.h"
#include "strict/checks/buffers.h"
#include "strict/tracking/sites.h"
#include "strict/transport/announcements.h"

#include <float.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

static _Atomic bool is_known;

/* The size of the number with which each item starts, or 0. A complex item has two. */
static unsigned real_bytes(const struct mg_datatype *type)
{
    uint32_t unit = type->signature.unit;

    if (type->value == MPI_DOUBLE_INT || type->value == MPI_FLOAT_INT)
        return type->value == MPI_DOUBLE_INT ? sizeof(double) : sizeof(float);
    return mg_unit_reading(unit) == MG_READING_REAL      ? mg_unit_bytes(unit)
           : mg_unit_reading(unit) == MG_READING_COMPLEX ? mg_unit_bytes(unit) / 2
                                                         : 0;
}

/* A reduction of the program's own may give NaN a meaning. */
void mg_nan_prepare(struct mg_checked_call *call, const struct mg_buffer *input)
{
    struct mg_region whole = mg_buffer_whole(input);

    if (call->reduction > MG_REDUCTION_USER && input->moves_data && !input->overruns &&
        mg_region_has_data(&whole) && whole.type->handle.permanent && real_bytes(whole.type) &&
        mg_buffers_can_read(&whole) &&
        !mg_sites_silence(mg_sites_find(call->place.site), MG_USAGE_NAN))
        call->summands = input;
}

static bool is_long_nan(const char *number, bool is_quadruple)
{
    uint64_t words[2];

    memcpy(words, number, sizeof words);
    if (!is_quadruple && LDBL_MANT_DIG == 64)
        return (words[1] & 0x7fff) == 0x7fff && words[0] << 1 != 0;
    return (words[1] << 1 | (words[0] != 0)) > UINT64_C(0x7fff) << 49;
}

MG_INLINE bool is_nan(const char *number, unsigned bytes, bool is_quadruple)
{
    uint64_t wide;
    uint32_t narrow;

    if (bytes == sizeof wide) {
        memcpy(&wide, number, sizeof wide);
        return wide << 1 > UINT64_C(0x7ff) << 53;
    }
    if (bytes == sizeof narrow) {
        memcpy(&narrow, number, sizeof narrow);
        return narrow << 1 > UINT32_C(0xff) << 24;
    }
    return bytes == 2 * sizeof wide && is_long_nan(number, is_quadruple);
}

/* The index of the first item that has a NaN, or -1. */
MG_INLINE int64_t find_nan(const struct mg_region *region)
{
    const struct mg_datatype *type = region->type;
    unsigned bytes = real_bytes(type);
    bool is_quadruple = type->signature.basic_type == MG_BASIC_REAL16 ||
                        type->signature.basic_type == MG_BASIC_COMPLEX32;
    int64_t step = type->signature.unit ? bytes : type->extent,
            end = is_known ? 0 : region->count * type->extent;

    for (int64_t at = 0; at < end; at += step)
        if (MG_UNLIKELY(is_nan((const char *)region->address + at, bytes, is_quadruple)))
            return at / type->extent;
    return -1;
}

/* An announcement may be waiting to say that the NaN came from another rank. */
static MG_COLD bool report(const struct mg_summands *summands, int64_t index,
                           struct mg_fault_place place)
{
    while (mg_announcements_read())
        continue;
    if (atomic_exchange(&is_known, true))
        return false;
    MG_FAULT(MG_USAGE_NAN, place,
             "puts a NaN into %s, at element %" PRId64 " of %" PRId64
             "; it is the first that this rank has met in a reduction",
             mg_reduction_name(summands->reduction), index, summands->region.count);
    return true;
}

struct mg_summands mg_nan_summands(const struct mg_checked_call *call)
{
    return (struct mg_summands){ mg_buffer_whole(call->summands), call->comm, call->reduction };
}

bool mg_nan_check(const struct mg_checked_call *call)
{
    struct mg_summands summands = mg_nan_summands(call);
    int64_t index = call->number & MG_FORM_PERSISTENT ? -1 : find_nan(&summands.region);

    return index >= 0 && report(&summands, index, call->place);
}

/* Starts are not compared, so the members need an announcement of their own. */
void mg_nan_check_start(const struct mg_summands *summands, struct mg_fault_place made)
{
    const struct mg_communicator *comm = summands->comm;
    int64_t index = find_nan(&summands->region);

    if (index < 0 || !report(summands, index, made) || !comm->id || !mg_announcements.is_open)
        return;
    for (int32_t member = 0; member < comm->members; member++)
        if (member != comm->own_index)
            mg_announcements_send(mg_communicator_world_rank(comm, member),
                                  &(struct mg_announcement){ .kind = MG_ANNOUNCEMENT_NAN });
}

void mg_nan_note_elsewhere(void)
{
    is_known = true;
}
