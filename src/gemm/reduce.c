/*
 * GEMM, then reduce-scatter or allreduce. A chunk's products lie together in `partials`, and are
 * reduced while the next chunk is multiplied.
 */
#include "gemm/overlap.h"

typedef struct {
    check_t check;
    const shunt_gemm_t *gemm;
    const size_t *columns; /* NULL for an allreduce. */
    buffer_t partials;
    chunking_t chunking;
    size_t chunk;      /* The one that is being enqueued. */
    unsigned last_sms; /* For the last sum, which has no GEMM beside it. */
} reduction_t;

static size_t column_bytes(const reduction_t *reduction)
{
    return reduction->gemm->m * reduction->check.element_bytes;
}

/*
 * The product of `columns` columns, given the first of op(B), of C and of the partials. Only one
 * rank adds beta C.
 */
static product_t product_of(const reduction_t *reduction, size_t columns, size_t of_b, size_t of_c,
                            size_t of_partials, bool adds_c)
{
    product_t product = gemm_product(&reduction->check, reduction->gemm);
    product.gemm.n = columns;
    product.gemm.beta = adds_c ? product.gemm.beta : 0;
    product.d = reduction->partials.address;
    product.ldd = product.gemm.m;
    gemm_skip_b(&product, of_b);
    gemm_skip_c(&product, of_c);
    gemm_skip_d(&product, of_partials);
    return product;
}

static buffer_t partials_at(const reduction_t *reduction, size_t first, size_t columns)
{
    return (buffer_t){reduction->partials.address + first * column_bytes(reduction),
                      columns * column_bytes(reduction), reduction->partials.memory};
}

/*
 * Reduces into some columns of C: directly if possible, and otherwise in place and then by a copy.
 */
static void reduce_into(overlap_t *overlap, const reduction_t *reduction, call_t *call,
                        buffer_t in_place, extent_t of_c, bool may_go_straight)
{
    const shunt_gemm_t *gemm = reduction->gemm;
    size_t leading = gemm->ldc * reduction->check.element_bytes, bytes = column_bytes(reduction);
    uintptr_t c = (uintptr_t)gemm->c + of_c.offset * leading;
    call->bytes = call->input.bytes;
    call->output = in_place;
    if (may_go_straight && gemm->ldc == gemm->m)
        call->output.address = c;
    if (overlap->transport != TRANSPORT_COPY_ENGINES) {
        overlap_communication_awaits_gemm(overlap);
        overlap_communicate(overlap, call);
    } else if (overlap->status == SHUNT_OK) {
        const unsigned sms = (unsigned)overlap->api->options.sms;
        const bool is_last = reduction->chunk + 1 == reduction->chunking.chunks;
        copier_reduce(&overlap->copier, call, overlap->gemms[overlap->index], sms,
                      is_last ? reduction->last_sms : sms);
    }
    if (call->output.address != c)
        overlap_copy(overlap, c, leading, in_place.address, bytes, bytes, of_c.bytes);
}

/* Small GEMMs are slow, so the parts of equal shards are one batch. */
static bool is_one_batch(const reduction_t *reduction)
{
    bool are_equal = true;
    for (int rank = 1; rank < reduction->check.api->ranks; rank++)
        are_equal &= reduction->columns[rank] == reduction->columns[0];
    return are_equal && reduction->gemm->beta == 0;
}

/* A chunk has a part of every rank's shard, so that all links carry it. It starts at `first`. */
static void multiply_parts(overlap_t *overlap, const reduction_t *reduction, size_t first)
{
    const size_t chunk = reduction->chunk;
    const stream_call_t *api = overlap->api;
    bool is_batch = is_one_batch(reduction);
    size_t shard = 0;
    for (int rank = 0; rank < (is_batch ? 1 : api->ranks); shard += reduction->columns[rank++]) {
        extent_t part = chunk_columns(reduction->chunking, reduction->columns[rank], chunk);
        product_t product = product_of(reduction, part.bytes, shard + part.offset, part.offset,
                                       first, rank == api->rank);
        product.batch = is_batch ? api->ranks : 0;
        product.b_step = reduction->columns[rank];
        overlap_multiply(overlap, product, chunk > 0);
        first += part.bytes;
    }
}

/* Returns the chunk's columns. */
static size_t scatter_chunk(overlap_t *overlap, const reduction_t *reduction, size_t first)
{
    const size_t chunk = reduction->chunk;
    const stream_call_t *api = overlap->api;
    multiply_parts(overlap, reduction, first);
    call_t call = check_new_call(&reduction->check, REDUCE_SCATTER, OP_SUM);
    size_t width = 0, own_start = 0;
    for (int rank = 0; rank < api->ranks; rank++) {
        size_t columns = chunk_columns(reduction->chunking, reduction->columns[rank], chunk).bytes;
        api->team->portions[rank].input =
            (extent_t){width * column_bytes(reduction), columns * column_bytes(reduction)};
        own_start = rank == api->rank ? first + width : own_start;
        width += columns;
    }
    extent_t own = chunk_columns(reduction->chunking, reduction->columns[api->rank], chunk);
    call.input = partials_at(reduction, first, width);
    reduce_into(overlap, reduction, &call, partials_at(reduction, own_start, own.bytes), own, true);
    return width;
}

/* On symmetric memory other ranks' kernels write the result, and C need not be symmetric. */
static size_t allreduce_chunk(overlap_t *overlap, const reduction_t *reduction)
{
    const size_t chunk = reduction->chunk;
    const stream_call_t *api = overlap->api;
    extent_t part = chunk_columns(reduction->chunking, reduction->gemm->n, chunk);
    overlap_multiply(
        overlap,
        product_of(reduction, part.bytes, part.offset, part.offset, part.offset, api->rank == 0),
        chunk > 0);
    call_t call = check_new_call(&reduction->check, ALLREDUCE, OP_SUM);
    call.input = partials_at(reduction, part.offset, part.bytes);
    reduce_into(overlap, reduction, &call, call.input, part,
                !(api->options.flags & SHUNT_SYMMETRIC) ||
                    overlap->transport == TRANSPORT_COPY_ENGINES);
    return part.bytes;
}

static call_t whole_call(const reduction_t *reduction)
{
    const stream_call_t *api = reduction->check.api;
    call_t call =
        check_new_call(&reduction->check, reduction->columns ? REDUCE_SCATTER : ALLREDUCE, OP_SUM);
    for (int rank = 0; rank < api->ranks && reduction->columns; rank++)
        api->team->portions[rank].input.bytes = reduction->columns[rank] * column_bytes(reduction);
    call.bytes = reduction->partials.bytes;
    return call;
}

static double gemm_seconds(const reduction_t *reduction, int sms)
{
    return (double)reduction->gemm->n *
           cost_of_column(reduction->check.api->team, reduction->gemm, sms);
}

/* Beside a much shorter GEMM, the chunks' barriers would cost more than there is to gain. */
static transport_t choose_transport(const reduction_t *reduction, const call_t *whole)
{
    const stream_call_t *api = reduction->check.api;
    const shunt_team_t *team = api->team;
    const bool is_short = api->options.flags & SHUNT_EQUAL_K &&
                          4 * gemm_seconds(reduction, team->multiprocessors) * team->rates.link <
                              stream_link_bytes(whole);
    return is_short && api->options.chunks == 0 && !team->comm
               ? TRANSPORT_SERIAL
               : overlap_choose_transport(api, whole);
}

/* The sums read all the partials. They get the SMs to keep up with the GEMM or the link. */
static int sms_for_sums(const overlap_t *overlap, const reduction_t *reduction, const call_t *whole)
{
    const shunt_team_t *team = overlap->api->team;
    const double gemm = gemm_seconds(reduction, team->multiprocessors);
    const double link = cost_of_communication(overlap, stream_link_bytes(whole));
    const double sms = (double)whole->bytes / team->rates.sm_bytes / (gemm > link ? gemm : link);
    return (int)min_size(round_up((size_t)(1.25 * sms) + 1, 2),
                         divide_up(team->multiprocessors, 8));
}

/* The time of the reduction over that of the GEMM. All ranks know it only if k is equal. */
static double ratio_of(const overlap_t *overlap, const reduction_t *reduction, const call_t *whole)
{
    const stream_call_t *api = overlap->api;
    const shunt_gemm_t *gemm = reduction->gemm;
    if (!(api->options.flags & SHUNT_EQUAL_K) || gemm->k * gemm->m * gemm->n == 0)
        return 0;
    return cost_of_communication(overlap, stream_link_bytes(whole)) /
           gemm_seconds(reduction, overlap_sms_beside(overlap));
}

/*
 * With copy engines the chunks have one stream, and so never take the sums' SMs. With kernels they
 * alternate, and one waits for the reduction of the last on its stream.
 */
static shunt_status_t run(reduction_t *reduction, size_t widest)
{
    stream_call_t *api = reduction->check.api;
    const call_t whole = whole_call(reduction);
    reduction->last_sms = (unsigned)api->options.sms;
    overlap_t overlap = overlap_begin(api, choose_transport(reduction, &whole));
    if (overlap.transport == TRANSPORT_COPY_ENGINES && api->options.sms == 0)
        api->options.sms = sms_for_sums(&overlap, reduction, &whole);
    const size_t chunks = overlap.transport == TRANSPORT_SERIAL ? 1 : (size_t)api->options.chunks;
    reduction->chunking = chunking_make(ratio_of(&overlap, reduction, &whole), chunks, widest);
    for (size_t done = 0; reduction->chunk < reduction->chunking.chunks; reduction->chunk++) {
        done += reduction->columns ? scatter_chunk(&overlap, reduction, done)
                                   : allreduce_chunk(&overlap, reduction);
        if (overlap.transport == TRANSPORT_KERNELS) {
            overlap_gemm_awaits_communication(&overlap);
            overlap_switch_stream(&overlap);
        }
    }
    return overlap_end(&overlap);
}

static void check_buffers(reduction_t *reduction, void *partials, size_t own_columns)
{
    check_t *check = &reduction->check;
    const shunt_gemm_t *gemm = reduction->gemm;
    operands_t operands = gemm_check_operands(check, gemm, gemm->n, own_columns);
    size_t bytes = check_count(check, "m x n", gemm->m * gemm->n);
    reduction->partials = check_buffer(check, "partials", partials, bytes);
    check_apart(check, &operands.a, &reduction->partials, SIZE_MAX);
    check_apart(check, &operands.b, &reduction->partials, SIZE_MAX);
    check_apart(check, &operands.c, &reduction->partials,
                !reduction->columns && gemm->ldc == gemm->m ? 0 : SIZE_MAX);
    check_symmetric(check, "partials", &reduction->partials, bytes);
    /* Once a GEMM is enqueued, a refusal would kill the team. */
    if (check->status == SHUNT_OK && bytes > 0)
        check->status = stream_call_check_route(
            check->api, &(call_t){ALLREDUCE, check->element, OP_SUM, .ranks = check->api->ranks});
}

shunt_status_t shunt_gemm_reduce_scatter(shunt_team_t *team, const shunt_gemm_t *gemm,
                                         const size_t columns[], void *partials,
                                         const shunt_options_t *options, shunt_stream_t stream)
{
    stream_call_t api;
    shunt_status_t status = stream_call_open(&api, __func__, team, options, stream);
    if (status != SHUNT_OK)
        return status;
    reduction_t reduction = {gemm_check_begin(&api, gemm), gemm, .columns = columns};
    size_t widest = overlap_check_shards(&reduction.check, gemm, columns);
    if (reduction.check.status == SHUNT_OK)
        check_buffers(&reduction, partials, columns[api.rank]);
    return reduction.check.status == SHUNT_OK ? run(&reduction, widest)
                                              : stream_call_close(&api, reduction.check.status);
}

shunt_status_t shunt_gemm_allreduce(shunt_team_t *team, const shunt_gemm_t *gemm, void *partials,
                                    const shunt_options_t *options, shunt_stream_t stream)
{
    stream_call_t api;
    shunt_status_t status = stream_call_open(&api, __func__, team, options, stream);
    if (status != SHUNT_OK)
        return status;
    reduction_t reduction = {gemm_check_begin(&api, gemm), .gemm = gemm};
    if (reduction.check.status == SHUNT_OK)
        check_buffers(&reduction, partials, gemm->n);
    return reduction.check.status == SHUNT_OK ? run(&reduction, gemm->n)
                                              : stream_call_close(&api, reduction.check.status);
}
