#include "gemm/overlap.h"

#include "base/util.h"
#include "kernels/module.h"

/* About what fills an NVLink, and what a barrier needs, as the SMs of one small cluster. */
enum { DEFAULT_SMS = 8, BARRIER_SMS = 2 };

/* Cutting a GEMM and forking its streams costs some of this, so no less is worth hiding. */
#define LEAST_SECONDS_TO_HIDE 40e-6

/*
 * Two GEMMs that become ready together start in either order, above all in a graph, and the first
 * may then end last. So the second starts a little late. From there on each stream keeps its order.
 */
#define DELAY_NS (4 * MICROSECOND)

static CUstream stream_at(const overlap_t *overlap, int index)
{
    return index == 0 ? overlap->communication : overlap->gemms[index - 1];
}

/*
 * On a shared GPU, both ends of a transfer take SMs and memory from the GEMMs, and overlap has
 * measured as often worse than none. A network's time is always worth hiding.
 */
static bool may_overlap(const stream_call_t *api)
{
    return api->options.chunks > 0 || (api->ranks > 1 && api->team->topology.has_own_gpus);
}

static bool is_worth_hiding(const stream_call_t *api, double link_bytes)
{
    const shunt_team_t *team = api->team;
    return may_overlap(api) && (api->options.chunks > 0 || team->comm ||
                                link_bytes >= LEAST_SECONDS_TO_HIDE * team->rates.link);
}

transport_t overlap_choose_transport(const stream_call_t *api, const call_t *call)
{
    const shunt_team_t *team = api->team;
    const bool is_asked_for = api->options.chunks > 0;
    if (!is_worth_hiding(api, stream_link_bytes(call)))
        return TRANSPORT_SERIAL;
    const size_t bytes = copier_copy_bytes(api, call);
    return bytes > 0 && (is_asked_for || copier_is_efficient(team, bytes)) ? TRANSPORT_COPY_ENGINES
                                                                           : TRANSPORT_KERNELS;
}

overlap_t overlap_begin(stream_call_t *api, transport_t transport)
{
    shunt_team_t *team = api->team;
    side_streams_t *streams = &team->streams;
    const bool forks = transport != TRANSPORT_SERIAL;
    overlap_t overlap = {api, transport, streams, .status = stream_call_open_streams(api, true),
                         .last_awaited = -1};
    overlap.communication = forks ? streams->communication : api->stream;
    for (int index = 0; index < GEMM_STREAMS; index++)
        overlap.gemms[index] = forks ? streams->gemms[index] : api->stream;
    if (transport == TRANSPORT_COPY_ENGINES)
        overlap.copier = copier_begin(api, overlap.communication);
    team->route = route_name(team->comm ? ROUTE_NCCL : ROUTE_PEER);
    if (transport == TRANSPORT_KERNELS && api->options.sms == 0)
        api->options.sms = (int)min_size(DEFAULT_SMS, divide_up(team->multiprocessors, 8));
    while (overlap.status == SHUNT_OK && overlap.forked <= GEMM_STREAMS) {
        overlap.status =
            side_streams_order(streams, api->stream, stream_at(&overlap, overlap.forked));
        overlap.forked += overlap.status == SHUNT_OK;
    }
    return overlap;
}

/* Even after a failure, since a capture can end only with its streams joined. */
shunt_status_t overlap_end(overlap_t *overlap)
{
    stream_call_t *api = overlap->api;
    if (overlap->status != SHUNT_OK)
        overlap->copier.status = overlap->status;
    overlap->status = copier_end(&overlap->copier);
    for (int index = 0; index < overlap->forked; index++) {
        shunt_status_t joined =
            side_streams_order(overlap->streams, stream_at(overlap, index), api->stream);
        overlap->status = overlap->status == SHUNT_OK ? joined : overlap->status;
    }
    return stream_call_close(api, overlap->status);
}

void overlap_delay_gemm(overlap_t *overlap)
{
    if (overlap->status != SHUNT_OK || overlap->transport == TRANSPORT_SERIAL)
        return;
    const module_t *module = module_get(overlap->api->team->gpu);
    uint64_t nanoseconds = DELAY_NS;
    overlap->status =
        module ? CUDA_CALL(LaunchKernel, module->delay, 1, 1, 1, 1, 1, 1, 0,
                           overlap->gemms[overlap->index], (void *[]){&nanoseconds}, NULL)
               : SHUNT_ERROR_DRIVER;
}

void overlap_switch_stream(overlap_t *overlap)
{
    overlap->index = (overlap->index + 1) % GEMM_STREAMS;
}

static void order(overlap_t *overlap, CUstream earlier, CUstream later)
{
    if (overlap->status == SHUNT_OK)
        overlap->status = side_streams_order(overlap->streams, earlier, later);
}

void overlap_gemm_awaits_communication(overlap_t *overlap)
{
    int index = overlap->index;
    order(overlap, overlap->communication, overlap->gemms[index]);
    overlap->is_busy[index] &= overlap->awaited[index] == overlap->calls;
    overlap->awaited[index] = overlap->calls;
}

void overlap_communication_awaits_gemm(overlap_t *overlap)
{
    order(overlap, overlap->gemms[overlap->index], overlap->communication);
}

/* For an odd number cuBLASLt suggests kernels without clusters, which load more. */
static int sms_left(const stream_call_t *api, int all)
{
    int left = all > api->options.sms && api->ranks > 1 ? all - api->options.sms : all;
    return left > 2 ? left - left % 2 : left;
}

int overlap_sms_beside(const overlap_t *overlap)
{
    return sms_left(overlap->api, overlap->api->team->multiprocessors);
}

size_t overlap_columns_to_hide(const overlap_t *overlap, const shunt_gemm_t *gemm,
                               double link_bytes)
{
    const stream_call_t *api = overlap->api;
    double seconds = cost_of_communication(overlap, link_bytes);
    double column = cost_of_column(api->team, gemm, overlap_sms_beside(overlap));
    return seconds < column * (double)gemm->n ? round_up((size_t)(seconds / column), TILE_COLUMNS)
                                              : gemm->n;
}

static void keep_order(overlap_t *overlap)
{
    int index = overlap->index;
    bool is_first = !overlap->is_busy[index];
    if (is_first && overlap->last_awaited == overlap->awaited[index])
        overlap_delay_gemm(overlap);
    overlap->last_awaited = is_first ? overlap->awaited[index] : -1;
    overlap->is_busy[index] = true;
}

void overlap_multiply(overlap_t *overlap, product_t product, bool is_beside_communication)
{
    stream_call_t *api = overlap->api;
    if (overlap->status == SHUNT_OK)
        overlap->status = overlap->copier.status;
    if (overlap->status != SHUNT_OK || product.gemm.m == 0 || product.gemm.n == 0)
        return;
    int all = api->team->gpu->multiprocessors;
    /*
     * On a shared GPU, other ranks' kernels hold SMs while they wait for this GEMM's result. They
     * may leave no place for a large cluster, and then neither side would ever end.
     */
    const sm_budget_t budget = {
        is_beside_communication ? sms_left(api, all) : all,
        is_beside_communication || !api->team->topology.has_own_gpus,
        api->team->may_be_partitioned,
    };
    keep_order(overlap);
    if (overlap->status == SHUNT_OK)
        overlap->status = gemm_enqueue(overlap->streams, overlap->index,
                                       overlap->gemms[overlap->index], product, budget);
    api->has_begun |= overlap->status == SHUNT_OK;
}

void overlap_communicate(overlap_t *overlap, const call_t *call)
{
    overlap->calls++;
    if (overlap->status == SHUNT_OK)
        overlap->status = stream_call_enqueue(overlap->api, call, overlap->communication);
}

static void copy_columns(overlap_t *overlap, uintptr_t to, size_t to_leading, uintptr_t from,
                         size_t from_leading, size_t column_bytes, size_t columns)
{
    if (overlap->status != SHUNT_OK || column_bytes == 0 || columns == 0)
        return;
    CUstream stream = overlap->communication;
    overlap->status = columns == 1 ? CUDA_CALL(MemcpyAsync, to, from, column_bytes, stream)
                                   : gpu_enqueue_copy_2d(to, to_leading, from, from_leading,
                                                         column_bytes, columns, stream);
    overlap->api->has_begun |= overlap->status == SHUNT_OK;
}

/* Few columns can lie further apart than the driver allows in one copy. */
void overlap_copy(overlap_t *overlap, uintptr_t to, size_t to_leading, uintptr_t from,
                  size_t from_leading, size_t column_bytes, size_t columns)
{
    size_t at_once = max_size(to_leading, from_leading) <= CUDA_MAX_PITCH ? columns : 1;
    for (size_t first = 0; first < columns; first += at_once)
        copy_columns(overlap, to + first * to_leading, to_leading, from + first * from_leading,
                     from_leading, column_bytes, at_once);
}

size_t overlap_check_shards(check_t *check, const shunt_gemm_t *gemm, const size_t columns[])
{
    size_t total = 0, widest = 0;
    for (int rank = 0; rank < check->api->ranks && CHECK(check, columns, "columns is null");
         rank++) {
        total += min_size(columns[rank], gemm->n + 1);
        widest = max_size(widest, columns[rank]);
    }
    (void)CHECK(check, total == gemm->n, "the columns do not add up to n, which is %zu", gemm->n);
    return widest;
}

bool overlap_has_equal_shards(const stream_call_t *api, const size_t columns[])
{
    bool are_equal = true;
    for (int rank = 1; rank < api->ranks; rank++)
        are_equal &= columns[rank] == columns[0];
    return are_equal;
}

/*
 * As much as hides the kernels' work runs beside it, and the rest after it on the whole GPU. Copy
 * engines need no cut, but only room for their barriers.
 */
static void multiply_around(overlap_t *overlap, product_t product)
{
    const bulk_t *bulk = &overlap->api->team->bulk;
    const bool hides = is_worth_hiding(overlap->api, bulk->link_bytes);
    if (hides && !bulk->needs_sms) {
        overlap->api->options.sms = BARRIER_SMS;
        overlap_delay_gemm(overlap);
        overlap_multiply(overlap, product, true);
        return;
    }
    size_t columns = product.gemm.n;
    product.gemm.n =
        hides ? min_size(columns, overlap_columns_to_hide(overlap, &product.gemm, bulk->link_bytes))
              : 0;
    overlap_multiply(overlap, product, true);
    gemm_skip(&product, product.gemm.n);
    product.gemm.n = columns - product.gemm.n;
    overlap_switch_stream(overlap);
    overlap_gemm_awaits_communication(overlap);
    overlap_multiply(overlap, product, false);
}

shunt_status_t shunt_gemm_overlap(shunt_team_t *team, const shunt_gemm_t *gemm,
                                  shunt_communicate_t *communicate, void *context,
                                  const shunt_options_t *options, shunt_stream_t stream)
{
    stream_call_t api;
    shunt_status_t status = stream_call_open(&api, __func__, team, options, stream);
    if (status != SHUNT_OK)
        return status;
    check_t check = gemm_check_begin(&api, gemm);
    if (CHECK(&check, communicate, "communicate is null"))
        gemm_check_operands(&check, gemm, gemm->n, gemm->n);
    if (check.status != SHUNT_OK)
        return stream_call_close(&api, check.status);
    const bool overlaps = may_overlap(&api);
    team->bulk = (bulk_t){overlaps, .asked_sms = (unsigned)api.options.sms};
    overlap_t overlap = overlap_begin(&api, overlaps ? TRANSPORT_KERNELS : TRANSPORT_SERIAL);
    if (overlap.status == SHUNT_OK)
        overlap.status = communicate(context, team, &api.options, overlap.communication);
    team->bulk.has_gemm_beside = false;
    api.has_begun = overlap.status == SHUNT_OK;
    overlap.calls++;
    multiply_around(&overlap, gemm_product(&check, gemm));
    return overlap_end(&overlap);
}

/* A kernel that waits for a link's answers moves about half of what it sums in its own memory. */
double cost_of_communication(const overlap_t *overlap, double link_bytes)
{
    const shunt_team_t *team = overlap->api->team;
    const double by_sms = overlap->api->options.sms * team->rates.sm_bytes / 2;
    const bool needs_sms = overlap->transport == TRANSPORT_KERNELS && !team->comm;
    const bool is_bound_by_sms =
        needs_sms && (by_sms < team->rates.link || team->topology.is_one_gpu);
    return link_bytes / (is_bound_by_sms ? by_sms : team->rates.link);
}

double cost_of_column(const shunt_team_t *team, const shunt_gemm_t *gemm, int sms)
{
    const precision_t precision = gemm->type == SHUNT_FP64   ? PRECISION_DOUBLE
                                  : gemm->type == SHUNT_FP32 ? PRECISION_SINGLE
                                                             : PRECISION_HALF;
    return 2 * (double)gemm->m * (double)gemm->k / (team->rates.sm_operations[precision] * sms);
}

/* A copy starts late and the link rests after it, and a GEMM may be faster than its rate says. */
#define TRANSFER_MARGIN 1.15

double link_to_gemm_ratio(const overlap_t *overlap, const shunt_gemm_t *gemm, size_t column_bytes)
{
    const shunt_team_t *team = overlap->api->team;
    const double multiplying = cost_of_column(team, gemm, team->multiprocessors);
    if (overlap->api->options.chunks > 0 || multiplying == 0)
        return 1;
    return TRANSFER_MARGIN * (double)column_bytes / team->rates.link / multiplying;
}
