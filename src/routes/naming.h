/* How a rank names its buffers to the others, so that they can reach them where they lie. */
#ifndef SHUNT_ROUTES_NAMING_H
#define SHUNT_ROUTES_NAMING_H

#include "routes/offer.h"
#include "team/team.h"

/*
 * Fills in the offer's buffers, exports, invalidations and part. Without `may_map`, all data goes
 * through the heap.
 */
shunt_status_t name_buffers(const team_t *team, const job_t *job, bool may_map, offer_t *offer);

#endif
