#include "layer.h"

#include "base/util.h"
#include "emulation.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/*
 * Results have deviation 1 and stay below 8, where BF16 numbers are 1/32 apart. A chunk's GEMM may
 * round the other way than the whole one, and so may the sum over ranks.
 */
#define TOLERANCE (tensor_type == SHUNT_BF16 ? 2.0F / 32 : 1e-10F)

enum { ALIGNED_ELEMENTS = 128 }; /* cuBLASLt's heuristic assumes 256 bytes. */

static bool gathers(const layer_t *layer)
{
    return layer->kind->collective == ALLGATHER;
}

static bool multiplies_gathered(const layer_t *layer)
{
    return gathers(layer) && !layer->kind->is_bulk;
}

static tensor_t own_shard(const layer_t *layer)
{
    return tensor_slice(layer->exchanged, rank * layer->counts[0], layer->counts[0]);
}

/* ---- Set-up ---- */

/* Weights lie as in a framework's linear layer, with each output's k inputs together. */
static shunt_gemm_t shape_of(const layer_t *layer, size_t tokens, size_t hidden)
{
    size_t share = layer->kind->width * hidden / ranks;
    size_t m = multiplies_gathered(layer) ? share : hidden;
    size_t k = multiplies_gathered(layer) ? hidden : share;
    return (shunt_gemm_t){.type = tensor_type,
                          .transpose_a = 1,
                          .alpha = 1,
                          .m = m,
                          .n = tokens,
                          .k = k,
                          .lda = k,
                          .ldb = k,
                          .ldc = m};
}

static void share_tokens(layer_t *layer, size_t tokens, size_t hidden)
{
    layer->columns = allocate(ranks * sizeof *layer->columns);
    layer->counts = allocate(ranks * sizeof *layer->counts);
    for (int r = 0; r < ranks; r++) {
        layer->columns[r] = tokens / ranks;
        layer->counts[r] = tokens / ranks * hidden;
    }
}

/* The output is symmetric too, as an allreduce needs it to be. */
static void allocate_tensors(layer_t *layer, size_t exchanged)
{
    const shunt_gemm_t *gemm = &layer->gemm;
    size_t output =
        layer->kind->collective == REDUCE_SCATTER ? layer->counts[0] : gemm->m * gemm->n;
    size_t offset = round_up(exchanged, ALIGNED_ELEMENTS);
    SHUNT(
        shunt_malloc(team, tensor_bytes((tensor_t){.count = offset + output}), &layer->symmetric));
    layer->exchanged = (tensor_t){layer->symmetric, exchanged};
    layer->output = tensor_slice(layer->exchanged, offset, output);
    layer->weights = tensor_allocate(gemm->m * gemm->k);
    layer->input =
        multiplies_gathered(layer) ? layer->exchanged : tensor_allocate(gemm->k * gemm->n);
    layer->saved_exchanged = tensor_allocate(exchanged);
    layer->saved_output = tensor_allocate(output);
}

/* Fills the outputs with NaN, and the inputs with numbers that depend only on the seed. */
static void reset(const layer_t *layer, unsigned seed)
{
    unsigned own_seed = 3 * (seed * ranks + rank);
    size_t terms = gathers(layer) ? layer->gemm.k : layer->gemm.k * ranks;
    tensor_poison(layer->exchanged);
    tensor_poison(layer->output);
    tensor_randomize(layer->weights, own_seed, 1 / sqrt((double)terms));
    if (gathers(layer))
        tensor_randomize(own_shard(layer), own_seed + 1, 1);
    if (!multiplies_gathered(layer))
        tensor_randomize(layer->input, own_seed + 2, 1);
    harness_drain();
}

layer_t *layer_create(const layer_case_t *kind, size_t tokens, size_t hidden)
{
    layer_t *layer = allocate(sizeof *layer);
    layer->kind = kind;
    layer->gemm = shape_of(layer, tokens, hidden);
    share_tokens(layer, tokens, hidden);
    allocate_tensors(layer, hidden * tokens);
    layer->gemm.a = layer->weights.data;
    layer->gemm.b = layer->input.data;
    layer->gemm.c = gathers(layer) ? layer->output.data : layer->exchanged.data;
    layer->whole = whole_gemm_create(&layer->gemm);
    layer->alone.flags = layer->overlapped.flags = SHUNT_SYMMETRIC;
    reset(layer, 0);
    work_enqueue(layer_serial(layer), 1); /* Replaces the NaNs, which draw less power. */
    harness_drain();
    return layer;
}

void layer_destroy(layer_t *layer)
{
    whole_gemm_destroy(layer->whole);
    tensor_free(layer->saved_output);
    tensor_free(layer->saved_exchanged);
    if (!multiplies_gathered(layer))
        tensor_free(layer->input);
    tensor_free(layer->weights);
    SHUNT(shunt_free(team, layer->symmetric));
    free(layer->counts);
    free(layer->columns);
    free(layer);
}

double layer_link_bytes(const layer_t *layer)
{
    int passes = layer->kind->collective == ALLREDUCE ? 2 : 1;
    return (double)tensor_bytes(own_shard(layer)) * (ranks - 1) * passes;
}

/* ---- The ways to run ---- */

static shunt_status_t communicate(void *context, shunt_team_t *on_team,
                                  const shunt_options_t *options, shunt_stream_t on_stream)
{
    const layer_t *layer = context;
    void *exchanged = layer->exchanged.data, *output = layer->output.data;
    switch (layer->kind->collective) {
    case ALLGATHER:
        return shunt_allgatherv(on_team, own_shard(layer).data, exchanged, layer->counts, NULL,
                                tensor_type, options, on_stream);
    case REDUCE_SCATTER:
        return shunt_reduce_scatter(on_team, exchanged, output, layer->counts, tensor_type,
                                    SHUNT_SUM, options, on_stream);
    default:
        return shunt_allreduce(on_team, exchanged, output, layer->exchanged.count, tensor_type,
                               SHUNT_SUM, options, on_stream);
    }
}

static shunt_status_t overlap(layer_t *layer)
{
    shunt_gemm_t gemm = layer->gemm;
    const shunt_options_t *options = &layer->overlapped;
    void *exchanged = layer->exchanged.data;
    gemm.c = layer->output.data;
    if (layer->kind->is_bulk)
        return shunt_gemm_overlap(team, &gemm, communicate, layer, options, stream);
    switch (layer->kind->collective) {
    case ALLGATHER:
        gemm.b = own_shard(layer).data;
        return shunt_allgather_gemm(team, &gemm, layer->columns, exchanged, options, stream);
    case REDUCE_SCATTER:
        return shunt_gemm_reduce_scatter(team, &gemm, layer->columns, exchanged, options, stream);
    default:
        return shunt_gemm_allreduce(team, &gemm, gemm.c, options, stream);
    }
}

static void enqueue_gemm(void *context)
{
    const layer_t *layer = context;
    whole_gemm_enqueue(layer->whole);
}

static void enqueue_communication(void *context)
{
    layer_t *layer = context;
    if (emulation_is_on())
        emulation_transfer(layer_link_bytes(layer));
    else
        SHUNT(communicate(layer, team, &layer->alone, stream));
}

static void enqueue_serial(void *layer)
{
    if (gathers(layer))
        enqueue_communication(layer);
    enqueue_gemm(layer);
    if (!gathers(layer))
        enqueue_communication(layer);
}

static void enqueue_overlapped(void *layer)
{
    emulation_start_traffic(layer_link_bytes(layer));
    SHUNT(overlap(layer));
    emulation_join_traffic();
}

work_t layer_gemm(layer_t *layer)
{
    return (work_t){enqueue_gemm, layer};
}

work_t layer_communication(layer_t *layer)
{
    return (work_t){enqueue_communication, layer};
}

work_t layer_serial(layer_t *layer)
{
    return (work_t){enqueue_serial, layer};
}

work_t layer_overlapped(layer_t *layer)
{
    return (work_t){enqueue_overlapped, layer};
}

/* ---- The check ---- */

static void run_afresh(const layer_t *layer, work_t work, unsigned seed)
{
    harness_drain();
    reset(layer, seed);
    work_enqueue(work, 1);
}

bool layer_check(layer_t *layer, work_t work, const char *name)
{
    /* The inputs are new and the serial work runs last, so no buffer has the answer already. */
    static unsigned seed;
    run_afresh(layer, work, ++seed);
    tensor_copy(layer->saved_output, layer->output);
    tensor_copy(layer->saved_exchanged, layer->exchanged);

    run_afresh(layer, layer_serial(layer), seed);
    size_t wrong = tensor_mismatches(layer->saved_output, layer->output, TOLERANCE);
    if (gathers(layer))
        wrong += tensor_mismatches(layer->saved_exchanged, layer->exchanged, 0);
    if (wrong > 0)
        fprintf(stderr, "rank %d: %s, %s: %zu elements differ from the serial result\n", rank,
                layer->kind->name, name, wrong);
    return on_all_ranks(wrong == 0);
}
