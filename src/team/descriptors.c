#include "team/descriptors.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "base/system.h"

typedef struct {
    uint64_t secret[2];
    int64_t sender;
} message_t;

/* A message with room for one descriptor. It points into itself, so it is never copied. */
typedef struct {
    message_t payload;
    struct iovec body;
    alignas(struct cmsghdr) char ancillary[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
} control_message_t;

static void control_message_init(control_message_t *control)
{
    *control = (control_message_t){
        .body = {&control->payload, sizeof control->payload},
        .message = {.msg_iov = &control->body,
                    .msg_iovlen = 1,
                    .msg_control = control->ancillary,
                    .msg_controllen = sizeof control->ancillary},
    };
}

static socklen_t socket_name(const mailbox_address_t *address, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(name->sun_path + 1, sizeof name->sun_path - 1,
                          "shunt-%016" PRIx64 "%016" PRIx64, address->name[0], address->name[1]);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static shunt_status_t open_socket(int *fd)
{
    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return *fd >= 0 ? SHUNT_OK : log_system_failure("socket");
}

static bool is_same_user(int connection)
{
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0 &&
           peer.uid == geteuid();
}

shunt_status_t mailbox_open(mailbox_t *mailbox)
{
    mailbox->fd = -1;
    shunt_status_t status = system_random(&mailbox->address, sizeof mailbox->address);
    if (status == SHUNT_OK)
        status = open_socket(&mailbox->fd);
    if (status != SHUNT_OK)
        return status;

    struct sockaddr_un name;
    socklen_t length = socket_name(&mailbox->address, &name);
    if (bind(mailbox->fd, (struct sockaddr *)&name, length) != 0)
        return log_system_failure("bind");
    return listen(mailbox->fd, SOMAXCONN) == 0 ? SHUNT_OK : log_system_failure("listen");
}

void mailbox_close(mailbox_t *mailbox)
{
    system_close(&mailbox->fd);
}

static shunt_status_t deliver(int connection, const mailbox_address_t *to, int sender, int fd)
{
    struct sockaddr_un name;
    socklen_t length = socket_name(to, &name);
    if (connect(connection, (struct sockaddr *)&name, length) != 0)
        return log_system_failure("connect to a rank's Unix socket");
    if (!is_same_user(connection))
        return log_failure(SHUNT_ERROR_SYSTEM, "a rank's Unix socket belongs to another user");

    control_message_t control;
    control_message_init(&control);
    control.payload = (message_t){{to->secret[0], to->secret[1]}, sender};
    struct cmsghdr *header = CMSG_FIRSTHDR(&control.message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof fd);
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    if (sendmsg(connection, &control.message, MSG_NOSIGNAL) != (ssize_t)sizeof(message_t))
        return log_system_failure("sendmsg");
    return SHUNT_OK;
}

shunt_status_t mailbox_send(const mailbox_address_t *to, int sender, int fd)
{
    int connection;
    shunt_status_t status = open_socket(&connection);
    if (status == SHUNT_OK)
        status = deliver(connection, to, sender, fd);
    system_close(&connection);
    return status;
}

/*
 * Whether the message is from the team. If so, *fd is -1 only if this process has no room for it.
 */
static bool read_message(const mailbox_t *mailbox, int connection, int *sender, int *fd)
{
    control_message_t control;
    control_message_init(&control);
    control.message.msg_controllen = CMSG_LEN(sizeof *fd); /* Padding could admit a second one. */
    ssize_t bytes = recvmsg(connection, &control.message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    struct cmsghdr *header = bytes > 0 ? CMSG_FIRSTHDR(&control.message) : NULL;
    *fd = -1;
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(header), sizeof *fd);

    const message_t *payload = &control.payload;
    if (bytes != (ssize_t)sizeof *payload ||
        memcmp(payload->secret, mailbox->address.secret, sizeof payload->secret) != 0) {
        system_close(fd);
        return false;
    }
    *sender = (int)payload->sender;
    return true;
}

shunt_status_t mailbox_collect(const mailbox_t *mailbox, int *sender, int *fd)
{
    for (bool genuine = false; !genuine;) {
        int connection = accept4(mailbox->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (connection < 0)
            return log_system_failure("accept");
        genuine = is_same_user(connection) && read_message(mailbox, connection, sender, fd);
        system_close(&connection);
    }
    if (*fd < 0)
        return log_failure(SHUNT_ERROR_SYSTEM, "recvmsg: too many open files");
    return SHUNT_OK;
}

typedef struct {
    mailbox_address_t address;
    uint32_t gives, wants;
} member_t;

static shunt_status_t send_all(const team_t *team, const member_t members[], int mine)
{
    shunt_status_t status = SHUNT_OK;
    for (int rank = 0; rank < team->size && mine >= 0 && status == SHUNT_OK; rank++) {
        if (rank != team->rank && members[rank].wants)
            status = mailbox_send(&members[rank].address, team->rank, mine);
    }
    return status;
}

static shunt_status_t collect_one(const team_t *team, const mailbox_t *mailbox, int received[])
{
    int sender = -1, fd = -1;
    shunt_status_t status = mailbox_collect(mailbox, &sender, &fd);
    if (status != SHUNT_OK)
        return status;
    if (sender < 0 || sender >= team->size || received[sender] >= 0) {
        system_close(&fd);
        return log_failure(SHUNT_ERROR_SYSTEM, "an unexpected descriptor from rank %d", sender);
    }
    received[sender] = fd;
    return SHUNT_OK;
}

static shunt_status_t collect_all(const team_t *team, const member_t members[],
                                  const mailbox_t *mailbox, int received[])
{
    shunt_status_t status = SHUNT_OK;
    for (int rank = 0; rank < team->size && status == SHUNT_OK; rank++) {
        if (rank != team->rank && members[rank].gives && members[team->rank].wants)
            status = collect_one(team, mailbox, received);
    }
    return status;
}

/* Everything is sent before anything is collected, so no rank ever waits on a socket. */
shunt_status_t descriptors_exchange(const team_t *team, int mine, bool wants, int received[],
                                    const char *consequence)
{
    for (int rank = 0; rank < team->size; rank++)
        received[rank] = -1;

    mailbox_t mailbox = {.fd = -1};
    member_t *members = calloc((size_t)team->size, sizeof *members);
    shunt_status_t status = !members ? log_no_memory("passing descriptors")
                            : wants  ? mailbox_open(&mailbox)
                                     : SHUNT_OK;
    status = team_agree(team, status, consequence);
    const member_t me = {mailbox.address, mine >= 0, wants};
    if (status == SHUNT_OK)
        status = team_allgather(team, &me, members, sizeof me);
    if (status == SHUNT_OK && members)
        status = team_agree(team, send_all(team, members, mine), consequence);
    if (status == SHUNT_OK && members)
        status = team_agree(team, collect_all(team, members, &mailbox, received), consequence);
    mailbox_close(&mailbox);
    free(members);
    if (status != SHUNT_OK)
        descriptors_close(team, received);
    return status;
}

void descriptors_close(const team_t *team, int received[])
{
    for (int rank = 0; rank < team->size; rank++)
        system_close(&received[rank]);
}
