/* Treats processes as CRIU does up to the point where it would save them: stops all their threads,
   and opens their files in /dev/shm from the lowest address up. It fails if CRIU could not save one
   of mpiguard's files. Then it kills the processes, or lets them run on. Needs root.

   usage: fake_dump kill|leave PID... */
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void seize(const char *pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%s/task", pid);
    DIR *threads = opendir(path);
    for (struct dirent *entry; (entry = readdir(threads));) {
        pid_t tid = atoi(entry->d_name);
        if (tid && (ptrace(PTRACE_SEIZE, tid, 0, 0) != 0 ||
                    ptrace(PTRACE_INTERRUPT, tid, 0, 0) != 0 || waitpid(tid, NULL, __WALL) != tid))
            err(1, "cannot stop %d", tid);
    }
    closedir(threads);
}

static void open_mappings(const char *pid)
{
    char line[4096], path[128];
    snprintf(path, sizeof path, "/proc/%s/maps", pid);
    FILE *maps = fopen(path, "r");
    while (fgets(line, sizeof line, maps)) {
        if (!strstr(line, " /dev/shm/"))
            continue;
        snprintf(path, sizeof path, "/proc/%s/map_files/%.*s", pid, (int)strcspn(line, " "), line);
        struct stat status;
        int fd = open(path, O_RDONLY);
        if (fd < 0 || fstat(fd, &status) != 0)
            err(1, "%s", path);
        if (strstr(line, "/dev/shm/mpiguard-") && (status.st_nlink || status.st_size > 1 << 20))
            errx(1, "its contents would not be saved: %s", line);
        close(fd);
    }
    fclose(maps);
}

int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++)
        seize(argv[i]);
    for (int i = 2; i < argc; i++)
        open_mappings(argv[i]);
    for (int i = 2; i < argc && !strcmp(argv[1], "kill"); i++)
        kill(atoi(argv[i]), SIGKILL);
    return 0;
}
