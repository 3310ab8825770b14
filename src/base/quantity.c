/* Durations and sizes as people type them. Any context: no allocation, no locale.

   The arithmetic is in integers, since a program may have made floating-point exceptions fatal. */
#include "base/quantity.h"

#include "base/compiler.h"

#include <string.h>

#define SECOND_MS UINT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

/* Callers add these to clock readings and turn them into nanoseconds. */
#define LONGEST_MS (36500 * DAY_MS)
#define LARGEST (UINT64_C(1) << 62)

enum { MILLION = 1000000 };

struct unit {
    const char *names;
    uint64_t scale;
};

static const struct unit time_units[] = {
    { "ms msec msecs millisecond milliseconds", 1 },
    { "s sec secs second seconds", SECOND_MS },
    { "m mn min mins minute minutes", MINUTE_MS },
    { "h hr hrs hour hours", HOUR_MS },
    { "d day days", DAY_MS },
};

static const struct unit size_units[] = {
    { "b byte bytes", 1 },
    { "k kb ki kib", UINT64_C(1) << 10 },
    { "m mb mi mib", UINT64_C(1) << 20 },
    { "g gb gi gib", UINT64_C(1) << 30 },
    { "t tb ti tib", UINT64_C(1) << 40 },
};

struct number {
    uint64_t whole, millionths;
};

static bool next_is(const struct mg_text *rest, char lowest, char highest)
{
    return rest->length && rest->start[0] >= lowest && rest->start[0] <= highest;
}

static char take(struct mg_text *rest)
{
    rest->length--;
    return *rest->start++;
}

static bool take_if(struct mg_text *rest, char wanted)
{
    return next_is(rest, wanted, wanted) && take(rest);
}

static void skip_spaces(struct mg_text *rest)
{
    while (next_is(rest, ' ', ' '))
        take(rest);
}

static bool take_integer(struct mg_text *rest, uint64_t *value)
{
    bool found = next_is(rest, '0', '9');
    for (*value = 0; next_is(rest, '0', '9');) {
        if (*value > LARGEST / 10)
            return false;
        *value = *value * 10 + (uint64_t)(take(rest) - '0');
    }
    return found;
}

static bool take_number(struct mg_text *rest, struct number *number)
{
    *number = (struct number){ 0 };
    bool found = next_is(rest, '0', '9');
    if (found && !take_integer(rest, &number->whole))
        return false;
    if (take_if(rest, '.'))
        for (uint64_t place = MILLION / 10; next_is(rest, '0', '9'); place /= 10, found = true)
            number->millionths += place * (uint64_t)(take(rest) - '0');
    return found;
}

/* Takes a unit's name and the spaces around it. Returns its scale, or 0 if it is unknown. */
static uint64_t take_unit(struct mg_text *rest, const struct unit *units, size_t unit_count)
{
    skip_spaces(rest);
    struct mg_text name = { rest->start, 0 };
    for (; next_is(rest, 'a', 'z') || next_is(rest, 'A', 'Z'); name.length++)
        take(rest);
    skip_spaces(rest);
    for (size_t i = 0; i < unit_count; i++)
        if (mg_text_is_one_of(name, units[i].names))
            return units[i].scale;
    return 0;
}

/* Rounds up, so that a small amount never becomes zero, which means "off". */
static bool add_scaled(uint64_t *total, struct number number, uint64_t scale)
{
    if (scale == 0 || number.whole > LARGEST / scale)
        return false;
    *total += number.whole * scale + (number.millionths * scale + MILLION - 1) / MILLION;
    return *total <= LARGEST;
}

/* [days-]hours:minutes:seconds, days-hours:minutes or minutes:seconds, as sbatch reads them. */
static bool parse_clock(struct mg_text rest, uint64_t *total_ms)
{
    static const uint64_t scales[] = { HOUR_MS, MINUTE_MS, SECOND_MS };
    uint64_t days = 0, fields[3];
    bool has_days = memchr(rest.start, '-', rest.length) != NULL;
    if (has_days && !(take_integer(&rest, &days) && take_if(&rest, '-')))
        return false;

    size_t count = 0;
    do {
        if (count == 3 || !take_integer(&rest, &fields[count]) || (count && fields[count] > 59))
            return false;
        count++;
    } while (take_if(&rest, ':'));

    const uint64_t *scale = has_days ? scales : scales + 3 - count;
    for (size_t i = 0; i < count; i++)
        if (!add_scaled(total_ms, (struct number){ fields[i], 0 }, scale[i]))
            return false;
    return rest.length == 0 && add_scaled(total_ms, (struct number){ days, 0 }, DAY_MS);
}

/* Numbers with falling units, or one number without: after "1h", a bare "30" could mean anything.
 */
static bool parse_terms(struct mg_text rest, uint64_t *total_ms)
{
    uint64_t previous_scale = UINT64_MAX;
    do {
        struct number number;
        if (!take_number(&rest, &number))
            return false;
        bool is_bare = rest.length == 0 && previous_scale == UINT64_MAX;
        uint64_t scale = is_bare ? SECOND_MS : take_unit(&rest, time_units, MG_LENGTH(time_units));
        if (scale >= previous_scale || !add_scaled(total_ms, number, scale))
            return false;
        previous_scale = scale;
    } while (rest.length);
    return true;
}

bool mg_quantity_parse_duration(struct mg_text text, uint64_t *duration_ms)
{
    uint64_t total_ms = 0;
    bool is_clock = memchr(text.start, ':', text.length) != NULL;
    if (!(is_clock ? parse_clock : parse_terms)(text, &total_ms) || total_ms > LONGEST_MS)
        return false;
    *duration_ms = total_ms;
    return true;
}

bool mg_quantity_parse_size(struct mg_text text, uint64_t *bytes)
{
    struct number number;
    uint64_t total = 0;
    if (!take_number(&text, &number))
        return false;
    uint64_t scale = text.length ? take_unit(&text, size_units, MG_LENGTH(size_units)) : 1;
    if (text.length || !add_scaled(&total, number, scale))
        return false;
    *bytes = total;
    return true;
}
