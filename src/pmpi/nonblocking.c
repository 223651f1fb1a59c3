#include "pmpi/nonblocking.h"

#include "core/progress.h"
#include "pmpi/error.h"
#include "pmpi/request.h"
#include "pmpi/wrapper.h"

/* Each persistent request has an entry in the control block, and programs often free none. */
enum { MOST_PERSISTENT_REQUESTS = 1024 };

/* Why no such call on this communicator is offloaded, if so. The same on all ranks. */
static reason_t communicator_obstacle(const communicator_t *communicator)
{
    const engine_t *engine = communicator->engine;
    if (!engine)
        return communicator->obstacle;
    if (engine->team.spans_hosts)
        return communicator->spans_hosts ? REASON_NONBLOCKING_ACROSS_HOSTS
                                         : REASON_NONBLOCKING_RANKS;
    if (engine->lacks_slots)
        return REASON_FAILURE;
    /* A process can order its calls only by the tickets of one control block. */
    const control_block_t *block = engine->team.bootstrap.block;
    return block && block->is_first ? REASON_NONE : REASON_NONBLOCKING_SESSION;
}

bool nonblocking_decline(communicator_t *communicator)
{
    return communicator_obstacle(communicator) != REASON_NONE ||
           decision_find(&communicator->decisions, &communicator->engine->team,
                         REASON_HOST_BUFFER) != REASON_NONE;
}

int nonblocking_note_start(communicator_t *communicator, int code)
{
    if (code == MPI_SUCCESS && communicator_obstacle(communicator) == REASON_NONE)
        decision_advance(&communicator->decisions, &communicator->engine->team);
    return code;
}

static reason_t obstacle_of_rules(const communicator_t *communicator, const call_t *call)
{
    const rules_t *rules = engine_rules(communicator->engine);
    const reason_t reason = rules_exemption(rules, call);
    if (reason != REASON_NONE)
        return reason;
    const route_order_t order = rules_choose(rules, call, (circumstances_t){0});
    if (!route_order_has(&order, ROUTE_PEER))
        return REASON_NO_ROUTE;
    const queue_t *queue = communicator->queue;
    if (!queue || !rules_mpi_is_equivalent(call))
        return REASON_NONE;
    if (call_only_sends(call) && queue_is_far_ahead(queue))
        return REASON_TOO_MANY_OPEN;
    return rules_name_routes(rules, call) ? REASON_NONE
                                          : background_prefers_mpi(queue->background, call);
}

/* Why this rank would hand the call to the MPI, if it were the first to arrive. */
static reason_t own_reason(const arguments_t *a, communicator_t *communicator,
                           const description_t *d)
{
    const call_t *call = &d->call;
    if (d->obstacle != REASON_NONE || !a->request)
        return a->request ? d->obstacle : REASON_ARGUMENTS;
    if (!memory_on_device(&call->input.memory) && !memory_on_device(&call->output.memory))
        return REASON_EMPTY;
    reason_t reason = communicator_obstacle(communicator);
    if (reason == REASON_NONE)
        reason = obstacle_of_rules(communicator, call);
    if (reason != REASON_NONE)
        return reason;
    if (!completion_calls_are_seen())
        return REASON_WAITS_UNSEEN; /* The MPI would wait for the request for ever. */
    if (functions[a->id].form == FORM_PERSISTENT &&
        offloaded_persistent_count >= MOST_PERSISTENT_REQUESTS && rules_mpi_is_equivalent(call))
        return REASON_TOO_MANY_PERSISTENT;
    if (progress_start_thread() == SHUNT_OK)
        return REASON_NONE;
    log_fallback("nonblocking calls go to the MPI");
    return REASON_FAILURE;
}

/* The children of a communicator have the keys that follow from the numbers above 0. */
static shunt_status_t make_key(const communicator_t *communicator, uint64_t number, uint64_t *key)
{
    *key = hash_add(hash_add(communicator->key, 0), number) | 1;
    return communicator->size > 1 ? SHUNT_OK : system_unique_key(key);
}

static void drive_or_rest(void *unused)
{
    if (!progress_thread_rests())
        bootstrap_drive_mpi(unused);
}

static shunt_status_t create_queue(communicator_t *communicator)
{
    text_t name = {0};
    uint64_t key;
    error_name_communicator(&communicator->comm, &name);
    const shunt_status_t status = make_key(communicator, 0, &key);
    return status == SHUNT_OK
               ? queue_create(&communicator->engine->team, key, name.chars,
                              (progress_t){.drive = drive_or_rest}, &communicator->queue)
               : status;
}

typedef struct {
    communicator_t *communicator;
    team_wait_t wait;
} room_wait_t;

static bool has_room(void *argument)
{
    static const awaited_t awaited = {.words = "other ranks to start earlier nonblocking calls"};
    room_wait_t *w = argument;
    const team_t *team = &w->communicator->engine->team;
    return decision_has_room(&w->communicator->decisions, team) || w->wait.is_aborted ||
           wait_goes_on(&w->wait, team, &awaited, NULL);
}

/* This is the one wait of a start. It spares a call that the MPI would get wrong. */
static void await_room(communicator_t *communicator)
{
    room_wait_t w = {.communicator = communicator};
    team_wait_init(&w.wait);
    wait_until(&w.wait.loop, has_room, &w);
}

int nonblocking_decide(const arguments_t *a, communicator_t *communicator, const description_t *d,
                       reason_t *reason)
{
    *reason = own_reason(a, communicator, d);
    if (*reason == REASON_NONE && !rules_mpi_is_equivalent(&d->call))
        await_room(communicator);
    if (communicator_obstacle(communicator) == REASON_NONE)
        *reason = decision_find(&communicator->decisions, &communicator->engine->team, *reason);
    if (*reason != REASON_NONE)
        return MPI_SUCCESS;
    const shunt_status_t status = communicator->queue ? SHUNT_OK : create_queue(communicator);
    if (status != SHUNT_OK)
        return error_raise_alone(a->comm, a->function, status);
    if (communicator->queue->background->engine->lacks_slots)
        *reason = REASON_FAILURE;
    else if (progress_start_thread() != SHUNT_OK)
        log_fallback("nonblocking calls advance only while this rank tests or waits for one");
    return MPI_SUCCESS;
}

static shunt_status_t find_queue(const arguments_t *a, const communicator_t *communicator,
                                 queue_t **queue)
{
    uint64_t key;
    if (functions[a->id].form == FORM_NONBLOCKING) {
        *queue = communicator->queue;
        (*queue)->references++;
        return SHUNT_OK;
    }
    const shunt_status_t status = make_key(communicator, communicator->decisions.started + 1, &key);
    return status == SHUNT_OK ? queue_create_beside(communicator->queue, key, queue) : status;
}

int nonblocking_start(const arguments_t *a, communicator_t *communicator, description_t *d)
{
    const bool has_obstacle = d->obstacle != REASON_NONE;
    shunt_status_t status = !a->request ? log_failure(SHUNT_ERROR_ARGUMENT, "the request is NULL")
                            : has_obstacle ? describe_operation(a, d, &d->call)
                                           : SHUNT_OK;
    /* The program may repeat a call that is refused, as it could in the MPI. */
    if (status != SHUNT_OK || !a->request)
        return error_raise(a->comm, a->function, status);

    const shunt_status_t fault =
        has_obstacle ? describe_despite_obstacle(a, communicator, d) : SHUNT_OK;
    queue_t *queue = NULL;
    offloaded_t *offloaded = NULL;
    status = find_queue(a, communicator, &queue);
    if (status == SHUNT_OK)
        status = offloaded_create(a, queue, d, fault, &offloaded);
    if (status == SHUNT_OK)
        status = request_enter_offloaded(a, offloaded);
    queue_release(queue);
    return status == SHUNT_OK ? MPI_SUCCESS : error_raise_alone(a->comm, a->function, status);
}
