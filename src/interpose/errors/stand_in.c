/* Intercepts fatal errors in the MPICH family and the standard ABI, with standard MPI calls.
   Application thread.

   Wherever a fatal error handler is set, a handler of ours stands in for it. A program that asks
   for the handler still gets the fatal one. Ours reports the error, and then ends the job as the
   real one would. */
#include "interpose/errors/errors.h"

#ifndef MG_ERRORS_OPEN_MPI

#include "rank/context.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifndef MPI_ERRORS_ABORT
#define MPI_ERRORS_ABORT MPI_ERRORS_ARE_FATAL
#endif

enum stand_in { FOR_DEFAULT, FOR_FATAL, FOR_ABORT, FOR_WIN, FOR_FILE, STAND_INS };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    MPI_Errhandler handle;
    _Atomic bool made;
} stand_ins[STAND_INS];

/* Counts MPI_Init and each open session. All handles become invalid when the count falls to 0. */
static _Atomic int instances;

static _Atomic bool has_world;

/* In MPICH, an object on which nobody has set a handler uses MPI_COMM_WORLD's present one, and from
   version 4.1, failing that, MPI_COMM_SELF's. Programs come to rely on it. */
static bool falls_back_to_world, falls_back_to_self;

/* What the program has set on those two. */
static _Atomic enum choice { CHOICE_NONE, CHOICE_FATAL, CHOICE_OTHER } world_choice, self_choice;

/* With MPI_THREAD_MULTIPLE, MPICH runs a handler under its global lock, and treats an MPI call from
   the handler as an error. Our next step must then wait until the failed call has returned. */
static bool may_hold_lock;

struct invocation {
    MPI_Comm comm; /* whose handler to invoke */
    int code;
    bool ends_job;
    MPI_Errhandler fatal; /* the fatal handler to imitate, if it ends the job */
};

static __thread struct invocation postponed;

/* clang-format off */
#define EACH_LAYER(X)                                                                              \
    X(Comm_set_errhandler) X(Comm_get_errhandler) X(Errhandler_set) X(Errhandler_get)              \
    X(Win_set_errhandler) X(Win_get_errhandler) X(File_set_errhandler) X(File_get_errhandler)      \
    X(Comm_create_from_group) X(Intercomm_create_from_groups)                                      \
    X(Session_init) X(Session_finalize) X(Finalize)
/* clang-format on */

#define DECLARE_NEXT(name) static mg_fn_##name *next_##name;
EACH_LAYER(DECLARE_NEXT)

/* STAND_INS if it is none of ours. */
static enum stand_in identify(MPI_Errhandler handler)
{
    enum stand_in which = FOR_DEFAULT;
    while (which < STAND_INS && !(stand_ins[which].made && stand_ins[which].handle == handler))
        which++;
    return which;
}

/* Ends the job by MPICH's own function, which prints its usual message. Returns if that is
   missing. */
static void fail_as_mpich_does(const char *function, int code)
{
#ifdef MG_ABI_STANDARD
    (void)function, (void)code;
#else
    int (*return_error)(void *, const char *, int) = mg_abi_find_data("MPIR_Err_return_comm");
    if (return_error && has_world &&
        MG_REAL(Comm_set_errhandler)(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL) == MPI_SUCCESS)
        return_error(NULL, function, code);
#endif
}

/* It is not enough to put the fatal handler back and invoke it. MPICH then ends only this process,
   and the ranks on other hosts wait for ever. */
static void fail(MPI_Comm comm, MPI_Errhandler fatal, int code)
{
    const char *function = mg_context.frame ? mg_call_name(mg_context.frame->call) : "MPI";
    if (fatal == MPI_ERRORS_ARE_FATAL)
        fail_as_mpich_does(function, code);

    static char text[MG_ERRORS_TEXT_BYTES];
    int length;
    if (code > 0 && MG_REAL(Error_string)(code, text, &length) == MPI_SUCCESS)
        fprintf(stderr, "Fatal error in %s: %s\n", function, text);
    MG_REAL(Abort)(fatal == MPI_ERRORS_ARE_FATAL && has_world ? MPI_COMM_WORLD : comm, code);
}

static void invoke(const struct invocation *invocation)
{
    if (invocation->ends_job)
        fail(invocation->comm, invocation->fatal, invocation->code);
    else
        MG_REAL(Comm_call_errhandler)(invocation->comm, invocation->code);
}

static void invoke_postponed(void)
{
    invoke(&postponed);
}

static void invoke_when_possible(struct invocation invocation)
{
    postponed = invocation;
    if (!may_hold_lock || !mg_errors_postpone(invoke_postponed))
        invoke(&invocation);
}

static bool is_invoked_by_program(void)
{
    const struct mg_frame *frame = mg_context.frame;
    return frame && (frame->call == MG_CALL_Comm_call_errhandler ||
                     frame->call == MG_CALL_Win_call_errhandler ||
                     frame->call == MG_CALL_File_call_errhandler);
}

bool mg_errors_is_known(int code, bool invention)
{
    return code > 0 && !invention;
}

static void end_job(MPI_Comm comm, MPI_Errhandler fatal, int code)
{
    mg_errors_report(code, code > 0 || !is_invoked_by_program());
    invoke_when_possible((struct invocation){ comm, code, true, fatal });
}

static void on_default(MPI_Comm *comm, int *code, ...)
{
    bool to_world = falls_back_to_world && world_choice != CHOICE_NONE;
    enum choice choice = to_world ? world_choice : falls_back_to_self ? self_choice : CHOICE_NONE;
    if (choice != CHOICE_OTHER || is_invoked_by_program())
        end_job(*comm, MPI_ERRORS_ARE_FATAL, *code);
    else
        invoke_when_possible((struct invocation){ .comm = to_world ? MPI_COMM_WORLD : MPI_COMM_SELF,
                                                  .code = *code });
}

static void on_fatal(MPI_Comm *comm, int *code, ...)
{
    end_job(*comm, MPI_ERRORS_ARE_FATAL, *code);
}

static void on_abort(MPI_Comm *comm, int *code, ...)
{
    end_job(*comm, MPI_ERRORS_ABORT, *code);
}

/* The window or file may be the very thing that is invalid. */
static void on_object(void *object, int *code, ...)
{
    (void)object;
    end_job(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL, *code);
}

static int make(enum stand_in which, MPI_Errhandler *handler)
{
    switch (which) {
    case FOR_DEFAULT:
        return MG_REAL(Comm_create_errhandler)((void *)on_default, handler);
    case FOR_FATAL:
        return MG_REAL(Comm_create_errhandler)((void *)on_fatal, handler);
    case FOR_ABORT:
        return MG_REAL(Comm_create_errhandler)((void *)on_abort, handler);
    case FOR_WIN:
        return MG_REAL(Win_create_errhandler)((void *)on_object, handler);
    default:
        return MG_REAL(File_create_errhandler)((void *)on_object, handler);
    }
}

/* Returns `otherwise` if it cannot be made. */
static MPI_Errhandler stand_in(enum stand_in which, MPI_Errhandler otherwise)
{
    pthread_mutex_lock(&lock);
    if (!stand_ins[which].made && instances > 0)
        stand_ins[which].made = make(which, &stand_ins[which].handle) == MPI_SUCCESS;
    pthread_mutex_unlock(&lock);
    return stand_ins[which].made ? stand_ins[which].handle : otherwise;
}

static MPI_Errhandler for_comm(MPI_Errhandler handler)
{
    if (handler == MPI_ERRORS_ARE_FATAL)
        return stand_in(FOR_FATAL, handler);
    return handler == MPI_ERRORS_ABORT ? stand_in(FOR_ABORT, handler) : handler;
}

static MPI_Errhandler for_chosen(MPI_Comm comm, MPI_Errhandler handler)
{
    MPI_Errhandler used = for_comm(handler);
    enum choice choice = identify(used) == STAND_INS ? CHOICE_OTHER : CHOICE_FATAL;
    if (comm == MPI_COMM_WORLD)
        world_choice = choice;
    if (comm == MPI_COMM_SELF)
        self_choice = choice;
    return used;
}

static MPI_Errhandler for_win(MPI_Win window, MPI_Errhandler handler)
{
    (void)window;
    return handler == MPI_ERRORS_ARE_FATAL ? stand_in(FOR_WIN, handler) : handler;
}

static MPI_Errhandler for_file(MPI_File file, MPI_Errhandler handler)
{
    (void)file;
    return handler == MPI_ERRORS_ARE_FATAL ? stand_in(FOR_FILE, handler) : handler;
}

static int read_back(int result, MPI_Errhandler *handler)
{
    enum stand_in which = result == MPI_SUCCESS ? identify(*handler) : STAND_INS;
    if (which != STAND_INS) {
        MG_REAL(Errhandler_free)(handler);
        *handler = which == FOR_ABORT ? MPI_ERRORS_ABORT : MPI_ERRORS_ARE_FATAL;
    }
    return result;
}

#define DEFINE_PAIR(set, get, Object, substitute)                                                  \
    static int layer_##set(Object object, MPI_Errhandler handler)                                  \
    {                                                                                              \
        return next_##set(object, substitute(object, handler));                                    \
    }                                                                                              \
    static int layer_##get(Object object, MPI_Errhandler *handler)                                 \
    {                                                                                              \
        return read_back(next_##get(object, handler), handler);                                    \
    }

DEFINE_PAIR(Comm_set_errhandler, Comm_get_errhandler, MPI_Comm, for_chosen)
DEFINE_PAIR(Errhandler_set, Errhandler_get, MPI_Comm, for_chosen)
DEFINE_PAIR(Win_set_errhandler, Win_get_errhandler, MPI_Win, for_win)
DEFINE_PAIR(File_set_errhandler, File_get_errhandler, MPI_File, for_file)

/* Some MPICH versions ignore the handler that the two calls below are given. So the handler is read
   from the new communicator. */
static int adopt(int result, const MPI_Comm *comm)
{
    MPI_Errhandler handler;
    if (result != MPI_SUCCESS || *comm == MPI_COMM_NULL ||
        MG_REAL(Comm_get_errhandler)(*comm, &handler) != MPI_SUCCESS)
        return result;
    if (handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_ABORT)
        MG_REAL(Comm_set_errhandler)(*comm, for_comm(handler));
    MG_REAL(Errhandler_free)(&handler);
    return result;
}

static int layer_Comm_create_from_group(MPI_Group group, const char *tag, MPI_Info info,
                                        MPI_Errhandler handler, MPI_Comm *comm)
{
    return adopt(next_Comm_create_from_group(group, tag, info, handler, comm), comm);
}

static int layer_Intercomm_create_from_groups(MPI_Group group, int leader, MPI_Group remote_group,
                                              int remote_leader, const char *tag, MPI_Info info,
                                              MPI_Errhandler handler, MPI_Comm *comm)
{
    return adopt(next_Intercomm_create_from_groups(group, leader, remote_group, remote_leader, tag,
                                                   info, handler, comm),
                 comm);
}

static int layer_Session_init(MPI_Info info, MPI_Errhandler handler, void *session)
{
    int result = next_Session_init(info, handler, session);
    instances += result == MPI_SUCCESS;
    may_hold_lock = true;
    return result;
}

static int close_instance(int result)
{
    if (result == MPI_SUCCESS && --instances == 0)
        for (size_t i = 0; i < STAND_INS; i++)
            stand_ins[i].made = false;
    return result;
}

static int layer_Session_finalize(void *session)
{
    return close_instance(next_Session_finalize(session));
}

static int layer_Finalize(void)
{
    int result = next_Finalize();
    has_world = result != MPI_SUCCESS;
    return close_instance(result);
}

#define INSTALL(name) next_##name = MG_LAYER(name, layer_##name);

void mg_errors_intercept(void)
{
    EACH_LAYER(INSTALL)
}

static void learn_fallbacks(void)
{
    static char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, major = 0, minor = 0;
    MG_REAL(Get_version)(&major, &minor);
    MG_REAL(Get_library_version)(library, &length);
    falls_back_to_world = !strstr(library, "Open MPI");
    falls_back_to_self = falls_back_to_world && major >= 4 && !strstr(library, "Version:\t4.0");
}

/* The launcher can set the initial error handler. It is replaced only if it is the fatal one. */
static void replace_default(MPI_Comm comm)
{
    MPI_Errhandler handler;
    if (MG_REAL(Comm_get_errhandler)(comm, &handler) != MPI_SUCCESS)
        return;
    if (handler == MPI_ERRORS_ARE_FATAL)
        MG_REAL(Comm_set_errhandler)(comm, stand_in(FOR_DEFAULT, handler));
    MG_REAL(Errhandler_free)(&handler);
}

void mg_errors_after_init(void)
{
    instances++;
    has_world = true;
    learn_fallbacks();
    int level = MPI_THREAD_MULTIPLE;
    MG_REAL(Query_thread)(&level);
    may_hold_lock |= level == MPI_THREAD_MULTIPLE;
    replace_default(MPI_COMM_WORLD);
    if (!falls_back_to_world)
        replace_default(MPI_COMM_SELF);
}

#endif
