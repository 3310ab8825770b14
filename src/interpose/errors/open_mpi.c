/* Intercepts Open MPI's fatal errors. Application thread.

   A predefined error handler is a public object that points to public functions of the library.
   Those pointers are replaced with ours, which report and then call the originals. No handle
   changes, so getting and inheriting a handler work as usual, and the library prints its usual
   message. If the pointers are not found, only the library's exit is reported, without the error's
   text. */
#include "interpose/errors/errors.h"

#ifdef MG_ERRORS_OPEN_MPI

#include <stdarg.h>

/* How much of a handler object is searched. Open MPI pads the object to at least twice this
   size. */
enum { SEARCHED_BYTES = 256 };

typedef void handler_fn(void *object, int *code, ...);

#define EACH_HANDLER(X)                                                                            \
    X(are_fatal, comm)                                                                             \
    X(are_fatal, file)                                                                             \
    X(are_fatal, win)                                                                              \
    X(are_fatal, instance)                                                                         \
    X(abort, comm)                                                                                 \
    X(abort, file)                                                                                 \
    X(abort, win)

static mg_fn_Session_init *next_session_init;

bool mg_errors_is_known(int code, bool invention)
{
    const int *last_code = MG_ABI_DATA("ompi_mpi_errcode_lastused");

    (void)invention;
    return last_code && code > 0 && code <= *last_code;
}

static void report(const int *code)
{
    if (code)
        mg_errors_report(*code, mg_errors_is_known(*code, true));
}

/* The library passes the name of the failed function and a null pointer. */
#define DEFINE_HANDLER(severity, kind)                                                             \
    static handler_fn *original_##severity##_##kind;                                               \
    static void on_##severity##_##kind(void *object, int *code, ...)                               \
    {                                                                                              \
        va_list more;                                                                              \
        va_start(more, code);                                                                      \
        const char *function = va_arg(more, const char *);                                         \
        va_end(more);                                                                              \
        report(code);                                                                              \
        original_##severity##_##kind(object, code, function, NULL);                                \
    }

EACH_HANDLER(DEFINE_HANDLER)

static void replace(const char *object_name, const char *function_name, handler_fn **original,
                    handler_fn *ours)
{
    handler_fn **words = mg_abi_find_data(object_name);
    *original = (handler_fn *)mg_abi_find_data(function_name);
    for (size_t i = 0; words && *original && i < SEARCHED_BYTES / sizeof *words; i++)
        if (words[i] == *original)
            words[i] = ours;
}

#define REPLACE(severity, kind)                                                                    \
    replace("ompi_mpi_errors_" #severity, "ompi_mpi_errors_" #severity "_" #kind "_handler",       \
            &original_##severity##_##kind, on_##severity##_##kind);

void mg_errors_after_init(void)
{
    EACH_HANDLER(REPLACE)
}

static int listen_after_session_init(MPI_Info info, MPI_Errhandler handler, void *session)
{
    int result = next_session_init(info, handler, session);
    if (result == MPI_SUCCESS)
        mg_errors_after_init();
    return result;
}

void mg_errors_intercept(void)
{
    next_session_init = MG_LAYER(Session_init, listen_after_session_init);
}

#endif
