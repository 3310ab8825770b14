/* Records an exception that nothing caught, and tells what became of a MemoryError. Application
   thread with the GIL, where the interpreter calls it; mg_python_refusal_fate also in a signal
   handler.

   By the time that mpi4py calls MPI_Finalize or MPI_Abort, the interpreter and its exception are
   gone. But just before the interpreter prints an exception, it raises the audit event
   sys.excepthook, whatever hook the program has set. Only the stable API is used to read it, so
   this also works where frames cannot be read. A SystemExit raises no event, but is freed just
   after the last frame has ended. */
#include "rank/python/interpreter.h"

#include "rank/loader/dynamic.h"
#include "rank/rank.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_LINKS = 64, EVENT_TYPE = 1, EVENT_VALUE, EVENT_TRACEBACK };

enum { TYPE_IS_INTEGER = 1 << 24, TYPE_IS_STRING = 1 << 28 };

/* Where an exception has these, in words from its context. */
enum { TRACEBACK_AT = -1, EXIT_CODE_AT = 3 };

typedef int audit_fn(const char *event, void *arguments, void *context);

/* clang-format off */
#define EACH_FUNCTION(X)                                                                           \
    X(int, Py_IsInitialized, void)                                                                 \
    X(int, Py_AddPendingCall, int (*)(void *), void *)                                             \
    X(int, PySys_AddAuditHook, audit_fn *, void *)                                                 \
    X(void *, PyEval_GetFrame, void)                                                               \
    X(void *, PyTuple_GetItem, void *, ptrdiff_t)                                                  \
    X(void *, PyObject_GetAttrString, void *, const char *)                                        \
    X(void *, PyObject_Str, void *)                                                                \
    X(void *, PyUnicode_AsEncodedString, void *, const char *, const char *)                       \
    X(const char *, PyBytes_AsString, void *)                                                      \
    X(long, PyLong_AsLong, void *)                                                                 \
    X(unsigned long, PyType_GetFlags, void *)                                                      \
    X(void *, PyErr_Occurred, void)                                                                \
    X(void, Py_IncRef, void *)                                                                     \
    X(void, PyErr_Clear, void)                                                                     \
    X(void, Py_DecRef, void *)
/* clang-format on */

#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
static struct {
    EACH_FUNCTION(DECLARE)
} api;

/* What the end of the program says of any refusal before it. */
static _Atomic(enum mg_python_fate) by_uncaught, by_latest_error;

static bool is_memory_error(struct mg_python_memory *memory, uint64_t exception)
{
    uint64_t type = mg_python_word(memory, exception + MG_PYTHON_OBJECT_TYPE_AT);

    for (int links = 0; type && links < MOST_LINKS; links++) {
        if (type == mg_interpreter.memory_error_type)
            return true;
        type = mg_python_word(memory, type + MG_PYTHON_TYPE_BASE_AT);
    }
    return false;
}

/* Whether it is a MemoryError, or was raised while one was handled. */
static bool stems_from_memory_error(struct mg_python_memory *memory, uint64_t exception)
{
    for (int links = 0; exception && links < MOST_LINKS; links++) {
        if (is_memory_error(memory, exception))
            return true;
        exception = mg_python_word(memory, exception + memory->layout->exception_context);
    }
    return false;
}

/* The thread has an item, and so has each generator that it is running. */
static bool is_handling_memory_error(struct mg_python_memory *memory, uint64_t thread)
{
    const struct mg_python_layout *layout = memory->layout;
    uint64_t item = mg_python_word(memory, thread + layout->thread_handling);

    for (int links = 0; item && links < MOST_LINKS; links++) {
        uint64_t exception = mg_python_word(memory, item + layout->handling_value);
        if (exception != mg_interpreter.none && stems_from_memory_error(memory, exception))
            return true;
        item = mg_python_word(memory, item + layout->handling_previous);
    }
    return false;
}

/* The interpreter drops the exception of sys.exit after the last frame has ended. So a MemoryError
   that is freed just then was being handled when the program chose to exit. */
void mg_python_forget_memory_error(void)
{
    struct mg_own_memory own = mg_interpreter_memory();
    uintptr_t thread = mg_interpreter_own_thread();

    if (thread && !mg_python_first_frame(&own.memory, thread))
        by_latest_error = MG_PYTHON_FATE_RAISED;
    else if (thread || by_latest_error == MG_PYTHON_FATE_UNKNOWN)
        by_latest_error = MG_PYTHON_FATE_WENT_ON;
}

enum mg_python_fate mg_python_refusal_fate(uint64_t refused_at)
{
    struct mg_own_memory own = mg_interpreter_memory();
    uint64_t now_at;
    bool whole;

    if (by_uncaught != MG_PYTHON_FATE_UNKNOWN)
        return by_uncaught;
    if (!mg_python_describe(&now_at, 1, &whole))
        return by_latest_error;
    if (is_handling_memory_error(&own.memory, mg_interpreter_own_thread()))
        return MG_PYTHON_FATE_RAISED;
    return now_at == refused_at ? MG_PYTHON_FATE_UNKNOWN : MG_PYTHON_FATE_WENT_ON;
}

/* These take null for a step that has failed, and leave no exception set. */

/* Returns a new reference. */
static void *attribute(void *object, const char *name)
{
    void *value = object ? api.PyObject_GetAttrString(object, name) : NULL;

    api.PyErr_Clear();
    return value;
}

/* Gives up the reference to `string`. */
static void take_text(void *string, const char *errors, char *text, size_t text_bytes)
{
    void *bytes = string ? api.PyUnicode_AsEncodedString(string, "utf-8", errors) : NULL;
    const char *encoded = bytes ? api.PyBytes_AsString(bytes) : NULL;

    snprintf(text, text_bytes, "%s", encoded ? encoded : "");
    api.PyErr_Clear();
    api.Py_DecRef(bytes);
    api.Py_DecRef(string);
}

/* Returns 0 if the entry of the traceback cannot be read. */
static uint64_t add_line_of(void *entry)
{
    struct mg_python_source source;
    void *frame = attribute(entry, "tb_frame"), *code = attribute(frame, "f_code");
    void *number = attribute(entry, "tb_lineno");
    long line = number ? api.PyLong_AsLong(number) : 0;

    api.PyErr_Clear();
    source.line = line > 0 ? (uint32_t)line : 0;
    take_text(attribute(code, "co_filename"), "surrogateescape", source.file, sizeof source.file);
    take_text(attribute(code, "co_name"), "replace", source.function, sizeof source.function);
    api.Py_DecRef(number);
    api.Py_DecRef(code);
    api.Py_DecRef(frame);
    return source.file[0] && source.function[0] ? mg_python_add_line(&source) : 0;
}

/* A traceback starts at the outermost frame, and ends with None. Each entry keeps the next alive.
 */
static void read_traceback(void *traceback, struct mg_clue *clue)
{
    void *entries[MG_PYTHON_DEEPEST];
    uint64_t frames[MG_PYTHON_DEEPEST];
    size_t depth = 0, count = 0;

    for (void *next; (next = attribute(traceback, "tb_next")); traceback = next) {
        entries[depth++ % MG_LENGTH(entries)] = traceback;
        api.Py_DecRef(next);
    }
    while (count < depth && count < MG_LENGTH(frames) &&
           (frames[count] = add_line_of(entries[(depth - 1 - count) % MG_LENGTH(entries)])))
        count++;
    count = mg_python_shorten(frames, count, MG_LENGTH(clue->sites));
    memcpy(clue->sites, frames, count * sizeof *frames);
}

static void record_exception(void *event)
{
    struct mg_record *record = mg_rank_record();
    struct mg_clue clue = { .kind = MG_CLUE_PYTHON_EXCEPTION };
    struct mg_own_memory own = mg_interpreter_memory();
    void *type = api.PyTuple_GetItem(event, EVENT_TYPE);
    void *value = api.PyTuple_GetItem(event, EVENT_VALUE);
    void *traceback = api.PyTuple_GetItem(event, EVENT_TRACEBACK);
    char module[sizeof clue.what / 2], name[sizeof clue.what / 2];

    api.PyErr_Clear();
    if (!record || !traceback)
        return;
    if (mg_interpreter.is_readable)
        by_uncaught = stems_from_memory_error(&own.memory, (uintptr_t)value)
                          ? MG_PYTHON_FATE_RAISED
                          : MG_PYTHON_FATE_WENT_ON;

    /* The type is named as Python's own traceback names it. */
    take_text(attribute(type, "__module__"), "replace", module, sizeof module);
    take_text(attribute(type, "__qualname__"), "replace", name, sizeof name);
    bool is_plain = !*module || strcmp(module, "builtins") == 0 || strcmp(module, "__main__") == 0;
    snprintf(clue.what, sizeof clue.what, "%s%s%s", is_plain ? "" : module, is_plain ? "" : ".",
             name);
    take_text(api.PyObject_Str(value), "backslashreplace", clue.detail, sizeof clue.detail);
    read_traceback(traceback, &clue);
    mg_record_date_clue(record, &clue, (uint32_t)gettid());
    mg_clue_write(record->clues, &clue);
}

/* Python prints a code that is no integer, and exits with status 1. The program may mean to exit
   so, and none of its methods is called here. */
static void record_exit(struct mg_record *record, void *code, void *traceback)
{
    struct mg_clue clue = { .kind = MG_CLUE_PYTHON_EXCEPTION, .what = "SystemExit" };
    unsigned long flags = api.PyType_GetFlags(*(void **)((char *)code + MG_PYTHON_OBJECT_TYPE_AT));
    long status = flags & TYPE_IS_INTEGER ? api.PyLong_AsLong(code) : 1;

    api.PyErr_Clear();
    if (status == 0)
        return;
    snprintf(clue.detail, sizeof clue.detail, "exit status %ld", status);
    if (flags & TYPE_IS_STRING) {
        api.Py_IncRef(code);
        take_text(code, "backslashreplace", clue.detail, sizeof clue.detail);
    }
    read_traceback(traceback, &clue);
    mg_record_date_clue(record, &clue, (uint32_t)gettid());
    mg_clue_write(record->clues, &clue);
}

static bool has_script_ended(void)
{
    struct mg_own_memory own = mg_interpreter_memory();
    uintptr_t thread = mg_interpreter_own_thread();

    return thread && thread == mg_interpreter_lasting_thread &&
           !mg_python_first_frame(&own.memory, thread);
}

/* The exception itself must be gone before anything is called that could collect garbage. An
   earlier exception stays the cause: a program's sys.excepthook often exits. */
void mg_python_free_system_exit(void *exception, mg_python_dealloc_fn *dealloc)
{
    void **context = (void **)((char *)exception + mg_interpreter.layout.exception_context);
    void *code = context[EXIT_CODE_AT], *traceback = context[TRACEBACK_AT];
    struct mg_record *record = mg_rank_record();
    int saved_errno = errno;
    bool is_failure = record && !record->clues[MG_CLUE_PYTHON_EXCEPTION].kind && code &&
                      (uintptr_t)code != mg_interpreter.none && has_script_ended() &&
                      !api.PyErr_Occurred();

    if (is_failure) {
        api.Py_IncRef(code);
        api.Py_IncRef(traceback);
    }
    dealloc(exception);
    if (is_failure) {
        record_exit(record, code, traceback);
        api.Py_DecRef(traceback);
        api.Py_DecRef(code);
    }
    errno = saved_errno;
}

/* An extension may also print an exception and go on. It then has Python code below it, or runs on
   a thread of its own. */
static int audit(const char *event, void *arguments, void *context)
{
    (void)context;
    if (event[0] != 's' || strcmp(event, "sys.excepthook") != 0 || gettid() != getpid() ||
        api.PyEval_GetFrame())
        return 0;

    int saved_errno = errno;
    record_exception(arguments);
    errno = saved_errno;
    return 0;
}

static int start_auditing(void *unused)
{
    (void)unused;
    if (api.PySys_AddAuditHook(audit, NULL) != 0)
        api.PyErr_Clear();
    return 0;
}

/* A pending call can be added without the GIL. The main thread then runs it with the GIL. */
bool mg_python_watch_exceptions(void)
{
    bool is_whole = true;

#define RESOLVE(result, name, ...) is_whole &= (api.name = mg_dynamic_first_symbol(#name)) != NULL;
    EACH_FUNCTION(RESOLVE)
    return is_whole && api.Py_IsInitialized() && api.Py_AddPendingCall(start_auditing, NULL) == 0;
}
