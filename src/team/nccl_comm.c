#include "team/nccl_comm.h"

#include <stdlib.h>

#include "config/settings.h"
#include "team/rounds.h"

/* While a communicator is being made, the ranks tell each other their progress this often. */
#define REPORT_EVERY_NS (50 * MILLISECOND)

static const char consequence[] = "this communicator goes without NCCL";

/* Those that failed stay in the list, so that no later team waits out the same failure. */
static SLIST_HEAD(, comm) comms = SLIST_HEAD_INITIALIZER(comms);

/* Returns 0 if NCCL cannot serve this rank. */
static int usable_version(const gpu_t *gpu, bool *is_in_other_context)
{
    int version = 0;
    if (nccl_load(&version) != SHUNT_OK)
        return 0;
    if (context_is_primary(gpu->context, gpu->device))
        return version;
    *is_in_other_context = true;
    log_failure(SHUNT_ERROR_DRIVER, "NCCL works only in a GPU's primary context");
    return 0;
}

reason_t comm_check_team(const team_t *team, const topology_t *topology, const gpu_t *gpu)
{
    bool is_in_other_context = false;
    const int version = usable_version(gpu, &is_in_other_context);
    enum { LACKING, FIRST_VERSION, HASHES, OTHER_CONTEXTS, WORDS };
    const uint64_t hash = hash_add(1, (uint64_t)version);
    uint64_t sums[WORDS] = {version == 0, team->rank == 0 ? (uint64_t)version : 0, hash,
                            is_in_other_context};
    if (team_sum(team, sums, WORDS) != SHUNT_OK)
        return REASON_FAILURE;
    if (sums[LACKING] == 0 && hashes_are_equal(team, sums[HASHES], hash))
        return topology->group_size > 0 ? REASON_NONE : REASON_TOO_MANY_RANKS;

    int culprit;
    bool is_at_fault = sums[LACKING] > 0 ? version == 0 : (uint64_t)version != sums[FIRST_VERSION];
    if (team_find_lowest(team, is_at_fault, &culprit) != SHUNT_OK)
        return REASON_FAILURE;
    /* A job that has no NCCL anywhere, and has not asked for it, is normal. */
    bool is_normal =
        sums[LACKING] == (uint64_t)team->size && !route_order_has(&settings()->routes, ROUTE_NCCL);
    if (culprit == team->rank && sums[LACKING] == 0)
        log_once(LOG_WARN, "NCCL's version is %d here and %d on the communicator's first rank; %s",
                 version, (int)sums[FIRST_VERSION], consequence);
    else if (culprit == team->rank && !is_normal)
        log_fallback(consequence);
    if (sums[LACKING] > sums[OTHER_CONTEXTS])
        return REASON_NO_NCCL;
    return sums[OTHER_CONTEXTS] > 0 ? REASON_NCCL_CONTEXT : REASON_NCCL_VERSIONS;
}

shunt_status_t comm_check(const comm_t *comm, bool *is_enqueuing)
{
    nccl_result_t state = NCCL_SUCCESS;
    shunt_status_t status = NCCL_CALL(CommGetAsyncError, comm->handle, &state);
    *is_enqueuing = state == NCCL_IN_PROGRESS;
    return status == SHUNT_OK ? nccl_check(state, "NCCL") : status;
}

bool comm_test(const comm_t *comm, const team_t *team, team_wait_t *wait, shunt_status_t *status)
{
    /* NCCL's proxy thread runs on this rank's cores, of which there may be only one. */
    static const awaited_t awaited = {.words = "NCCL", .yields = true};
    bool is_enqueuing;
    *status = comm_check(comm, &is_enqueuing);
    if (*status != SHUNT_OK)
        return wait_is_over(wait);
    /* Until NCCL has enqueued its work, an idle stream means nothing. */
    CUresult result = is_enqueuing ? CUDA_ERROR_NOT_READY : cuda.StreamQuery(comm->stream);
    if (result == CUDA_ERROR_NOT_READY && !wait->is_aborted)
        return wait_goes_on(wait, team, &awaited, NULL);
    *status = result == CUDA_ERROR_NOT_READY ? team_abort_failure(team)
                                             : cuda_check(result, "an NCCL kernel");
    return wait_is_over(wait);
}

void comm_begin_abort(comm_t *comm)
{
    if (comm->handle)
        comm->abort = nccl_abort_begin(comm->gpu->context, comm->handle);
    comm->handle = NULL;
}

void comm_abort(comm_t *comm)
{
    comm_begin_abort(comm);
    nccl_abort_end(&comm->abort);
    if (comm->stream) {
        CUDA_RELEASE(StreamSynchronize, comm->stream); /* No kernel may outlast the call. */
        CUDA_RELEASE(StreamDestroy, comm->stream);
    }
    comm->stream = NULL;
}

typedef struct {
    const comm_t *comm;
    const team_t *team;
    team_wait_t wait;
    shunt_status_t status;
    bool is_done;
} set_up_wait_t;

static bool is_done_or_due_to_report(void *argument)
{
    set_up_wait_t *w = argument;
    w->is_done = comm_test(w->comm, w->team, &w->wait, &w->status);
    return w->is_done || w->wait.loop.waited_ns > REPORT_EVERY_NS;
}

/*
 * Collective. Waits for what the leaders have posted, with this `status`. A rank that waited alone
 * would not learn that another has failed until its time was up.
 */
static shunt_status_t await_together(const comm_t *comm, const team_t *team, shunt_status_t status,
                                     uint64_t start_ns)
{
    set_up_wait_t w = {comm, team, .status = status, .is_done = !comm};
    for (;;) {
        team_wait_init(&w.wait);
        if (w.status == SHUNT_OK && !w.is_done)
            wait_until(&w.wait.loop, is_done_or_due_to_report, &w);
        if (w.status == SHUNT_OK && !w.is_done && clock_ns() - start_ns > settings()->nccl_timeout)
            w.status =
                log_failure(SHUNT_ERROR_DRIVER, "NCCL was not ready within SHUNT_NCCL_TIMEOUT");
        uint64_t counts[] = {w.status != SHUNT_OK, !w.is_done};
        if (team_sum(team, counts, COUNT_OF(counts)) != SHUNT_OK)
            return SHUNT_ERROR_BOOTSTRAP;
        if (counts[0] > 0 || counts[1] == 0)
            return team_agree(team, w.status, consequence);
    }
}

/* Collective. Rank 0, which is always a leader, draws the id, and the others add nothing to it. */
static shunt_status_t share_id(const team_t *team, shunt_status_t status, nccl_id_t *result)
{
    union {
        uint64_t words[sizeof(nccl_id_t) / sizeof(uint64_t)];
        nccl_id_t id;
    } shared = {{0}};
    if (status == SHUNT_OK && team->rank == 0)
        status = NCCL_CALL(GetUniqueId, &shared.id);
    status = team_agree(team, status, consequence);
    if (status == SHUNT_OK)
        status = team_sum(team, shared.words, COUNT_OF(shared.words));
    *result = shared.id;
    return status;
}

typedef struct {
    comm_t *comm;
    nccl_id_t id;
    int gpu_count, gpu;
    CUdeviceptr word; /* Device memory for the known-answer check. */
} setup_t;

static shunt_status_t post_init(void *argument)
{
    const setup_t *setup = argument;
    nccl_config_t config = {
        .size = sizeof config,
        .magic = NCCL_CONFIG_MAGIC,
        .version = NCCL_OLDEST_VERSION,
        .blocking = 0,
        .cluster_size = NCCL_UNSET,
        .min_blocks = NCCL_UNSET,
        .max_blocks = NCCL_UNSET,
        .split_shares = NCCL_UNSET,
        .traffic_class = NCCL_UNSET,
    };
    return NCCL_CALL(CommInitRankConfig, &setup->comm->handle, setup->gpu_count, setup->id,
                     setup->gpu, &config);
}

static shunt_status_t post_known_answer(void *argument)
{
    const setup_t *setup = argument;
    return NCCL_CALL(AllReduce, (void *)setup->word, (void *)setup->word, 1, NCCL_UINT32, NCCL_SUM,
                     setup->comm->handle, setup->comm->stream);
}

static shunt_status_t begin_known_answer(setup_t *setup, const team_t *team)
{
    const uint32_t one = 1;
    const gpu_t *gpu = setup->comm->gpu;
    shunt_status_t status =
        gpu_copy(gpu, setup->word, (uintptr_t)&one, sizeof one, &team->progress);
    return status == SHUNT_OK ? nccl_thread_run(gpu->context, post_known_answer, setup) : status;
}

static shunt_status_t check_known_answer(const comm_t *comm, const team_t *team, CUdeviceptr word,
                                         int gpu_count)
{
    uint32_t sum = 0;
    shunt_status_t status = gpu_copy(comm->gpu, (uintptr_t)&sum, word, sizeof sum, &team->progress);
    if (status == SHUNT_OK && sum != (uint32_t)gpu_count)
        status = log_failure(SHUNT_ERROR_DRIVER, "NCCL failed its known-answer check");
    return status;
}

/*
 * Collective. NCCL connects at its first collective, so that is a known one, while a failure still
 * finds the program's buffers untouched. `word` is device memory for it.
 */
static shunt_status_t connect(comm_t *comm, const team_t *team, const topology_t *topology,
                              shunt_status_t status, CUdeviceptr word)
{
    setup_t setup = {comm, .gpu_count = topology->gpu_count, topology_gpu(topology, team->rank),
                     word};
    status = share_id(team, status, &setup.id);
    if (status != SHUNT_OK)
        return status;
    uint64_t start_ns = clock_ns();
    status = comm ? nccl_thread_run(comm->gpu->context, post_init, &setup) : SHUNT_OK;
    status = await_together(comm, team, status, start_ns);
    if (status != SHUNT_OK)
        return status;
    status = comm ? begin_known_answer(&setup, team) : SHUNT_OK;
    status = await_together(comm, team, status, start_ns);
    if (status != SHUNT_OK)
        return status;
    status = comm ? check_known_answer(comm, team, word, topology->gpu_count) : SHUNT_OK;
    return team_agree(team, status, consequence);
}

static shunt_status_t prepare(comm_t **comm, uint64_t key, const gpu_t *gpu)
{
    *comm = malloc(sizeof **comm);
    if (!*comm)
        return log_no_memory("an NCCL communicator");
    **comm = (comm_t){.gpu = gpu, .key = key};
    return gpu_create_stream(&(*comm)->stream, CU_STREAM_NON_BLOCKING);
}

shunt_status_t comm_open(comm_t **comm, const team_t *team, const topology_t *topology,
                         const gpu_t *gpu)
{

    *comm = NULL;
    bool is_leader = topology->group[0] == team->rank;
    shunt_status_t status = is_leader ? prepare(comm, topology->leaders_key, gpu) : SHUNT_OK;
    status = connect(*comm, team, topology, status, gpu_spare_word(gpu));
    if (status != SHUNT_OK && *comm)
        comm_abort(*comm);

    return status;
}

reason_t comm_join(comm_t **comm, const team_t *team, const topology_t *topology, const gpu_t *gpu)
{
    bool is_leader = topology->group[0] == team->rank;
    size_t live = 0;
    comm_t *known;
    *comm = NULL;
    SLIST_FOREACH (known, &comms, next) {
        live += known->handle && gpu_is_alive(known->gpu);
        if (is_leader && known->key == topology->leaders_key)
            *comm = known;
    }
    enum { FOUND, WORKING, FULL, FACTS };
    uint64_t counts[FACTS] = {*comm != NULL, *comm && (*comm)->handle,
                              is_leader && live >= settings()->nccl_communicators};
    if (team_sum(team, counts, FACTS) != SHUNT_OK)
        return REASON_FAILURE;
    if (counts[FOUND] > 0)
        return counts[WORKING] == (uint64_t)topology->gpu_count ? REASON_NONE : REASON_FAILURE;
    if (counts[FULL] > 0 && team->rank == 0)
        log_once(LOG_WARN, "a rank has SHUNT_NCCL_COMMUNICATORS already; %s", consequence);
    if (counts[FULL] > 0)
        return REASON_NCCL_LIMIT;
    shunt_status_t status = comm_open(comm, team, topology, gpu);
    if (*comm)
        SLIST_INSERT_HEAD(&comms, *comm, next);
    return status == SHUNT_OK ? REASON_NONE : REASON_FAILURE;
}

/*
 * ncclCommDestroy would wait for the other ranks of the host, which one whose context was reset
 * never joins. Its communicator is left alone, since NCCL would free memory that is no longer its.
 */
void comm_close(comm_t *comm)
{
    context_scope_t scope;
    if (comm && gpu_enter(comm->gpu, &scope)) {
        comm_abort(comm);
        context_leave(&scope);
    } else if (comm) {
        nccl_abort_end(&comm->abort);
    }
    free(comm);
}

void comms_close_all(void)
{
    while (!SLIST_EMPTY(&comms)) {
        comm_t *comm = SLIST_FIRST(&comms);
        SLIST_REMOVE_HEAD(&comms, next);
        comm_close(comm);
    }
    nccl_thread_stop();
}
