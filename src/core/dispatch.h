/* Decides, together with the other ranks, whether a call is offloaded, and runs it if so. */
#ifndef SHUNT_CORE_DISPATCH_H
#define SHUNT_CORE_DISPATCH_H

#include "base/call.h"
#include "base/outcome.h"
#include "team/bootstrap.h"

/* A team, with the state of its votes and its routes. */
typedef struct dispatcher dispatcher_t;

/*
 * Local, and touches no GPU. Ranks that are on one host give the same `key`, which no other team of
 * theirs has. Ranks on several hosts give 0, as may a rank that is alone.
 */
shunt_status_t dispatcher_create(const bootstrap_t *bootstrap, uint64_t key,
                                 dispatcher_t **dispatcher);

/* Local. */
void dispatcher_destroy(dispatcher_t *dispatcher);

/*
 * Collective, with the same text on all ranks: the routes for every later call, whatever its size,
 * or NULL for those of the settings.
 */
shunt_status_t dispatcher_set_routes(dispatcher_t *dispatcher, const char *routes);

/* Room for a call's portions. */
portion_t *dispatcher_portions(dispatcher_t *dispatcher);

/* Frees all that Shunt has on GPUs, after every rank has left its last call and this one has
 * destroyed its dispatchers. */
void dispatch_shut_down(void);

/*
 * Collective. `obstacle` is why this rank cannot offload the call, and with one only the call's
 * kind and `data_bytes` are read. If the outcome's route is ROUTE_MPI, as it then is on all ranks,
 * no buffer has been touched and the call is still to be made. With REASON_OVERRUN, whose cause is
 * this thread's last failure, that means that the others could not be told of it.
 * SHUNT_ERROR_ARGUMENT means that the program is at fault.
 */
shunt_status_t dispatch(dispatcher_t *dispatcher, const call_t *call, reason_t obstacle,
                        outcome_t *outcome);

/* Due after a call that was to be made by the MPI, if the MPI has refused it on this rank. */
void dispatch_note_refusal(dispatcher_t *dispatcher);

/* For a call on the host, the second then does as dispatch() would, with one store to the board. */
bool dispatch_can_decline_at_once(const dispatcher_t *dispatcher);
void dispatch_decline_at_once(dispatcher_t *dispatcher);

#endif
