/*
 * A Unix socket through which one process gets file descriptors from others. Nothing here blocks:
 * letters wait in the socket's backlog until they are collected.
 *
 * The name is in the abstract namespace, so it leaves no file behind, but anyone on the host can
 * list it. Hence both ends check the other's user id, and a letter must quote a secret that only
 * the team has been told.
 */
#ifndef SHUNT_TEAM_MAILBOX_H
#define SHUNT_TEAM_MAILBOX_H

#include "base/util.h"

#include <stdint.h>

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

/* Takes the next letter that is not a stranger's, and fails if there is none. */
shunt_status_t mailbox_collect(const mailbox_t *mailbox, int *sender, int *fd);

#endif
