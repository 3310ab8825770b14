/* One line on standard error. Any context but a signal handler; malloc included. */
#include "base/message.h"

#include "base/text.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PREFIX "mpiguard: "
#define CUT_SHORT "..."

/* Below PIPE_BUF, so that the lines of ranks which share a pipe never mix. */
enum { LINE_BYTES = 2048, LONGEST_CHARACTER = 4 };

/* Returns the length of the line, which ends in a newline and no null. */
static size_t compose(char line[LINE_BYTES], const char *text)
{
    static const char digits[] = "0123456789abcdef";
    const char *last = line + LINE_BYTES - LONGEST_CHARACTER - sizeof CUT_SHORT;
    char *end = stpcpy(line, PREFIX);
    while (*text && end <= last) {
        size_t bytes = mg_text_printable_bytes(text);
        if (bytes) {
            end = mempcpy(end, text, bytes);
            text += bytes;
        } else {
            unsigned char byte = (unsigned char)*text++;
            end = stpcpy(end, "\\x");
            *end++ = digits[byte >> 4];
            *end++ = digits[byte & 0xf];
        }
    }
    if (*text)
        end = stpcpy(end, CUT_SHORT);
    *end++ = '\n';
    return (size_t)(end - line);
}

static void discard_pending(int signal_number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal_number);
    syscall(SYS_rt_sigtimedwait, &only, NULL, &(struct timespec){ 0 }, _NSIG / 8);
}

/* A closed pipe or a file at its size limit must not kill the program on our account. The system
   calls are raw because libc's are cancellation points, which malloc may not be. */
static void write_harmlessly(const char *line, size_t length)
{
    sigset_t fatal, before, pending;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &fatal, &before);
    sigpending(&pending);

    long written;
    do
        written = syscall(SYS_write, STDERR_FILENO, line, length);
    while (written < 0 && errno == EINTR);

    if (written < 0 && (errno == EPIPE || errno == EFBIG)) {
        int raised = errno == EPIPE ? SIGPIPE : SIGXFSZ;
        if (!sigismember(&pending, raised))
            discard_pending(raised);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
}

void mg_message(const char *format, ...)
{
    int saved_errno = errno;
    char text[LINE_BYTES], line[LINE_BYTES];
    va_list values;
    va_start(values, format);
    int length = vsnprintf(text, sizeof text, format, values);
    va_end(values);
    write_harmlessly(line, compose(line, length < 0 ? format : text));
    errno = saved_errno;
}
