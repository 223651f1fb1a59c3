/*
 * A route is one way to offload a call. Before the vote each rank proposes the routes that it can
 * take, and after it all ranks select the same one, which makes the call's schedule.
 */
#ifndef SHUNT_ROUTES_ROUTE_H
#define SHUNT_ROUTES_ROUTE_H

#include "config/settings.h"
#include "memory/ipc.h"
#include "routes/offer.h"
#include "schedule/exchange.h"
#include "schedule/host_slots.h"
#include "schedule/nccl.h"
#include "schedule/symmetric.h"

/*
 * The rules say which routes a team would like for a call. They follow from settings that the ranks
 * have compared and from sizes that MPI makes equal. The vote then finds a route that all ranks can
 * take.
 */
typedef struct {
    policy_t policies[COLLECTIVE_COUNT];
    bool insists; /* One order has been named for all calls, so the user wants it taken. */

    /* The latest calls for which a vote has preferred the MPI. Only these differ between ranks. */
    unsigned forwarded_count;
    struct {
        uint64_t call, repeats;
    } forwarded[8];
} rules_t;

/* rules_insist() and rules_init() read the settings. */
bool rules_insist(void);
void rules_init(rules_t *rules, int ranks);

/* This sets one order for every collective and size. */
void rules_init_with(rules_t *rules, route_order_t order);

/* Why the rules leave a call to the MPI, if they do. Reads only its kind and `data_bytes`. */
reason_t rules_exemption(const rules_t *rules, const call_t *call);

/* Whether the user has named routes for the call. */
bool rules_name_routes(const rules_t *rules, const call_t *call);

/*
 * Whether the call may go to the MPI merely to save time or room. The MPI would round in an order
 * of its own, and many MPIs cannot reduce 16-bit floats at all.
 */
bool rules_mpi_is_equivalent(const call_t *call);

typedef struct {
    bool spans_hosts;
    bool is_distant;   /* See topology_find_distance(). */
    bool is_symmetric; /* Both of this rank's buffers are from shunt_malloc(). */
} circumstances_t;

/* The routes to try for a call that is not exempt, the preferred one first. */
route_order_t rules_choose(const rules_t *rules, const call_t *call, circumstances_t circumstances);

/*
 * Without MPS, the leader's kernel on mapped buffers is the fastest way, unless the program
 * launches kernels between its calls. Then it waits for a change of process, which only its time
 * shows. So after a few slow kernels the leader asks for the host slots for a run of calls, and
 * then tries its kernel again. The runs grow while it stays slow. This is zeroed at first.
 */
typedef struct {
    unsigned slow_kernels; /* In a row. */
    unsigned run, calls_left;
} kernel_timing_t;

void kernel_timing_note(kernel_timing_t *timing, uint64_t ns);

/* What a team's routes keep from call to call. It is zeroed at first. */
typedef struct {
    rules_t rules;
    topology_t topology;
    const gpu_t *gpu; /* This rank's GPU in the topology. */
    bool has_explained_no_nvls;

    /* Unless a comment says otherwise, these flags change on all ranks at once. */
    struct peer_state {
        heap_t *heap;
        bool cannot_map;    /* So all buffers go through the heap. */
        bool skips_mapping; /* The same, for one offer. */
        bool has_no_heap, has_barriers, is_broken;
    } peer;
    struct {
        bool is_broken;
        kernel_timing_t timing; /* Only the first rank keeps this. */
    } host_slots;
    struct nvls_state {
        heap_t *heap;
        reason_t obstacle;
        bool lacks_multicast; /* The heap does. shunt_malloc() memory may have its own. */
    } nvls;
    struct nccl_state {
        bool is_connected;
        reason_t obstacle;
        bool has_failed; /* A call has failed on this rank, which proposes the route no more. */
        comm_t *comm;
        /* The leader schedule needs the rest. */
        bool has_no_group, has_split;
        team_t group;
        heap_t *heap;
        portion_t *portions;
    } nccl;
} routes_t;

typedef struct route route_t;

/* One attempt to offload a call, as one rank sees it. The GPU's context is current. */
typedef struct {
    team_t *team;
    routes_t *routes;
    const call_t *call;
    gpu_t *gpu;
    bool holds_heap;   /* It has the heap's lock. */
    reason_t obstacle; /* If this rank offers only the host slots, why it offers no more. */

    /* The vote fills in these. A vote by sums gives no offers. */
    consensus_t consensus;
    const offer_t *offers[MAX_RANKS];

    /* routes_select() clears these, and the route sets those that it needs. */
    const route_t *route;
    bool uses_heap;       /* Some rank's data passes through it. */
    const bool *workers;  /* The ranks that must be ready before the run. NULL means all. */
    bool starts_at_once;  /* This rank skips that barrier, since it depends on no other worker. */
    bool ends_in_barrier; /* The workers enter a host barrier after finish(). */
    bool is_timed;        /* The run's time goes to kernel_timing_note(). */

    executor_t executor;
    union {
        struct {
            plan_t plan;
            view_t views[SPACE_COUNT];
            int mapping_count;
            struct {
                mapping_t *mapping;
                bool keep;
            } mappings[2 * MAX_RANKS];
        };
        exchange_schedule_t exchange;
        direct_schedule_t direct;
        leader_schedule_t leader;
        struct {
            enum { SLOTS_LOAD, SLOTS_STORE, SLOTS_COMPARE } stage;
            slot_copies_t copies;
        } host_slots;
    };
} offload_t;

/*
 * From set_up() and finish(), SHUNT_ERROR_UNAVAILABLE is the same on all ranks, and means that no
 * buffer has been touched. The route has noted the cause, and does not propose such a call again.
 */
struct route {
    route_id_t id;
    /* Local, before the vote. Says why this rank cannot take the route, or adds to its traits. */
    reason_t (*propose)(offload_t *offload, const offer_t *offer, unsigned *traits);
    /* Collective, and may block. Sets up whatever the call needs and the team does not have yet. */
    shunt_status_t (*set_up)(offload_t *offload);
    /*
     * Local. Makes the schedule and its address table, and does all else that can fail harmlessly.
     */
    verdict_t (*prepare)(offload_t *offload);
    /* Local. Releases what prepare() took, and returns the call's result, given that of the run. */
    shunt_status_t (*finish)(offload_t *offload, shunt_status_t status);
    /* Local. Frees what set_up() made, if anything, at the team's end and when a GPU changes. */
    void (*close)(routes_t *routes);

    /*
     * These two are optional, and are repeated until they are true. load() follows the default
     * streams, writes no buffer, and gives the verdict with which this rank reports ready. run()
     * takes the executor's place, and leaves its result in the executor's `status`.
     */
    bool (*load)(offload_t *offload, team_wait_t *wait, verdict_t *verdict);
    bool (*run)(offload_t *offload, team_wait_t *wait);

    reason_t reason; /* What the report says of its calls, unless they pass through the heap. */

    /*
     * Only set_up() can tell whether a call suits it, so the next route is proposed along with it.
     */
    bool may_refuse_call;
    /*
     * Its run can fail on some ranks and succeed on others, so a last round compares the results.
     */
    bool can_fail_on_some;
};

/* `peer` has one form on one host, and another in a multi-node NVLink domain. */
extern const route_t nvls_route, peer_route, multi_node_peer_route, nccl_route;

/* A third form of `peer` launches no kernel. It has nothing to close. */
extern const route_t host_slots_route;

/* Whether this rank times its kernel in a call that fits the host slots, and may ask for them. */
bool host_slots_may_replace_kernel(const offload_t *offload);

/* Whether the ranks may be able to map each other's memory, and so must see each other's offers. */
static inline bool routes_need_offers(const routes_t *routes, const team_t *team)
{
    return !team->spans_hosts || (team->size <= MAX_RANKS && routes->nvls.obstacle == REASON_NONE);
}

/* After a unanimous vote: whether the MPI is known to be faster. The same on all ranks. */
bool rules_prefer_mpi(const offload_t *offload);

/*
 * A vote adds a sixth to the time of such a call. So if the same call on the same allocations keeps
 * going to the MPI, rules_skip_vote() has this rank decline most of its repeats at once.
 */
void rules_note_vote(rules_t *rules, const call_t *call, bool prefers_mpi);
bool rules_skip_vote(rules_t *rules, const call_t *call);

/*
 * Local. Writes this rank's offer, or says why it has none. Call routes_unlock() after the attempt.
 */
reason_t routes_propose(offload_t *offload, offer_t *offer);

/*
 * Collective, after a unanimous vote on one call. Selects the route and sets it up. If `route`
 * stays NULL, the call goes to the MPI for *reason. SHUNT_ERROR_UNAVAILABLE asks for another vote.
 */
shunt_status_t routes_select(offload_t *offload, reason_t *reason);

void routes_unlock(offload_t *offload);
void routes_close(routes_t *routes);

#endif
