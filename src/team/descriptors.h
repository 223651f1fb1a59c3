/* An allgather of file descriptors among the ranks of one host. */
#ifndef SHUNT_TEAM_DESCRIPTORS_H
#define SHUNT_TEAM_DESCRIPTORS_H

#include "team/team.h"

/*
 * Collective; succeeds on all ranks or on none. Each rank gives `mine`, or -1 for nothing. A rank
 * that `wants` them finds the other ranks' in `received`, whose remaining entries are -1.
 */
shunt_status_t descriptors_exchange(const team_t *team, int mine, bool wants, int received[],
                                    const char *consequence);

void descriptors_close(const team_t *team, int received[]);

#endif
