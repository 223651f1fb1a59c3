#include "routes/nccl/link.h"

#include "base/log.h"
#include "base/wait.h"
#include "config/settings.h"
#include "team/vigil.h"

#include <stdlib.h>

/* While a link is being made, the ranks compare notes this often. */
#define CONFERENCE_NS (50 * MILLISECOND)

const char link_consequence[] = "this communicator goes without NCCL";

/* Those that failed stay, so that no later team waits out the same failure. */
static SLIST_HEAD(, link) links = SLIST_HEAD_INITIALIZER(links);

shunt_status_t link_check(const link_t *link, bool *is_enqueuing)
{
    nccl_result_t state = NCCL_SUCCESS;
    shunt_status_t status = NCCL_CALL(CommGetAsyncError, link->comm, &state);
    *is_enqueuing = state == NCCL_IN_PROGRESS;
    return status == SHUNT_OK ? nccl_check(state, "NCCL") : status;
}

shunt_status_t link_await_enqueued(link_t *link, const team_t *team, uint64_t timeout_ns)
{
    for (wait_t wait = {&team->progress, .yields = true};; wait_turn(&wait)) {
        bool is_enqueuing;
        shunt_status_t status = link_check(link, &is_enqueuing);
        if (status != SHUNT_OK || !is_enqueuing)
            return status;
        if (wait.waited_ns > timeout_ns)
            return log_failure(SHUNT_ERROR_OTHER_RANK,
                               "NCCL did not connect within the time limit");
    }
}

/* Until NCCL has enqueued its work, the stream is idle and means nothing. */
static shunt_status_t poll_link(const link_t *link, bool *is_done)
{
    bool is_enqueuing;
    shunt_status_t status = link_check(link, &is_enqueuing);
    if (status != SHUNT_OK || is_enqueuing)
        return status;
    CUresult result = cuda.StreamQuery(link->stream);
    *is_done = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? SHUNT_OK : cuda_check(result, "an NCCL kernel");
}

static shunt_status_t poll_for(const link_t *link, const team_t *team, uint64_t limit_ns,
                               bool *is_done)
{
    /* NCCL's proxy thread has this rank's cores, which may be one. */
    static const awaited_t awaited = {.words = "NCCL", .yields = true};
    *is_done = false;
    for (vigil_t vigil = vigil_begin(team, &awaited);;) {
        shunt_status_t status = poll_link(link, is_done);
        if (status != SHUNT_OK || *is_done || vigil.wait.waited_ns > limit_ns)
            return status;
        if (!vigil_turn(&vigil))
            return fate_failure(team);
    }
}

shunt_status_t link_await(link_t *link, const team_t *team)
{
    bool is_done;
    shunt_status_t status = poll_for(link, team, settings()->barrier_timeout, &is_done);
    if (status == SHUNT_OK && !is_done)
        status =
            log_failure(SHUNT_ERROR_OTHER_RANK, "NCCL did not finish within SHUNT_BARRIER_TIMEOUT");
    if (status != SHUNT_OK)
        link_abort(link);
    return status;
}

void link_begin_abort(link_t *link)
{
    if (link->comm)
        link->abort = nccl_abort_begin(link->gpu->context, link->comm);
    link->comm = NULL;
}

void link_abort(link_t *link)
{
    link_begin_abort(link);
    nccl_abort_end(&link->abort);
    if (link->stream) {
        CUDA_RELEASE(StreamSynchronize, link->stream); /* No kernel may outlast the call. */
        CUDA_RELEASE(StreamDestroy, link->stream);
    }
    link->stream = NULL;
}

/*
 * Collective. Waits for what the leaders have begun, with this `status`. A rank that waited alone
 * would not learn that another has failed until its time was up.
 */
static shunt_status_t await_together(const link_t *link, const team_t *team, shunt_status_t status,
                                     uint64_t start_ns)
{
    bool is_done = !link;
    for (;;) {
        if (status == SHUNT_OK && !is_done)
            status = poll_for(link, team, CONFERENCE_NS, &is_done);
        if (status == SHUNT_OK && !is_done && clock_ns() - start_ns > settings()->nccl_timeout)
            status =
                log_failure(SHUNT_ERROR_DRIVER, "NCCL was not ready within SHUNT_NCCL_TIMEOUT");
        uint64_t counts[] = {status != SHUNT_OK, !is_done};
        if (team_sum(team, counts, COUNT_OF(counts)) != SHUNT_OK)
            return SHUNT_ERROR_BOOTSTRAP;
        if (counts[0] > 0 || counts[1] == 0)
            return team_agree(team, status, link_consequence);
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
    status = team_agree(team, status, link_consequence);
    if (status == SHUNT_OK)
        status = team_sum(team, shared.words, COUNT_OF(shared.words));
    *result = shared.id;
    return status;
}

typedef struct {
    link_t *link;
    nccl_id_t id;
    int gpu_count, gpu;
    CUdeviceptr word; /* For the known answer. */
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
    return NCCL_CALL(CommInitRankConfig, &setup->link->comm, setup->gpu_count, setup->id,
                     setup->gpu, &config);
}

static shunt_status_t post_known_answer(void *argument)
{
    const setup_t *setup = argument;
    return NCCL_CALL(AllReduce, (void *)setup->word, (void *)setup->word, 1, NCCL_UINT32, NCCL_SUM,
                     setup->link->comm, setup->link->stream);
}

static shunt_status_t begin_known_answer(setup_t *setup, const team_t *team)
{
    const uint32_t one = 1;
    const gpu_t *gpu = setup->link->gpu;
    shunt_status_t status =
        gpu_copy(gpu, setup->word, (uintptr_t)&one, sizeof one, &team->progress);
    return status == SHUNT_OK ? nccl_thread_run(gpu->context, post_known_answer, setup) : status;
}

static shunt_status_t check_known_answer(const link_t *link, const team_t *team, CUdeviceptr word,
                                         int gpu_count)
{
    uint32_t sum = 0;
    shunt_status_t status = gpu_copy(link->gpu, (uintptr_t)&sum, word, sizeof sum, &team->progress);
    if (status == SHUNT_OK && sum != (uint32_t)gpu_count)
        status = log_failure(SHUNT_ERROR_DRIVER, "NCCL failed its known-answer check");
    return status;
}

/*
 * Collective. NCCL connects at its first collective, so that is a known one, while a failure still
 * finds the program's buffers untouched. `word` is device memory for it.
 */
static shunt_status_t connect(link_t *link, const team_t *team, const roster_t *roster,
                              shunt_status_t status, CUdeviceptr word)
{
    setup_t setup = {link, .gpu_count = roster->gpu_count, roster->gpu_of[team->rank], word};
    status = share_id(team, status, &setup.id);
    if (status != SHUNT_OK)
        return status;
    uint64_t start_ns = clock_ns();
    status = link ? nccl_thread_run(link->gpu->context, post_init, &setup) : SHUNT_OK;
    status = await_together(link, team, status, start_ns);
    if (status != SHUNT_OK)
        return status;
    status = link ? begin_known_answer(&setup, team) : SHUNT_OK;
    status = await_together(link, team, status, start_ns);
    if (status != SHUNT_OK)
        return status;
    status = link ? check_known_answer(link, team, word, roster->gpu_count) : SHUNT_OK;
    return team_agree(team, status, link_consequence);
}

static shunt_status_t prepare(link_t **link, uint64_t key, const gpu_t *gpu)
{
    *link = malloc(sizeof **link);
    if (!*link)
        return log_no_memory("an NCCL communicator");
    **link = (link_t){.gpu = gpu, .key = key};
    return gpu_create_stream(&(*link)->stream, CU_STREAM_NON_BLOCKING);
}

shunt_status_t link_open(link_t **link, const team_t *team, const roster_t *roster,
                         const gpu_t *gpu)
{

    *link = NULL;
    bool leads = roster->crew[0] == team->rank;
    shunt_status_t status = leads ? prepare(link, roster->key, gpu) : SHUNT_OK;
    status = connect(*link, team, roster, status, gpu_spare_word(gpu));
    if (status != SHUNT_OK && *link)
        link_abort(*link);

    return status;
}

reason_t link_join(link_t **link, const team_t *team, const roster_t *roster, const gpu_t *gpu)
{
    bool leads = roster->crew[0] == team->rank;
    size_t live = 0;
    link_t *known;
    *link = NULL;
    SLIST_FOREACH (known, &links, next) {
        live += known->comm && gpu_is_alive(known->gpu);
        if (leads && known->key == roster->key)
            *link = known;
    }
    enum { FOUND, WORKING, FULL, FACTS };
    uint64_t counts[FACTS] = {*link != NULL, *link && (*link)->comm,
                              leads && live >= settings()->nccl_communicators};
    if (team_sum(team, counts, FACTS) != SHUNT_OK)
        return REASON_FAILURE;
    if (counts[FOUND] > 0)
        return counts[WORKING] == (uint64_t)roster->gpu_count ? REASON_NONE : REASON_FAILURE;
    if (counts[FULL] > 0 && team->rank == 0)
        log_once(LOG_WARN, "a rank has SHUNT_NCCL_COMMUNICATORS already; %s", link_consequence);
    if (counts[FULL] > 0)
        return REASON_NCCL_LIMIT;
    shunt_status_t status = link_open(link, team, roster, gpu);
    if (*link)
        SLIST_INSERT_HEAD(&links, *link, next);
    return status == SHUNT_OK ? REASON_NONE : REASON_FAILURE;
}

/*
 * ncclCommDestroy would wait for the other ranks of the host, which one whose context was reset
 * never joins. Its communicator is left alone, since NCCL would free memory that is no longer its.
 */
void link_close(link_t *link)
{
    context_scope_t scope;
    if (link && gpu_enter(link->gpu, &scope)) {
        link_abort(link);
        context_leave(&scope);
    } else if (link) {
        nccl_abort_end(&link->abort);
    }
    free(link);
}

void links_close_all(void)
{
    while (!SLIST_EMPTY(&links)) {
        link_t *link = SLIST_FIRST(&links);
        SLIST_REMOVE_HEAD(&links, next);
        link_close(link);
    }
    nccl_thread_stop();
}
