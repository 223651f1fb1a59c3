/*
 * GEMM, then reduce-scatter or allreduce. A chunk's products lie together in `partials`, and are
 * reduced while the next chunk is multiplied. Where copy engines can pull whole shards, a chunk is
 * multiplied shard by shard instead, and the rank's own comes last, to hide the last transfer. A
 * reduce-scatter then has one chunk. An allreduce has up to two, and cuts each into equal shards.
 */
#include "gemm/overlap.h"

typedef struct {
    check_t check;
    const shunt_gemm_t *gemm;
    const size_t *columns; /* NULL for an allreduce. */
    size_t widest;         /* The columns of the widest shard, or of C. */
    buffer_t partials;
    chunking_t chunking;
    size_t chunk;     /* The one that is being enqueued. */
    unsigned sum_sms; /* With copy engines. Given all, a sum takes those that a GEMM leaves. */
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

static uintptr_t column_of_c(const reduction_t *reduction, size_t column)
{
    const shunt_gemm_t *gemm = reduction->gemm;
    return (uintptr_t)gemm->c + column * gemm->ldc * reduction->check.element_bytes;
}

/* Fills some columns of C from a result without gaps, unless that is there already. */
static void copy_to_c(overlap_t *overlap, const reduction_t *reduction, uintptr_t result,
                      extent_t of_c)
{
    const uintptr_t c = column_of_c(reduction, of_c.offset);
    const size_t bytes = column_bytes(reduction);
    if (result != c)
        overlap_copy(overlap, c, reduction->gemm->ldc * reduction->check.element_bytes, result,
                     bytes, bytes, of_c.bytes);
}

/*
 * Reduces into some columns of C: directly if possible, and otherwise in place and then by a copy.
 */
static void reduce_into(overlap_t *overlap, const reduction_t *reduction, call_t *call,
                        buffer_t in_place, extent_t of_c, bool may_go_straight)
{
    call->bytes = call->input.bytes;
    call->output = in_place;
    if (may_go_straight && reduction->gemm->ldc == reduction->gemm->m)
        call->output.address = column_of_c(reduction, of_c.offset);
    if (overlap->transport != TRANSPORT_COPY_ENGINES) {
        overlap_communication_awaits_gemm(overlap);
        overlap_communicate(overlap, call);
    } else if (overlap->status == SHUNT_OK) {
        copier_reduce(&overlap->copier, call, overlap->gemms[overlap->index], reduction->sum_sms);
    }
    copy_to_c(overlap, reduction, call->output.address, of_c);
}

/* Small GEMMs are slow, so the parts of equal shards are one batch. */
static bool is_one_batch(const reduction_t *reduction)
{
    return overlap_has_equal_shards(reduction->check.api, reduction->columns) &&
           reduction->gemm->beta == 0;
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

/*
 * Multiplies and pulls the shards of `call`, which start at column `start`. One GEMM's shards are
 * contiguous, so it cannot wrap around past the last rank.
 */
static void multiply_shards(overlap_t *overlap, const reduction_t *reduction, const call_t *call,
                            size_t start)
{
    const stream_call_t *api = overlap->api;
    const bool is_for_all = !reduction->columns;
    const size_t columns = copier_longest_piece(call) / column_bytes(reduction);
    const double ratio = link_to_gemm_ratio(overlap, reduction->gemm, column_bytes(reduction));
    const int to_last_rank = api->ranks - 1 - api->rank;
    for (int first = 1, last; first <= api->ranks; first = last + 1) {
        last = last_scattered_with(first, api->ranks, ratio);
        last = first <= to_last_rank && to_last_rank < last ? to_last_rank : last;
        const size_t column = start + (size_t)((api->rank + first) % api->ranks) * columns;
        overlap_multiply(overlap,
                         product_of(reduction, (size_t)(last - first + 1) * columns, column,
                                    is_for_all ? column : 0, column,
                                    is_for_all ? api->rank == 0 : first == api->ranks),
                         first > 1);
        for (int step = first; step <= last && step < api->ranks && overlap->status == SHUNT_OK;
             step++)
            copier_pull_piece(&overlap->copier, call, overlap->gemms[overlap->index], step);
    }
}

/* One of so many equal parts of the call. */
static call_t part_of(const call_t *whole, size_t chunk, size_t chunks)
{
    call_t call = *whole;
    call.bytes = call.input.bytes = whole->bytes / chunks;
    call.input.address += chunk * call.bytes;
    call.output.address += chunk * call.bytes;
    return call;
}

/* A chunk's GEMMs wait for the previous sum, since it would be slow on the few SMs beside them. */
static void run_shards(overlap_t *overlap, const reduction_t *reduction, call_t whole,
                       size_t chunks)
{
    const shunt_gemm_t *gemm = reduction->gemm;
    const size_t columns = reduction->widest;
    whole.output =
        partials_at(reduction, reduction->columns ? (size_t)whole.rank * columns : 0, columns);
    if (gemm->ldc == gemm->m)
        whole.output.address = column_of_c(reduction, 0);
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        const call_t call = part_of(&whole, chunk, chunks);
        if (chunk > 0)
            overlap_gemm_awaits_communication(overlap);
        multiply_shards(overlap, reduction, &call, chunk * (gemm->n / chunks));
        if (overlap->status == SHUNT_OK)
            copier_sum_pieces(&overlap->copier, &call, overlap->gemms[overlap->index],
                              reduction->sum_sms);
    }
    copier_await_copies(&overlap->copier);
    copy_to_c(overlap, reduction, whole.output.address, (extent_t){0, columns});
}

static call_t whole_call(const reduction_t *reduction)
{
    const stream_call_t *api = reduction->check.api;
    call_t call =
        check_new_call(&reduction->check, reduction->columns ? REDUCE_SCATTER : ALLREDUCE, OP_SUM);
    size_t offset = 0;
    for (int rank = 0; rank < api->ranks && reduction->columns; rank++) {
        const size_t bytes = reduction->columns[rank] * column_bytes(reduction);
        api->team->portions[rank].input = (extent_t){offset, bytes};
        offset += bytes;
    }
    call.input = reduction->partials;
    call.bytes = reduction->partials.bytes;
    return call;
}

static double gemm_seconds(const reduction_t *reduction, int sms)
{
    return (double)reduction->gemm->n *
           cost_of_column(reduction->check.api->team, reduction->gemm, sms);
}

/* Each copy costs the link 2.5 microseconds more, so a chunk's copies last at least this long. */
#define CHUNK_COPY_SECONDS 10e-6

/* The first chunk's GEMM, the last one's transfer, and the sums are not hidden. */
#define LEAST_SECONDS_FOR_COPY_ENGINES 80e-6

/* Each chunk reads all of A, so it also has columns enough to repay that. */
static size_t chunks_for_copy_engines(const reduction_t *reduction, const call_t *whole)
{
    const double seconds =
        (double)copier_longest_piece(whole) / reduction->check.api->team->rates.link;
    return min_size(min_size((size_t)(seconds / CHUNK_COPY_SECONDS), MOST_CHUNKS_BY_DEFAULT),
                    reduction->widest / (2 * (size_t)TILE_COLUMNS));
}

/* Whether all ranks know that the transfer takes so many times as long as the GEMM. */
static bool link_outlasts_gemm(const reduction_t *reduction, const call_t *whole, double times)
{
    const stream_call_t *api = reduction->check.api;
    return api->options.flags & SHUNT_EQUAL_K &&
           times * gemm_seconds(reduction, api->team->multiprocessors) * api->team->rates.link <
               stream_link_bytes(whole);
}

/*
 * Into how many chunks the call is cut if whole shards are pulled, or 0 if they are not. Shards
 * hide neither an allreduce's sums nor the return of its second half. So they pay only where the
 * other way's copies would be too short for the most chunks.
 */
static size_t chunks_of_shards(const reduction_t *reduction, const call_t *whole)
{
    const stream_call_t *api = reduction->check.api;
    const size_t asked = (size_t)api->options.chunks, n = reduction->gemm->n;
    if (reduction->columns)
        return asked <= 1 && copier_can_pull_pieces(api, whole);
    const size_t chunks = asked ? asked : 2, shards = chunks * (size_t)api->ranks;
    const bool pays = asked ? asked <= 2
                            : chunks_for_copy_engines(reduction, whole) < MOST_CHUNKS_BY_DEFAULT &&
                                  n >= shards * 2 * TILE_COLUMNS;
    const call_t first = part_of(whole, 0, chunks);
    return pays && n % shards == 0 && copier_can_pull_pieces(api, &first) ? chunks : 0;
}

/*
 * Beside a much shorter GEMM, the copies and barriers would cost more than there is to gain. So
 * they would in an allreduce of few chunks, whose link waits for the first GEMM and for each sum.
 */
static transport_t choose_transport(const reduction_t *reduction, const call_t *whole)
{
    const stream_call_t *api = reduction->check.api;
    const transport_t transport = overlap_choose_transport(api, whole);
    if (api->options.chunks > 0 || api->team->comm)
        return transport;
    const bool is_by_shards =
        transport == TRANSPORT_COPY_ENGINES && chunks_of_shards(reduction, whole) > 0;
    const size_t least_chunks = reduction->columns || is_by_shards ? 2 : 4;
    const bool is_brief =
        transport == TRANSPORT_COPY_ENGINES &&
        (chunks_for_copy_engines(reduction, whole) < least_chunks ||
         stream_link_bytes(whole) < LEAST_SECONDS_FOR_COPY_ENGINES * api->team->rates.link);
    /* The link may take this many times as long as the GEMM, before overlap stops paying. */
    const double times = transport != TRANSPORT_COPY_ENGINES ? 4
                         : !is_by_shards                     ? 1.25
                         : reduction->columns                ? 2.25
                                                             : 1.5;
    return is_brief || link_outlasts_gemm(reduction, whole, times) ? TRANSPORT_SERIAL : transport;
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

/* The sums must keep up with the GEMMs, so with copy engines the chunks are equal. */
static chunking_t choose_chunks(const overlap_t *overlap, const reduction_t *reduction,
                                const call_t *whole)
{
    const size_t widest = reduction->widest;
    const size_t asked = (size_t)overlap->api->options.chunks;
    if (overlap->transport == TRANSPORT_COPY_ENGINES)
        return chunking_make(1, asked ? asked : chunks_for_copy_engines(reduction, whole), widest);
    return chunking_make(ratio_of(overlap, reduction, whole),
                         overlap->transport == TRANSPORT_SERIAL ? 1 : asked, widest);
}

/*
 * With copy engines the chunks have one stream, and so never take the sums' SMs. With kernels they
 * alternate, and one waits for the reduction of the last on its stream.
 */
static void run_chunks(overlap_t *overlap, reduction_t *reduction)
{
    for (size_t done = 0; reduction->chunk < reduction->chunking.chunks; reduction->chunk++) {
        done += reduction->columns ? scatter_chunk(overlap, reduction, done)
                                   : allreduce_chunk(overlap, reduction);
        if (overlap->transport == TRANSPORT_KERNELS) {
            overlap_gemm_awaits_communication(overlap);
            overlap_switch_stream(overlap);
        }
    }
}

static shunt_status_t run(reduction_t *reduction)
{
    enum { SMS_BESIDE_COPY_ENGINES = 4 };
    stream_call_t *api = reduction->check.api;
    const call_t whole = whole_call(reduction);
    reduction->sum_sms = (unsigned)api->options.sms;
    overlap_t overlap = overlap_begin(api, choose_transport(reduction, &whole));
    const bool has_copy_engines = overlap.transport == TRANSPORT_COPY_ENGINES;
    if (has_copy_engines && api->options.sms == 0)
        api->options.sms = SMS_BESIDE_COPY_ENGINES;
    const size_t chunks = has_copy_engines ? chunks_of_shards(reduction, &whole) : 0;
    if (chunks > 0) {
        run_shards(&overlap, reduction, whole, chunks);
    } else {
        reduction->chunking = choose_chunks(&overlap, reduction, &whole);
        run_chunks(&overlap, reduction);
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
    reduction.widest = overlap_check_shards(&reduction.check, gemm, columns);
    if (reduction.check.status == SHUNT_OK)
        check_buffers(&reduction, partials, columns[api.rank]);
    return reduction.check.status == SHUNT_OK ? run(&reduction)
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
    if (reduction.check.status == SHUNT_OK) {
        reduction.widest = gemm->n;
        check_buffers(&reduction, partials, gemm->n);
    }
    return reduction.check.status == SHUNT_OK ? run(&reduction)
                                              : stream_call_close(&api, reduction.check.status);
}
