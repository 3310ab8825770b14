/* A program without MPI that loads plug-ins. Its arguments are steps:

       open FLAGS PATH   FLAGS are letters: n for RTLD_NOW, g for RTLD_GLOBAL, d for RTLD_DEEPBIND
       load PATH         a module that no later step uses
       call NAME         in the latest plug-in that has it
       clearenv
       close             the latest plug-in; says so if it stays loaded
       swap              the latest two plug-ins */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    void *handles[8];
    const char *paths[8];
    int count = 0;

    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "open") == 0) {
            const char *flags = argv[++i];
            paths[count] = argv[++i];
            handles[count] = dlopen(paths[count], (strchr(flags, 'n') ? RTLD_NOW : RTLD_LAZY) |
                                                      (strchr(flags, 'g') ? RTLD_GLOBAL : 0) |
                                                      (strchr(flags, 'd') ? RTLD_DEEPBIND : 0));
            if (!handles[count++])
                return puts(dlerror()), 1;
        } else if (strcmp(argv[i], "load") == 0) {
            if (!dlopen(argv[++i], RTLD_LAZY))
                return puts(dlerror()), 1;
        } else if (strcmp(argv[i], "call") == 0) {
            void (*function)(void) = NULL;
            i++;
            for (int latest = count - 1; !function; latest--)
                function = dlsym(handles[latest], argv[i]);
            function();
        } else if (strcmp(argv[i], "swap") == 0) {
            void *handle = handles[count - 1];
            const char *path = paths[count - 1];
            handles[count - 1] = handles[count - 2], paths[count - 1] = paths[count - 2];
            handles[count - 2] = handle, paths[count - 2] = path;
        } else if (strcmp(argv[i], "clearenv") == 0) {
            clearenv();
        } else {
            dlclose(handles[--count]);
            if (dlopen(paths[count], RTLD_LAZY | RTLD_NOLOAD))
                printf("%s stays loaded\n", strrchr(paths[count], '/') + 1);
        }
    }
    return 0;
}
