#include "team/descriptors.h"

#include "base/log.h"
#include "base/system.h"
#include "team/mailbox.h"

#include <stdlib.h>

typedef struct {
    mailbox_address_t address;
    uint32_t gives, wants;
} party_t;

static shunt_status_t send_all(const team_t *team, const party_t parties[], int mine)
{
    shunt_status_t status = SHUNT_OK;
    for (int rank = 0; rank < team->size && mine >= 0 && status == SHUNT_OK; rank++) {
        if (rank != team->rank && parties[rank].wants)
            status = mailbox_send(&parties[rank].address, team->rank, mine);
    }
    return status;
}

static shunt_status_t collect_one(const team_t *team, const mailbox_t *mailbox, int received[])
{
    int sender, fd;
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

static shunt_status_t collect_all(const team_t *team, const party_t parties[],
                                  const mailbox_t *mailbox, int received[])
{
    shunt_status_t status = SHUNT_OK;
    for (int rank = 0; rank < team->size && status == SHUNT_OK; rank++) {
        if (rank != team->rank && parties[rank].gives && parties[team->rank].wants)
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
    party_t *parties = calloc((size_t)team->size, sizeof *parties);
    shunt_status_t status = !parties ? log_no_memory("passing descriptors")
                            : wants  ? mailbox_open(&mailbox)
                                     : SHUNT_OK;
    status = team_agree(team, status, consequence);
    const party_t me = {mailbox.address, mine >= 0, wants};
    if (status == SHUNT_OK)
        status = team_allgather(team, &me, parties, sizeof me);
    if (status == SHUNT_OK && parties)
        status = team_agree(team, send_all(team, parties, mine), consequence);
    if (status == SHUNT_OK && parties)
        status = team_agree(team, collect_all(team, parties, &mailbox, received), consequence);
    mailbox_close(&mailbox);
    free(parties);
    if (status != SHUNT_OK)
        descriptors_close(team, received);
    return status;
}

void descriptors_close(const team_t *team, int received[])
{
    for (int rank = 0; rank < team->size; rank++)
        system_close(&received[rank]);
}
