/* What glibc lacks before version 2.30. The build includes this in every file if it is needed. Any
   context. */
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

static inline pid_t gettid(void)
{
    return (pid_t)syscall(SYS_gettid);
}
