/* Follows a C++ exception from its throw to the end of its catch block. Application thread.

   While it unwinds, a destructor may wait in MPI for ranks that know nothing of it. The stack has
   lost the throw by then, so that is kept as a clue. No code of the program's is run for this, not
   even what(). The layouts are those of the Itanium C++ ABI. */
#include "crash/exceptions.h"

#include "base/demangle.h"
#include "base/hash.h"
#include "rank/loader/dynamic.h"
#include "rank/maps.h"
#include "rank/rank.h"
#include "rank/unwind/unwind.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { THROW_FRAMES = 8, PLACE_BITS = 10, MOST_UNWINDS = 64 };
enum { MOST_BASE_DEPTH = 8, VIRTUAL_BASE = 1, BASE_OFFSET_SHIFT = 8 };

/* std::type_info, and what follows it for a class with bases. */
struct type {
    const struct type *const *virtual_table; /* its own type is at index -1 */
    const char *name;
    union {
        const struct type *only_base;
        struct {
            unsigned flags, base_count;
        };
    };
    struct {
        const struct type *type;
        long offset_and_flags;
    } bases[];
};

/* The start of __cxa_eh_globals. */
struct under_way {
    const void *caught;
    unsigned uncaught;
};

/* Of the first C++ runtime that is seen. The users of any other are left alone. */
static void (*_Atomic real_throw)(void *object, const struct type *type, void *destructor);
static void (*_Atomic real_end_catch)(void);
static const struct under_way *(*_Atomic find_under_way)(void);

/* The record has room for one exception, so the first thread to throw has it. */
static atomic_bool is_taken;
static MG_THREAD_LOCAL bool holds_clue;

/* Both libstdc++ and libc++ keep the message of these two classes as a pointer to characters, after
   that to the virtual table. Null if the object is of neither. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by `depth` */
static const char *find_message(const char *object, const struct type *type, int depth)
{
    if (strcmp(type->name, "St13runtime_error") == 0 || strcmp(type->name, "St11logic_error") == 0)
        return ((const char *const *)(const void *)object)[1];
    const struct type *shape = depth < MOST_BASE_DEPTH ? type->virtual_table[-1] : NULL;
    if (shape && strstr(shape->name, "__si_class_type_info"))
        return find_message(object, type->only_base, depth + 1);

    const char *message = NULL;
    bool has_bases = shape && strstr(shape->name, "__vmi_class_type_info");
    for (unsigned i = 0; has_bases && i < type->base_count && !message; i++)
        if (!(type->bases[i].offset_and_flags & VIRTUAL_BASE))
            message = find_message(object + (type->bases[i].offset_and_flags >> BASE_OFFSET_SHIFT),
                                   type->bases[i].type, depth + 1);
    return message;
}

static void write_message(struct mg_clue *clue, const void *object, const struct type *type)
{
    const char *message = NULL;

    if (strcmp(type->name, "PKc") != 0)
        message = find_message(object, type, 0);
    else if (mg_maps_can_read_all(*(const uintptr_t *)object, sizeof clue->detail))
        message = *(const char *const *)object;
    if (message)
        memcpy(clue->detail, message, strnlen(message, sizeof clue->detail - 1));
}

static void write_type(struct mg_clue *clue, const struct type *type)
{
    const char *mangled = type->name + (type->name[0] == '*');
    char symbol[2 * MG_CLUE_WHAT_BYTES] = "_Z", name[MG_CLUE_WHAT_BYTES / 2];
    const char *shown = strcmp(mangled, "i") == 0     ? "an int"
                        : strcmp(mangled, "PKc") == 0 ? "a string"
                                                      : "an exception";

    strncat(symbol, mangled, sizeof symbol - sizeof "_Z");
    if (strchr("NS123456789", *mangled) && mg_demangle_cxx(symbol, name, sizeof name))
        shown = name;
    stpcpy(stpcpy(clue->what, shown), " is unwinding or being handled; it was thrown");
}

static bool is_any_under_way(void)
{
    const struct under_way *exceptions = find_under_way();

    return exceptions->caught || exceptions->uncaught;
}

/* The callers matter where a library throws, as for vector::at. But to unwind costs about as much
   as the throw, so a place that throws again and again is known by its own line alone. */
static bool is_worth_unwinding(uint64_t caller, const void *frame)
{
    static uint8_t counts[1 << PLACE_BITS]; /* for the thread that holds the clue */
    uint8_t *count = &counts[mg_hash_extend(caller, (uintptr_t)frame) >> (64 - PLACE_BITS)];

    return *count < MOST_UNWINDS && ++*count;
}

/* An exception that is thrown while another is under way follows from that one. */
static MG_NOINLINE void note_throw(const void *object, const struct type *type, uint64_t caller)
{
    struct mg_record *record = mg_rank_record();

    if (!record || (holds_clue ? is_any_under_way() : atomic_exchange(&is_taken, true)))
        return;
    int saved_errno = errno;
    struct mg_clue clue = { .sites = { caller }, .kind = MG_CLUE_EXCEPTION };

    holds_clue = true;
    mg_record_date_clue(record, &clue, (uint32_t)gettid());
    if (is_worth_unwinding(caller, &clue))
        mg_unwind_here(clue.sites, THROW_FRAMES);
    write_type(&clue, type);
    write_message(&clue, object, type);
    mg_clue_write(record->clues, &clue);
    errno = saved_errno;
}

/* It ends in a jump, so that the runtime sees the program as its caller. */
static void on_throw(void *object, const struct type *type, void *destructor)
{
    note_throw(object, type, (uintptr_t)__builtin_return_address(0));
    real_throw(object, type, destructor);
}

static void on_end_catch(void)
{
    real_end_catch();
    if (!holds_clue || is_any_under_way())
        return;
    struct mg_record *record = mg_rank_record();

    if (record)
        mg_clue_withdraw(record->clues, MG_CLUE_EXCEPTION);
    holds_clue = false;
    is_taken = false;
}

bool mg_exceptions_want(const char *name)
{
    return name[0] == '_' &&
           (strcmp(name, "__cxa_throw") == 0 || strcmp(name, "__cxa_end_catch") == 0);
}

void mg_exceptions_add_names(struct mg_name_filter *filter)
{
    mg_name_filter_add(filter, "__cxa_");
}

/* A sanitizer defines only some of the three, and so is not taken for a runtime. */
static void learn_runtime(const void *function)
{
    struct mg_dynamic runtime;

    if (!mg_dynamic_by_address(function, &runtime))
        return;
    find_under_way = mg_dynamic_symbol(&runtime, "__cxa_get_globals");
    real_end_catch = find_under_way ? mg_dynamic_symbol(&runtime, "__cxa_end_catch") : NULL;
    real_throw = real_end_catch ? mg_dynamic_symbol(&runtime, "__cxa_throw") : NULL;
}

void *mg_exceptions_replacement(const char *name, void *definition)
{
    if (definition && !real_throw)
        learn_runtime(definition);
    if (!definition || !real_throw)
        return NULL;
    if (strcmp(name, "__cxa_throw") == 0)
        return definition == (void *)real_throw ? (void *)on_throw : NULL;
    return definition == (void *)real_end_catch ? (void *)on_end_catch : NULL;
}
