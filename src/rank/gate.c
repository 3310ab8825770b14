/* A rank's gate, at which a checkpoint waits for the monitor. Runs in the rank; async-signal-safe.
 */
#include "rank/gate.h"

#include "record/segment.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

static bool send_descriptor(int socket_fd, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = { 0 };
    struct msghdr message = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
                              .msg_iovlen = 1,
                              .msg_control = control,
                              .msg_controllen = sizeof control };
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);

    *header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof fd),
                                .cmsg_level = SOL_SOCKET,
                                .cmsg_type = SCM_RIGHTS };
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    return sendmsg(socket_fd, &message, MSG_NOSIGNAL) == 1;
}

/* Taking the lease makes this process the one that gets SIGIO, so that is undone at once. Nobody
   can open the file in between without looking into this process's descriptors. */
static bool make_gate(struct mg_record *record, int socket_fd)
{
    int fd = open(MG_SEGMENT_ROOT, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    size_t page_bytes = (size_t)getpagesize();
    bool made = fcntl(fd, F_SETLEASE, F_WRLCK) == 0 && fcntl(fd, F_SETOWN, 0) == 0 &&
                send_descriptor(socket_fd, fd) &&
                mmap((char *)record - page_bytes, page_bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, fd,
                     0) != MAP_FAILED;
    close(fd);
    return made;
}

bool mg_gate_offer(struct mg_record *record, const char *segment)
{
    struct sockaddr_un address;
    if (!mg_segment_gates_address(&address, segment))
        return false;
    int socket_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (socket_fd < 0)
        return false;
    bool offered = connect(socket_fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                   make_gate(record, socket_fd);
    close(socket_fd);
    return offered;
}
