/*
 * Allgather, then GEMM. In step s a rank's shard goes to the one s above it, and it multiplies the
 * one that comes from s below. Every link is busy in every step, and no shard is passed on.
 */
#include "gemm/overlap.h"

typedef struct {
    check_t check;
    const shunt_gemm_t *gemm;
    const size_t *columns;
    const size_t *firsts; /* Each shard's first column. */
    buffer_t gathered;
    uintptr_t own; /* The rank's shard, with no gaps. */
    int steps;     /* That have been enqueued. */
} gather_t;

static extent_t shard_of(const gather_t *gather, int rank)
{
    size_t column_bytes = gather->gemm->k * gather->check.element_bytes;
    return (extent_t){gather->firsts[rank] * column_bytes, gather->columns[rank] * column_bytes};
}

/* A shard keeps its orientation, so this is its leading dimension in `gathered`. */
static size_t stored_rows(const gather_t *gather, int rank)
{
    return gather->gemm->transpose_b ? gather->columns[rank] : gather->gemm->k;
}

static product_t product_of(const gather_t *gather, int rank)
{
    product_t product = gemm_product(&gather->check, gather->gemm);
    if (rank != gather->check.api->rank) {
        product.gemm.b = (const void *)(gather->gathered.address + shard_of(gather, rank).offset);
        product.gemm.ldb = stored_rows(gather, rank);
    }
    product.gemm.n = gather->columns[rank];
    gemm_skip_c(&product, gather->firsts[rank]);
    gemm_skip_d(&product, gather->firsts[rank]);
    return product;
}

static void place_own_shard(overlap_t *overlap, const gather_t *gather)
{
    const shunt_gemm_t *gemm = gather->gemm;
    int rank = overlap->api->rank;
    size_t element_bytes = gather->check.element_bytes, rows = stored_rows(gather, rank);
    uintptr_t place = gather->gathered.address + shard_of(gather, rank).offset;
    if ((uintptr_t)gemm->b != place)
        overlap_copy(overlap, place, rows * element_bytes, (uintptr_t)gemm->b,
                     gemm->ldb * element_bytes, rows * element_bytes,
                     gemm->transpose_b ? gemm->k : gather->columns[rank]);
}

static void take_step(overlap_t *overlap, const gather_t *gather, int step)
{
    const stream_call_t *api = overlap->api;
    portion_t *portions = api->team->portions;
    extent_t own = shard_of(gather, api->rank);
    int from = stream_call_sender(api, step);
    call_t call = check_new_call(&gather->check, ALLTOALLV, OP_COPY);
    portions[api->rank].output.offset = own.offset; /* Where it lands on a symmetric buffer. */
    portions[(api->rank + step) % api->ranks].input.bytes = own.bytes;
    portions[from].output = shard_of(gather, from);
    call.input = (buffer_t){gather->own, .bytes = own.bytes};
    call.output = gather->gathered;
    overlap_communicate(overlap, &call);
}

static void take_steps_up_to(overlap_t *overlap, gather_t *gather, int step)
{
    while (gather->steps < step && gather->steps + 1 < overlap->api->ranks)
        take_step(overlap, gather, ++gather->steps);
}

/*
 * With the communication over, chunks alternate between the streams, and overlap each other's
 * tails.
 */
static void multiply_on_whole_gpu(overlap_t *overlap, product_t product)
{
    size_t left = product.gemm.n;
    for (size_t chunks = max_size(1, (size_t)overlap->api->options.chunks); left > 0 && chunks > 0;
         chunks--) {
        product.gemm.n = divide_up(left, chunks);
        overlap_switch_stream(overlap);
        overlap_gemm_awaits_communication(overlap);
        overlap_multiply(overlap, product, false);
        gemm_skip(&product, product.gemm.n);
        left -= product.gemm.n;
    }
}

/* The first `beside` columns run beside the steps, on one stream, so that none takes their SMs. */
static void multiply_shards(overlap_t *overlap, gather_t *gather, size_t beside)
{
    const stream_call_t *api = overlap->api;
    for (int step = 0; step < api->ranks; step++) {
        product_t product = product_of(gather, stream_call_sender(api, step));
        size_t columns = product.gemm.n;
        product.gemm.n = step + 1 < api->ranks ? min_size(columns, beside) : 0;
        beside -= product.gemm.n;
        take_steps_up_to(overlap, gather, step > 0 ? step : 1);
        if (step > 0 && product.gemm.n > 0)
            overlap_gemm_awaits_communication(overlap);
        overlap_multiply(overlap, product, true);
        gemm_skip(&product, product.gemm.n);
        product.gemm.n = columns - product.gemm.n;
        if (product.gemm.n > 0)
            take_steps_up_to(overlap, gather, api->ranks);
        multiply_on_whole_gpu(overlap, product);
    }
}

/* A shard with no gaps is sent from where it lies, and takes its own place last. */
static void gather_by_kernels(overlap_t *overlap, gather_t *gather, const call_t *call)
{
    const double link_bytes = (double)(call->bytes - call->input.bytes);
    multiply_shards(overlap, gather, overlap_columns_to_hide(overlap, gather->gemm, link_bytes));
    if (!call->in_place)
        place_own_shard(overlap, gather);
}

/* Transposed shards are not one matrix. */
static void multiply_all(overlap_t *overlap, const gather_t *gather)
{
    product_t product = gemm_product(&gather->check, gather->gemm);
    product.gemm.b = (const void *)gather->gathered.address;
    product.gemm.ldb = gather->gemm->k;
    overlap_gemm_awaits_communication(overlap);
    if (!gather->gemm->transpose_b)
        overlap_multiply(overlap, product, false);
    for (int rank = 0; rank < overlap->api->ranks && gather->gemm->transpose_b; rank++)
        overlap_multiply(overlap, product_of(gather, rank), false);
}

/* A shorter or narrower GEMM reads A too often for its work, and leaves SMs idle. */
#define SHORTEST_GEMM_SECONDS 10e-6

/* One GEMM's shards are contiguous in `gathered`, so it cannot wrap around past rank 0. */
static void pull_and_multiply(overlap_t *overlap, const gather_t *gather, const call_t *call)
{
    const stream_call_t *api = overlap->api;
    const shunt_gemm_t *gemm = gather->gemm;
    const double ratio =
        !gemm->transpose_b && overlap_has_equal_shards(api, gather->columns)
            ? link_to_gemm_ratio(overlap, gemm, gemm->k * gather->check.element_bytes)
            : 1;
    for (int first = 1, last; first < api->ranks; first = last + 1) {
        last = last_gathered_with(first, first <= api->rank ? api->rank + 1 : api->ranks, ratio);
        for (int step = first; step <= last; step++)
            copier_pull_block(&overlap->copier, call, stream_call_sender(api, step));
        overlap->calls++;
        product_t product = product_of(gather, stream_call_sender(api, last));
        product.gemm.n *= (size_t)(last - first + 1);
        multiply_on_whole_gpu(overlap, product);
    }
}

/* Ranks may differ in m, and so in whether they cut the GEMM. */
static void gather_by_copy_engines(overlap_t *overlap, const gather_t *gather, const call_t *call)
{
    const stream_call_t *api = overlap->api;
    const double seconds = (double)gather->gemm->n *
                           cost_of_column(api->team, gather->gemm, api->team->multiprocessors);
    const bool is_wide = gather->gemm->n >= (size_t)api->ranks * TILE_COLUMNS;
    copier_offer_block(&overlap->copier, call, (unsigned)api->options.sms);
    if (api->options.chunks > 0 || (is_wide && seconds >= api->ranks * SHORTEST_GEMM_SECONDS)) {
        overlap_delay_gemm(overlap);
        overlap_multiply(overlap, product_of(gather, api->rank), false);
        pull_and_multiply(overlap, gather, call);
        return;
    }
    for (int step = 1; step < api->ranks; step++)
        copier_pull_block(&overlap->copier, call, stream_call_sender(api, step));
    overlap->calls++;
    multiply_all(overlap, gather);
}

/* A shard with gaps first takes its own place, and is sent from there. */
static shunt_status_t run(gather_t *gather)
{
    stream_call_t *api = gather->check.api;
    const extent_t own = shard_of(gather, api->rank);
    const uintptr_t place = gather->gathered.address + own.offset;
    const bool has_gaps = gather->gemm->ldb != stored_rows(gather, api->rank);
    gather->own = has_gaps ? place : (uintptr_t)gather->gemm->b;
    call_t call = check_new_call(&gather->check, ALLGATHERV, OP_COPY);
    for (int rank = 0; rank < api->ranks; rank++)
        api->team->portions[rank].output = shard_of(gather, rank);
    call.bytes = gather->gathered.bytes;
    call.input = (buffer_t){gather->own, .bytes = own.bytes};
    call.output = gather->gathered;
    call.in_place = gather->own == place;

    overlap_t overlap = overlap_begin(api, overlap_choose_transport(api, &call));
    if (has_gaps)
        place_own_shard(&overlap, gather);
    if (overlap.transport == TRANSPORT_KERNELS) {
        gather_by_kernels(&overlap, gather, &call);
    } else if (overlap.transport == TRANSPORT_SERIAL) {
        overlap_communicate(&overlap, &call);
        multiply_all(&overlap, gather);
    } else if (overlap.status == SHUNT_OK) {
        gather_by_copy_engines(&overlap, gather, &call);
    }
    return overlap_end(&overlap);
}

static void check_buffers(gather_t *gather, void *gathered)
{
    check_t *check = &gather->check;
    const shunt_gemm_t *gemm = gather->gemm;
    const stream_call_t *api = check->api;
    size_t *firsts = api->team->counts;
    for (int rank = 0; rank < api->ranks; rank++)
        firsts[rank] = rank ? firsts[rank - 1] + gather->columns[rank - 1] : 0;
    gather->firsts = firsts;
    operands_t operands = gemm_check_operands(check, gemm, gather->columns[api->rank], gemm->n);
    size_t bytes = check_count(check, "k x n", gemm->k * gemm->n);
    gather->gathered = check_buffer(check, "gathered", gathered, bytes);
    bool is_dense = gemm->ldb == stored_rows(gather, api->rank);
    check_apart(check, &operands.a, &gather->gathered, SIZE_MAX);
    check_apart(check, &operands.b, &gather->gathered,
                is_dense ? shard_of(gather, api->rank).offset : SIZE_MAX);
    check_apart(check, &operands.c, &gather->gathered, SIZE_MAX);
    check_symmetric(check, "gathered", &gather->gathered, bytes);
}

shunt_status_t shunt_allgather_gemm(shunt_team_t *team, const shunt_gemm_t *gemm,
                                    const size_t columns[], void *gathered,
                                    const shunt_options_t *options, shunt_stream_t stream)
{
    stream_call_t api;
    shunt_status_t status = stream_call_open(&api, __func__, team, options, stream);
    if (status != SHUNT_OK)
        return status;
    gather_t gather = {gemm_check_begin(&api, gemm), gemm, .columns = columns};
    overlap_check_shards(&gather.check, gemm, columns);
    if (gather.check.status == SHUNT_OK)
        check_buffers(&gather, gathered);
    return gather.check.status == SHUNT_OK ? run(&gather)
                                           : stream_call_close(&api, gather.check.status);
}
