/* The four GEMM calls. */
#include "elements.h"
#include "matrices.h"
#include "pieces.h"
#include "trial.h"

enum { PADDING = 3 };

static bool is_summed(const trial_t *t)
{
    return t->c.call == GEMM_REDUCE_SCATTER || t->c.call == GEMM_ALLREDUCE;
}

static pieces_t shards_of(const trial_t *t)
{
    return pieces_of_shares(&t->c, t->rig->ranks);
}

static size_t m_of(const trial_t *t)
{
    return t->c.m + (t->c.shape == EVEN || is_summed(t) ? 0 : (size_t)t->rig->rank);
}

static size_t k_of(const trial_t *t, int owner)
{
    if (t->c.k > 0)
        return t->c.k - (size_t)owner * t->c.k_step;
    if (t->c.shape == EVEN || t->c.call == ALLGATHER_GEMM)
        return t->c.shape == UNEVEN ? 11 : 16;
    return t->c.shape == MIXED && owner == t->rig->ranks - 1 ? 0 : 9 + (size_t)owner;
}

/* The buffer that lies in the workspace, if the case is in place. */
static bool lies_in_workspace(const trial_t *t, buffer_t buffer)
{
    if (t->c.call == ALLGATHER_GEMM)
        return t->c.in_place && buffer == MATRIX_B && !t->c.transpose_b;
    return t->c.in_place && buffer == MATRIX_C && t->c.call == GEMM_ALLREDUCE;
}

/* Without its memory. */
static matrix_t shape_of(const trial_t *t, buffer_t buffer)
{
    pieces_t shards = shards_of(t);
    int self = t->rig->rank;
    matrix_t matrix = {.type = t->c.type,
                       .rows = buffer == MATRIX_B ? k_of(t, self) : m_of(t),
                       .columns = buffer == MATRIX_A ? k_of(t, self) : shards.extent,
                       .is_transposed = (buffer == MATRIX_A && t->c.transpose_a) ||
                                        (buffer == MATRIX_B && t->c.transpose_b)};
    if ((buffer == MATRIX_B && t->c.call == ALLGATHER_GEMM) ||
        (buffer == MATRIX_C && t->c.call == GEMM_REDUCE_SCATTER)) {
        matrix.columns = shards.counts[self];
        matrix.first_column = shards.displacements[self];
    }
    matrix.leading = matrix.is_transposed ? matrix.columns : matrix.rows;
    if (matrix.leading == 0 || (t->c.has_gaps && !lies_in_workspace(t, buffer)))
        matrix.leading += PADDING;
    return matrix;
}

static matrix_t matrix_in(const trial_t *t, char *image, buffer_t buffer)
{
    matrix_t matrix = shape_of(t, buffer);
    matrix.memory = trial_element(t, image, buffer, 0);
    return matrix;
}

static void place_matrices(trial_t *t)
{
    for (buffer_t buffer = MATRIX_A; buffer <= MATRIX_C; buffer++) {
        matrix_t matrix = shape_of(t, buffer);
        if (lies_in_workspace(t, buffer))
            trial_place_within(t, buffer, matrix_extent(&matrix), WORKSPACE,
                               matrix.first_column * matrix.rows);
        else
            trial_place(t, buffer, matrix_extent(&matrix));
    }
}

/* In a gather all ranks have shards of one B. */
static uint64_t seed_of(const trial_t *t, uint64_t seed, buffer_t buffer, int owner)
{
    bool is_shared = buffer == MATRIX_B && t->c.call == ALLGATHER_GEMM;
    return seed + (uint64_t)buffer * MAX_RANKS + (uint64_t)(is_shared ? 0 : owner);
}

static void write_operands(const trial_t *t, char *image, uint64_t seed)
{
    for (buffer_t buffer = MATRIX_A; buffer <= MATRIX_C; buffer++) {
        matrix_t matrix = matrix_in(t, image, buffer);
        if (buffer == MATRIX_C && t->c.beta == 0)
            write_nans(&matrix);
        else
            write_matrix(&matrix, seed_of(t, seed, buffer, t->rig->rank));
    }
}

static void write_c(const trial_t *t, char *image, uint64_t seed)
{
    int self = t->rig->rank;
    formula_t formula = {.alpha = t->c.alpha,
                         .beta = t->c.beta,
                         .c_seed =
                             seed_of(t, seed, MATRIX_C, t->c.call == GEMM_ALLREDUCE ? 0 : self)};
    for (int r = 0; r < t->rig->ranks; r++) {
        if (r == self || is_summed(t))
            formula.terms[formula.count++] =
                (term_t){seed_of(t, seed, MATRIX_A, r), seed_of(t, seed, MATRIX_B, r), k_of(t, r)};
    }
    matrix_t c = matrix_in(t, image, MATRIX_C);
    write_formula(&c, &formula);
}

static shunt_gemm_t gemm_of(const trial_t *t)
{
    return (shunt_gemm_t){.type = t->c.type,
                          .transpose_a = t->c.transpose_a,
                          .transpose_b = t->c.transpose_b,
                          .m = m_of(t),
                          .n = shards_of(t).extent,
                          .k = k_of(t, t->rig->rank),
                          .alpha = t->c.alpha,
                          .beta = t->c.beta,
                          .a = trial_address(t, MATRIX_A),
                          .lda = shape_of(t, MATRIX_A).leading,
                          .b = trial_address(t, MATRIX_B),
                          .ldb = shape_of(t, MATRIX_B).leading,
                          .c = trial_address(t, MATRIX_C),
                          .ldc = shape_of(t, MATRIX_C).leading};
}

static void gather_lay_out(trial_t *t)
{
    trial_place(t, WORKSPACE, k_of(t, 0) * shards_of(t).extent);
    place_matrices(t);
    if (t->c.transpose_b)
        t->undefined = t->buffers[WORKSPACE];
}

static void gather_outputs(const trial_t *t, char *image, uint64_t seed)
{
    matrix_t gathered = {trial_element(t, image, WORKSPACE, 0), t->c.type, k_of(t, 0),
                         shards_of(t).extent, .leading = k_of(t, 0)};
    write_matrix(&gathered, seed_of(t, seed, MATRIX_B, 0));
    write_c(t, image, seed);
}

static shunt_status_t gather_call(const trial_t *t, CUstream stream)
{
    shunt_gemm_t gemm = gemm_of(t);
    pieces_t shards = shards_of(t);
    return shunt_allgather_gemm(t->rig->team, &gemm, shards.counts, trial_address(t, WORKSPACE),
                                &t->c.options, stream);
}

const form_t allgather_gemm_form = {gather_lay_out, write_operands, gather_outputs, gather_call};

static void sum_lay_out(trial_t *t)
{
    trial_place(t, WORKSPACE, m_of(t) * shards_of(t).extent);
    place_matrices(t);
    if (!lies_in_workspace(t, MATRIX_C))
        t->undefined = t->buffers[WORKSPACE];
}

static shunt_status_t scatter_call(const trial_t *t, CUstream stream)
{
    shunt_gemm_t gemm = gemm_of(t);
    pieces_t shards = shards_of(t);
    return shunt_gemm_reduce_scatter(t->rig->team, &gemm, shards.counts,
                                     trial_address(t, WORKSPACE), &t->c.options, stream);
}

const form_t gemm_reduce_scatter_form = {sum_lay_out, write_operands, write_c, scatter_call};

static shunt_status_t allreduce_call(const trial_t *t, CUstream stream)
{
    shunt_gemm_t gemm = gemm_of(t);
    return shunt_gemm_allreduce(t->rig->team, &gemm, trial_address(t, WORKSPACE), &t->c.options,
                                stream);
}

const form_t gemm_allreduce_form = {sum_lay_out, write_operands, write_c, allreduce_call};

/* The allreduce that runs beside the GEMM, on the same stretch of memory. */
static trial_t companion_of(const trial_t *t)
{
    trial_t companion = *t;
    companion.c.call = ALLREDUCE;
    companion.c.count = t->c.m * t->c.count;
    return companion;
}

static void overlap_lay_out(trial_t *t)
{
    trial_t companion = companion_of(t);
    allreduce_form.lay_out(&companion);
    companion.c = t->c;
    *t = companion;
    place_matrices(t);
}

static void overlap_inputs(const trial_t *t, char *image, uint64_t seed)
{
    trial_t companion = companion_of(t);
    allreduce_form.write_inputs(&companion, image, seed);
    write_operands(t, image, seed);
}

static void overlap_outputs(const trial_t *t, char *image, uint64_t seed)
{
    trial_t companion = companion_of(t);
    allreduce_form.write_outputs(&companion, image, seed);
    write_c(t, image, seed);
}

static shunt_status_t communicate(void *state, shunt_team_t *team, const shunt_options_t *options,
                                  CUstream stream)
{
    trial_t *companion = state;
    EXPECT(team == companion->rig->team && options && options->flags == companion->c.options.flags);
    companion->c.options = *options;
    return trial_call(companion, stream);
}

static shunt_status_t overlap_call(const trial_t *t, CUstream stream)
{
    shunt_gemm_t gemm = gemm_of(t);
    trial_t companion = companion_of(t);
    return shunt_gemm_overlap(t->rig->team, &gemm, communicate, &companion, &t->c.options, stream);
}

const form_t gemm_overlap_form = {overlap_lay_out, overlap_inputs, overlap_outputs, overlap_call};
