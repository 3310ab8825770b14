/* Reads numbers as bits, so that no floating-point exception is raised. Application thread. */
#include "strict/checks/nan.h"

#include "calls/predefined.h"
#include "strict/checks/buffers.h"
#include "strict/tracking/sites.h"

#include <float.h>
#include <inttypes.h>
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
        !(call->number & MG_FORM_PERSISTENT) && mg_buffers_can_read(&whole) &&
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

bool mg_nan_check(const struct mg_checked_call *call)
{
    struct mg_region whole = mg_buffer_whole(call->summands);
    const struct mg_datatype *type = whole.type;
    unsigned bytes = real_bytes(type);
    bool is_quadruple = type->signature.basic_type == MG_BASIC_REAL16 ||
                        type->signature.basic_type == MG_BASIC_COMPLEX32;
    int64_t step = type->signature.unit ? bytes : type->extent,
            end = is_known ? 0 : whole.count * type->extent;

    for (int64_t at = 0; at < end; at += step) {
        if (MG_LIKELY(!is_nan((const char *)whole.address + at, bytes, is_quadruple)))
            continue;
        is_known = true;
        MG_FAULT(MG_USAGE_NAN, call->place,
                 "puts a NaN into %s, at element %" PRId64 " of %" PRId64
                 "; it is the first that this rank has met in a reduction",
                 mg_reduction_name(call->reduction), at / type->extent, whole.count);
        return true;
    }
    return false;
}

void mg_nan_note_elsewhere(void)
{
    is_known = true;
}
