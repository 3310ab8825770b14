/* Parses the MPIGUARD_* variables. Any context: it runs in every preloaded process, at times inside
   malloc, so it allocates nothing and consults no locale. */
#include "base/options.h"

#include "base/compiler.h"
#include "base/quantity.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define WORDS_FOR_YES "1 true yes on y"
#define WORDS_FOR_NO "0 false no off n"
#define WORDS_FOR_NOTHING WORDS_FOR_NO " none disable disabled"
#define WORDS_FOR_NO_LIMIT WORDS_FOR_NOTHING " never unlimited inf infinite infinity"

/* Module systems export such names for every package that they load. */
#define NAMES_OF_THE_SITE "ROOT HOME PREFIX VERSION"

enum {
    PREFIX_LENGTH = sizeof MG_OPTION_PREFIX - 1,
    LONGEST_QUOTATION = 60,
    SENTENCE_BYTES = 400,
    SMALLEST_BARE_SIZE = 1 << 20,
};

_Static_assert(sizeof(enum mg_on_hang) == sizeof(unsigned), "choices are stored as unsigned");

static bool parse_timeout(struct mg_text value, uint64_t *timeout_ms)
{
    uint64_t parsed_ms = 0;
    if (mg_text_is(value, "auto"))
        parsed_ms = MG_TIMEOUT_AUTO;
    else if (!mg_text_is_one_of(value, WORDS_FOR_NO_LIMIT) &&
             !mg_quantity_parse_duration(value, &parsed_ms))
        return false;
    *timeout_ms = parsed_ms ? parsed_ms : MG_TIMEOUT_OFF;
    return true;
}

static bool parse_limit(struct mg_text value, uint64_t *limit_bytes)
{
    uint64_t bytes = 0;
    if (!mg_text_is_one_of(value, WORDS_FOR_NO_LIMIT) && !mg_quantity_parse_size(value, &bytes))
        return false;

    /* A bare 2048 could mean megabytes, as in Slurm, or kilobytes, as in ulimit. */
    bool has_unit = value.start[value.length - 1] > '9';
    if (bytes && bytes < SMALLEST_BARE_SIZE && !has_unit)
        return false;
    *limit_bytes = bytes;
    return true;
}

static bool parse_choice(struct mg_text value, const char *const *choices, unsigned *chosen)
{
    if (mg_text_is_one_of(value, WORDS_FOR_NOTHING))
        value = mg_text_of("off");
    for (unsigned i = 0; choices[i]; i++) {
        if (mg_text_is(value, choices[i])) {
            *chosen = i;
            return true;
        }
    }
    return false;
}

static bool parse_boolean(struct mg_text value, bool *truth)
{
    bool is_yes = mg_text_is_one_of(value, WORDS_FOR_YES);
    if (!is_yes && !mg_text_is_one_of(value, WORDS_FOR_NO))
        return false;
    *truth = is_yes;
    return true;
}

static bool store_text(struct mg_text head, struct mg_text tail, char *text)
{
    if (head.length + tail.length >= MG_OPTION_TEXT_BYTES)
        return false;
    char *end = mempcpy(mempcpy(text, head.start, head.length), tail.start, tail.length);
    *end = '\0';
    return true;
}

/* No shell expands the tilde in --dir=~/reports, or in quotes. */
static bool parse_path(struct mg_text value, char *const *environment, char *path)
{
    bool is_at_home = value.start[0] == '~' && (value.length == 1 || value.start[1] == '/');
    for (; is_at_home && *environment; environment++)
        if (strncmp(*environment, "HOME=/", strlen("HOME=/")) == 0)
            return store_text(mg_text_of(*environment + strlen("HOME=")),
                              (struct mg_text){ value.start + 1, value.length - 1 }, path);
    return store_text(value, mg_text_of(""), path);
}

static bool parse_value(struct mg_options *options, const struct mg_option *option,
                        struct mg_text value, char *const *environment)
{
    void *field = (char *)options + option->offset;
    switch (option->type) {
    case MG_OPTION_DURATION:
        return parse_timeout(value, field);
    case MG_OPTION_SIZE:
        return parse_limit(value, field);
    case MG_OPTION_CHOICE:
        return parse_choice(value, option->values, field);
    case MG_OPTION_BOOLEAN:
        return parse_boolean(value, field);
    case MG_OPTION_PATH:
    case MG_OPTION_PROGRAM:
        return parse_path(value, environment, field);
    case MG_OPTION_TEXT:
        return store_text(value, mg_text_of(""), field);
    }
    return false;
}

static int quoted_length(struct mg_text text)
{
    return text.length < LONGEST_QUOTATION ? (int)text.length : LONGEST_QUOTATION;
}

static const char *nearest_value(const struct mg_option *option, struct mg_text value)
{
    static const char *const booleans[] = { "true", "false", "yes", "no", "on", "off", NULL };
    static const char *const limits[] = { "auto", "off", "none", NULL };
    const char *const *words = option->values;
    if (option->type == MG_OPTION_BOOLEAN)
        words = booleans;
    else if (option->type != MG_OPTION_CHOICE)
        words = limits + (option->type != MG_OPTION_DURATION);

    struct mg_spelling spelling = { .typed = value };
    for (; *words; words++)
        mg_spelling_offer(&spelling, *words);
    return spelling.is_close ? spelling.nearest : NULL;
}

static MG_COLD void describe_bad_value(const struct mg_option *option, struct mg_text value,
                                       char sentence[SENTENCE_BYTES])
{
    static const char *const expected[] = {
        [MG_OPTION_DURATION] = "a duration such as ",
        [MG_OPTION_SIZE] = "a size with its unit, such as ",
        [MG_OPTION_CHOICE] = "",
        [MG_OPTION_BOOLEAN] = "",
    };
    if (option->type >= MG_OPTION_PATH) {
        snprintf(sentence, SENTENCE_BYTES, "%s is longer than %d bytes", option->variable,
                 MG_OPTION_TEXT_BYTES - 1);
        return;
    }

    /* Every part is bounded, and together they fit. */
    char *end = sentence + snprintf(sentence, SENTENCE_BYTES, "%s='%.*s' is not valid",
                                    option->variable, quoted_length(value), value.start);
    const char *nearest = nearest_value(option, value);
    if (nearest)
        end = stpcpy(stpcpy(stpcpy(end, " (did you mean '"), nearest), "'?)");
    end = stpcpy(stpcpy(end, ": it takes "), expected[option->type]);
    for (const char *const *word = option->values; *word; word++) {
        if (word != option->values)
            end = stpcpy(end, word[1] ? ", " : " or ");
        end = stpcpy(end, *word);
    }
}

static MG_COLD void describe_bad_name(struct mg_text name, char sentence[SENTENCE_BYTES])
{
    struct mg_spelling spelling = { .typed = name };
    for (size_t i = 0; i < MG_OPTION_COUNT; i++)
        mg_spelling_offer(&spelling, mg_option_table[i].variable + PREFIX_LENGTH);
    snprintf(sentence, SENTENCE_BYTES,
             MG_OPTION_PREFIX "%.*s is not a known variable (%s " MG_OPTION_PREFIX "%s%s)",
             quoted_length(name), name.start, spelling.is_close ? "did you mean" : "the nearest is",
             spelling.nearest, spelling.is_close ? "?" : "");
}

static const struct mg_option *find_option(struct mg_text name)
{
    for (size_t i = 0; i < MG_OPTION_COUNT; i++) {
        const char *known = mg_option_table[i].variable + PREFIX_LENGTH;
        if (strlen(known) == name.length && memcmp(known, name.start, name.length) == 0)
            return &mg_option_table[i];
    }
    return NULL;
}

/* Returns false on a mistake, and describes it unless `sentence` is null. */
static bool parse_entry(struct mg_options *options, const char *entry, char *const *environment,
                        char *sentence)
{
    const char *equals = strchrnul(entry, '=');
    struct mg_text name = { entry + PREFIX_LENGTH, (size_t)(equals - entry) - PREFIX_LENGTH };
    struct mg_text value = mg_text_trim(mg_text_of(*equals ? equals + 1 : equals));
    const struct mg_option *option = find_option(name);
    if (option) {
        bool is_valid = value.length == 0 || parse_value(options, option, value, environment);
        if (!is_valid && sentence)
            describe_bad_value(option, value, sentence);
        return is_valid;
    }
    if (strncmp(entry, MG_INTERNAL_PREFIX, strlen(MG_INTERNAL_PREFIX)) == 0 ||
        mg_text_is_one_of(name, NAMES_OF_THE_SITE))
        return true;
    if (sentence)
        describe_bad_name(name, sentence);
    return false;
}

int mg_options_parse(struct mg_options *options, char *const *environment,
                     mg_options_complaint_fn *complain, void *context)
{
    /* Clearing the texts in full would touch two more pages in every process. */
    memset(options, 0, offsetof(struct mg_options, dir));
    options->dir[0] = options->suppress[0] = '\0';
    options->timeout_ms = MG_TIMEOUT_DEFAULT_MS;

    int mistakes = 0;
    for (char *const *entry = environment; entry && *entry; entry++) {
        char sentence[SENTENCE_BYTES];
        if (**entry != 'M' || strncmp(*entry, MG_OPTION_PREFIX, PREFIX_LENGTH) != 0 ||
            parse_entry(options, *entry, environment, complain ? sentence : NULL))
            continue;
        mistakes++;
        if (complain)
            complain(sentence, context);
    }
    return mistakes;
}

/* Writes the amount in the largest unit that divides it. */
static void format_amount(uint64_t amount, const char *const *units, const unsigned *steps,
                          char *text, size_t text_bytes)
{
    for (; *steps && amount % *steps == 0; steps++, units++)
        amount /= *steps;
    snprintf(text, text_bytes, "%" PRIu64 "%s", amount, *units);
}

void mg_options_format(const struct mg_options *options, const struct mg_option *option, char *text,
                       size_t text_bytes)
{
    static const char *const time_units[] = { "ms", "s", "m", "h" };
    static const unsigned time_steps[] = { 1000, 60, 60, 0 };
    static const char *const size_units[] = { "B", "K", "M", "G" };
    static const unsigned size_steps[] = { 1024, 1024, 1024, 0 };

    const void *field = (const char *)options + option->offset;
    const uint64_t *amount = field;
    if (option->type == MG_OPTION_DURATION && *amount == MG_TIMEOUT_AUTO)
        snprintf(text, text_bytes, "auto");
    else if (option->type == MG_OPTION_DURATION && *amount != MG_TIMEOUT_OFF)
        format_amount(*amount, time_units, time_steps, text, text_bytes);
    else if (option->type == MG_OPTION_SIZE && *amount != 0)
        format_amount(*amount, size_units, size_steps, text, text_bytes);
    else if (option->type == MG_OPTION_DURATION || option->type == MG_OPTION_SIZE)
        snprintf(text, text_bytes, "%s", option->type == MG_OPTION_SIZE ? "none" : "off");
    else if (option->type == MG_OPTION_CHOICE)
        snprintf(text, text_bytes, "%s", option->values[*(const unsigned *)field]);
    else if (option->type == MG_OPTION_BOOLEAN)
        snprintf(text, text_bytes, "%d", *(const bool *)field);
    else
        snprintf(text, text_bytes, "%s", (const char *)field);
}
