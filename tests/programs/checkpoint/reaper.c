/* Runs a command and adopts its orphans, as a batch system's shepherd or a container's init does.

   usage: reaper COMMAND... */
#include <err.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 2 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        return 2;
    if (fork() == 0) {
        execvp(argv[1], argv + 1);
        err(127, "%s", argv[1]);
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}
