/* Passes file descriptors among the ranks of one host. */
#ifndef SHUNT_TEAM_DESCRIPTORS_H
#define SHUNT_TEAM_DESCRIPTORS_H

#include <stdint.h>

#include "base/util.h"
#include "team/team.h"

/*
 * A mailbox is a Unix socket through which one process gets file descriptors from others. Nothing
 * here blocks: messages wait in the socket's backlog until they are collected.
 *
 * The name is in the abstract namespace, so it leaves no file behind, but anyone on the host can
 * list it. Hence both ends check the other's user id, and a message must quote a secret that only
 * the team has been told.
 */
typedef struct {
    uint64_t name[2];
    uint64_t secret[2];
} mailbox_address_t;

typedef struct {
    int fd;
    mailbox_address_t address;
} mailbox_t;

/* Close it even after a failure. */
shunt_status_t mailbox_open(mailbox_t *mailbox);
void mailbox_close(mailbox_t *mailbox);

shunt_status_t mailbox_send(const mailbox_address_t *to, int sender, int fd);

/* Takes the next message that is not a stranger's, and fails if there is none. */
shunt_status_t mailbox_collect(const mailbox_t *mailbox, int *sender, int *fd);

/*
 * Collective; succeeds on all ranks or on none. Each rank gives `mine`, or -1 for nothing. A rank
 * that `wants` them finds the other ranks' in `received`, whose remaining entries are -1.
 */
shunt_status_t descriptors_exchange(const team_t *team, int mine, bool wants, int received[],
                                    const char *consequence);

void descriptors_close(const team_t *team, int received[]);

#endif
