/* Tells the C library's locks and joins from other futexes, by the operation and the awaited value.
   The inspector's child. */
#include "inspect/stacks/futex.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

enum { ADDRESS, OPERATION, VALUE, TIMEOUT }; /* the arguments */
enum { ONCE_STATE = 3, ONCE_IN_PROGRESS = 1 };
enum { CONTENDED = 2, CONTROL_BLOCK_BYTES = 4096 };

bool mg_futex_is_endless(const struct mg_task *task)
{
    return task->state == 'S' && task->syscall == SYS_futex && !task->arguments[TIMEOUT];
}

bool mg_futex_is_like_once(const struct mg_task *task)
{
    return (int)task->arguments[OPERATION] == FUTEX_WAIT_PRIVATE &&
           (task->arguments[VALUE] & ONCE_STATE) == ONCE_IN_PROGRESS;
}

/* A join waits on the id in the other thread's descriptor, which the kernel clears at its end. */
static bool joins(const struct mg_task *task, int32_t tid)
{
    if (tid <= 0 || !mg_task_has_sibling(task, (uint64_t)tid))
        return false;

    uint64_t block = mg_task_control_block(&(struct mg_task){ .pid = task->pid, .tid = tid });
    return block &&
           task->arguments[ADDRESS] + CONTROL_BLOCK_BYTES - block < 2 * CONTROL_BLOCK_BYTES;
}

struct mg_futex mg_futex_read(const struct mg_task *task, struct mg_peek *peek)
{
    int operation = (int)task->arguments[OPERATION] & FUTEX_CMD_MASK;
    int32_t value = (int32_t)task->arguments[VALUE];
    struct mg_futex futex = { .is_private = task->arguments[OPERATION] & FUTEX_PRIVATE_FLAG };
    pthread_mutex_t mutex;

    if (!futex.is_private && joins(task, value))
        return (struct mg_futex){ MG_FUTEX_JOIN, value, true };
    if (operation != FUTEX_LOCK_PI && (operation != FUTEX_WAIT || value != CONTENDED))
        return futex;
    futex.kind = MG_FUTEX_LOCK;
    if (mg_peek_read(peek, task->arguments[ADDRESS], &mutex, sizeof mutex) &&
        mutex.__data.__owner > 0 && mg_task_has_sibling(task, (uint64_t)mutex.__data.__owner))
        futex.holder = mutex.__data.__owner;
    return futex;
}
