#include "team/mailbox.h"

#include "base/log.h"
#include "base/system.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef struct {
    uint64_t secret[2];
    int64_t sender;
} letter_t;

/* A letter with room for one descriptor. It points into itself, so it is never copied. */
typedef struct {
    letter_t letter;
    struct iovec body;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
} envelope_t;

static void envelope_init(envelope_t *envelope)
{
    *envelope = (envelope_t){
        .body = {&envelope->letter, sizeof envelope->letter},
        .message = {.msg_iov = &envelope->body,
                    .msg_iovlen = 1,
                    .msg_control = envelope->control,
                    .msg_controllen = sizeof envelope->control},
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

    envelope_t envelope;
    envelope_init(&envelope);
    envelope.letter = (letter_t){{to->secret[0], to->secret[1]}, sender};
    struct cmsghdr *header = CMSG_FIRSTHDR(&envelope.message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof fd);
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    if (sendmsg(connection, &envelope.message, MSG_NOSIGNAL) != (ssize_t)sizeof(letter_t))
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

/* Whether the letter is the team's. If so, *fd is -1 only if this process has no room for it. */
static bool read_letter(const mailbox_t *mailbox, int connection, int *sender, int *fd)
{
    envelope_t envelope;
    envelope_init(&envelope);
    envelope.message.msg_controllen = CMSG_LEN(sizeof *fd); /* The padding would fit a second. */
    ssize_t bytes = recvmsg(connection, &envelope.message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    struct cmsghdr *header = bytes > 0 ? CMSG_FIRSTHDR(&envelope.message) : NULL;
    *fd = -1;
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(header), sizeof *fd);

    const letter_t *letter = &envelope.letter;
    if (bytes != (ssize_t)sizeof *letter ||
        memcmp(letter->secret, mailbox->address.secret, sizeof letter->secret) != 0) {
        system_close(fd);
        return false;
    }
    *sender = (int)letter->sender;
    return true;
}

shunt_status_t mailbox_collect(const mailbox_t *mailbox, int *sender, int *fd)
{
    for (bool genuine = false; !genuine;) {
        int connection = accept4(mailbox->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (connection < 0)
            return log_system_failure("accept");
        genuine = is_same_user(connection) && read_letter(mailbox, connection, sender, fd);
        system_close(&connection);
    }
    if (*fd < 0)
        return log_failure(SHUNT_ERROR_SYSTEM, "recvmsg: too many open files");
    return SHUNT_OK;
}
