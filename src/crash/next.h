/* The function that one of ours stands in for. Any context, once the constructors have run. */
#ifndef MG_CRASH_NEXT_H
#define MG_CRASH_NEXT_H

#include <dlfcn.h>

/* Defines next_<name>(). Other libraries' constructors may call before ours has run, and a signal
   handler may not call dlsym, so the look-up is made by whichever comes first. */
#define MG_DEFINE_NEXT(name)                                                                       \
    static __typeof__(name) *next_##name(void)                                                     \
    {                                                                                              \
        static void *_Atomic found;                                                                \
        if (!found)                                                                                \
            found = dlsym(RTLD_NEXT, #name);                                                       \
        return (__typeof__(name) *)found;                                                          \
    }                                                                                              \
    __attribute__((constructor)) static void find_next_##name(void)                                \
    {                                                                                              \
        next_##name();                                                                             \
    }

#endif
