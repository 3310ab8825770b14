/* Sets, reads, inherits, frees and invokes error handlers. It prints what it sees, which must be
   the same with and without the guard. The argument names a communicator on which alone a handler
   is then set, to see which errors reach it: the last of those may be fatal. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static MPI_Errhandler own;

static void on_error(MPI_Comm *comm, int *code, ...)
{
    int error_class;
    MPI_Error_class(*code, &error_class);
    printf("handler: class %d on %s\n", error_class,
           *comm == MPI_COMM_WORLD  ? "world"
           : *comm == MPI_COMM_SELF ? "self"
                                    : "another");
}

static void show(const char *what, MPI_Errhandler handler)
{
    printf("%s: %s\n", what,
           handler == MPI_ERRORS_ARE_FATAL ? "fatal"
           : handler == MPI_ERRORS_RETURN  ? "return"
           : handler == own                ? "own"
                                           : "UNKNOWN");
    MPI_Errhandler_free(&handler);
}

static void show_comm(const char *what, MPI_Comm comm)
{
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(comm, &handler);
    show(what, handler);
}

static void send_badly(MPI_Comm comm)
{
    int data = 0;
    printf("returned: %d\n", MPI_Send(&data, -1, MPI_INT, 0, 0, comm) != MPI_SUCCESS);
}

static void save_and_restore(MPI_Comm comm)
{
    MPI_Errhandler saved;
    MPI_Comm copy;
    MPI_Comm_get_errhandler(comm, &saved);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    send_badly(comm);
    MPI_Comm_set_errhandler(comm, own);
    send_badly(comm);
    MPI_Comm_dup(comm, &copy);
    show_comm("inherited", copy);
    MPI_Comm_free(&copy);
    MPI_Comm_set_errhandler(comm, saved);
    MPI_Errhandler_free(&saved);
    for (int i = 0; i < 3; i++)
        show_comm("restored", comm);
}

static void windows_and_files(void)
{
    MPI_Errhandler handler;
    MPI_Win window;
    MPI_File file;
    void *base;
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, MPI_COMM_SELF, &base, &window);
    MPI_Win_get_errhandler(window, &handler);
    show("window", handler);
    MPI_Win_set_errhandler(window, MPI_ERRORS_ARE_FATAL);
    MPI_Win_get_errhandler(window, &handler);
    show("window", handler);
    MPI_Win_free(&window);

    MPI_File_get_errhandler(MPI_FILE_NULL, &handler);
    show("files", handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_SELF, "scratch",
                  MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_get_errhandler(file, &handler);
    show("file", handler);
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    int provided, bytes;
    MPI_Comm early, split;
    setvbuf(stdout, NULL, _IONBF, 0);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_create_errhandler(on_error, &own);
    MPI_Comm_dup(MPI_COMM_WORLD, &early);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &split);
    show_comm("world", MPI_COMM_WORLD);
    show_comm("self", MPI_COMM_SELF);
    show_comm("copy", early);
    save_and_restore(split);
    windows_and_files();

    if (argc > 1) {
        MPI_Comm_set_errhandler(strcmp(argv[1], "self") ? MPI_COMM_WORLD : MPI_COMM_SELF, own);
        printf("returned: %d\n", MPI_Type_size(MPI_DATATYPE_NULL, &bytes) != MPI_SUCCESS);
        send_badly(early);
    } else {
        save_and_restore(MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
