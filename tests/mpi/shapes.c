/* Counts, displacements, alignment and communicators. */
#include "kernels/batch.h"
#include "trial.h"

#include <stdlib.h>

#include <stdlib.h>

static void sizes(void)
{
    static const int counts[] = {1, 3, 4, 129, 8191};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        trial_run_all((trial_t){.count = counts[i], .seed = i}, "");
    trial_run_all((trial_t){.count = 140001 / ranks}, "");
}

static void uneven_pieces(void)
{
    for (int round = 0; round < 6; round++)
        trial_run_all((trial_t){.type = type_of(round % 2 ? MPI_UINT8_T : MPI_DOUBLE),
                                .count = 1 << 2 * round,
                                .uneven = true,
                                .scattered = (rank + round) % 2,
                                .seed = 100 * (uint64_t)round},
                      "");
}

/* Pointers that are alike, that differ by elements, and that split elements. */
static void any_alignment(void)
{
    const MPI_Datatype handles[] = {MPI_UINT8_T, MPI_SHORT, MPI_FLOAT, MPI_DOUBLE,
                                    MPI_C_DOUBLE_COMPLEX};
    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        for (size_t step = 1; step <= 8; step *= 2) {
            trial_t trial = {.type = type_of(handles[i]), .count = 257, .seed = 10 * step + i};
            for (int variant = 0; variant < 2 * COLLECTIVES; variant++) {
                bool alike = variant % 2;
                trial.collective = variant / 2;
                trial.in_place = scramble(++trial.seed) % 2;
                trial.input_shift = alike ? step : step * rank % 16;
                trial.output_shift = alike ? step : step * (rank + 1) % 16;
                trial_run(trial, "");
            }
        }
    }
}

/* The bytes from which all the warps that the GPU holds have a vector for each thread. */
static size_t bytes_to_fill_the_gpu(void)
{
    int multiprocessors;
    CUDA(cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    return (size_t)multiprocessors * BLOCKS_PER_MULTIPROCESSOR * BLOCK_THREADS * VECTOR_BYTES;
}

/* These go in tiles. A line of the output may start within a pair. */
static void long_and_misaligned(void)
{
    const struct {
        MPI_Datatype type;
        MPI_Op op;
        size_t step;
    } cases[] = {
        {MPI_INT8_T, MPI_MAX, 4}, {MPI_SHORT, MPI_SUM, 4},    {MPI_FLOAT, MPI_SUM, 4},
        {MPI_DOUBLE, MPI_SUM, 8}, {MPI_2INT, MPI_MINLOC, 4},  {MPI_SHORT_INT, MPI_MAXLOC, 4},
        {MPI_LONG, MPI_PROD, 8},  {MPI_2REAL, MPI_MAXLOC, 4},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        bool in_place = i % 2;
        const type_t *type = type_of(cases[i / 2].type);
        size_t step = cases[i / 2].step, pieces = in_place ? 4 : (size_t)ranks;
        size_t count = pieces * (bytes_to_fill_the_gpu() + KIB) / (size_t)type->extent + 3;
        trial_run((trial_t){ALLREDUCE, type, operation_of(cases[i / 2].op), (int)count,
                            .in_place = in_place, .seed = i, .input_shift = step * rank % 16,
                            .output_shift = step * (rank + 1) % 16},
                  "");
    }
}

static void misaligned_floats(void)
{
    enum { COUNT = 1001, WORDS = COUNT + 8 };
    float input[WORDS], guards[WORDS], expected[WORDS];
    int first = 4 + rank % 4;
    for (int i = 0; i < WORDS; i++) {
        input[i] = (float)(rank + 1);
        guards[i] = -1;
        expected[i] = i >= first && i < first + COUNT ? 36 : -1;
    }
    memory_t send = memory_with(input, sizeof input), recv = memory_with(guards, sizeof guards);
    MPI_Allreduce((float *)send.bytes + first, (float *)recv.bytes + first, COUNT, MPI_FLOAT,
                  MPI_SUM, comm);
    EXPECT_OFFLOADED(MPI_FLOAT, MPI_SUM, "");
    EXPECT_BYTES(recv.bytes, expected, sizeof expected);
    memory_free(send);
    memory_free(recv);
}

/* Element i is 10r + i, so its sum over four ranks is 60 + 4i. */
static void scatter_in_place_by(int scale)
{
    const int counts[] = {3 * scale, scale, 0, 4 * scale}, firsts[] = {0, 3, 4, 4};
    int *values = allocate(sizeof(int) * 8 * scale);
    for (int i = 0; i < 8 * scale; i++)
        values[i] = 10 * rank + i;
    memory_t buffer = memory_with(values, sizeof(int) * 8 * scale);
    MPI_Reduce_scatter(MPI_IN_PLACE, buffer.bytes, counts, MPI_INT, MPI_SUM, comm);
    if (nccl_is_forced())
        EXPECT_ROUTE("nccl", HEAP);
    else
        EXPECT_REDUCED(MPI_INT, MPI_SUM, HEAP, .input_bytes = sizeof(int) * 8 * scale);
    for (int i = 0; i < counts[rank]; i++)
        values[i] = 60 + 4 * (firsts[rank] * scale + i);
    EXPECT_BYTES(buffer.bytes, values, sizeof(int) * counts[rank]);
    memory_free(buffer);
    free(values);
}

static void scatter_in_place(void)
{
    scatter_in_place_by(1);
    scatter_in_place_by(1 << 20);
}

static void gather_with_gaps(void)
{
    const int counts[] = {2, 0, 3}, displacements[] = {4, 0, 0};
    const int inputs[][3] = {{1, 2}, {0}, {7, 8, 9}};
    const int before[] = {-1, -1, -1, -1, -1, -1, -1}, after[] = {7, 8, 9, -1, 1, 2, -1};
    memory_t send = memory_with(inputs[rank], sizeof *inputs);
    memory_t recv = memory_with(before, sizeof before);
    MPI_Allgatherv(counts[rank] ? send.bytes : NULL, counts[rank], MPI_INT, recv.bytes, counts,
                   displacements, MPI_INT, comm);
    EXPECT_GATHERED();
    EXPECT_BYTES(recv.bytes, after, sizeof after);
    memory_free(send);
    memory_free(recv);
}

/* One piece lies before the pointer that is passed, and one more than 2 GiB after it. */
static void far_displacements(void)
{
    const int counts[] = {2, 2}, displacements[] = {-2, (1 << 28) + 1};
    const double inputs[][2] = {{1, 2}, {3, 4}};
    memory_t send = memory_with(inputs[rank], sizeof *inputs);
    memory_t recv = memory_new(DEVICE, (2 + (size_t)displacements[1] + 2) * sizeof(double));
    double *origin = (double *)recv.bytes + 2;
    MPI_Allgatherv(send.bytes, 2, MPI_DOUBLE, origin, counts, displacements, MPI_DOUBLE, comm);
    EXPECT_OFFLOADED(MPI_BYTE, MPI_OP_NULL,
                     getenv("SHUNT_MAPPINGS") ? "" : HEAP); /* Over the budget. */
    for (int r = 0; r < 2; r++)
        EXPECT_BYTES(origin + displacements[r], inputs[r], sizeof *inputs);
    memory_free(send);
    memory_free(recv);
}

static void no_data(void)
{
    for (collective_t collective = 0; collective < COLLECTIVES; collective++) {
        EXPECT(trial_try((trial_t){collective, .count = 0}) == MPI_SUCCESS);
        EXPECT_ROUTE("mpi", "no data");
    }
}

static void other_communicators(void)
{
    MPI_Comm self = MPI_COMM_SELF, world = MPI_COMM_WORLD, halves;
    MPI_Comm_split(comm, rank % 2, -rank, &halves);
    for (int round = 0; round < 2; round++) {
        trial_run_all((trial_t){.count = 300, .comm = &halves}, "");
        trial_run_all((trial_t){.count = 300, .comm = &self}, "");
        trial_run_all((trial_t){.count = 300, .comm = &world}, "");
    }
    MPI_Comm_free(&halves);
}

static int call_while_freeing(MPI_Comm team, int key, void *value, void *unused)
{
    (void)key, (void)value, (void)unused;
    trial_run((trial_t){ALLREDUCE, .count = 3, .comm = &team}, "");
    return MPI_SUCCESS;
}

/* As libraries do that clean up from an attribute, which may be the communicator's first use. */
static void during_comm_free(void)
{
    int key;
    long registrations = sim ? sim->live(SIM_REGISTRATIONS) : 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, call_while_freeing, &key, NULL);
    for (int round = 0; round < 60; round++) {
        MPI_Comm team;
        MPI_Comm_dup(comm, &team);
        MPI_Comm_set_attr(team, key, NULL);
        if (round % 2)
            call_while_freeing(team, key, NULL, NULL);
        MPI_Comm_free(&team);
    }
    MPI_Comm_free_keyval(&key);
    EXPECT(!sim || sim->live(SIM_REGISTRATIONS) == registrations);
}

/* The handle comes back for a communicator of other ranks. */
static void freed_unseen(void)
{
    for (int round = 0; round < 6; round++) {
        MPI_Comm team;
        MPI_Comm_split(comm, round % 2 * (rank % 2), -rank, &team);
        trial_run((trial_t){ALLREDUCE, .count = 3, .comm = &team}, "");
        PMPI_Comm_free(&team);
    }
}

/* Ranks may mix the two forms. */
static void large_count_forms(void)
{
    if (MPI_VERSION < 4) {
        skip("needs MPI-4");
        return;
    }
    trial_t trial = {.count = 33, .uneven = true, .scattered = true, .large_form = rank != 1};
    trial_run_all(trial, "");
    trial.input_kind = trial.output_kind = rank == 0 ? PAGEABLE : DEVICE;
    trial_run_all(trial, rank == 0 ? "host buffer" : OTHER_RANK);
}

const test_t shape_tests[] = {
    {"sizes", .run = sizes},
    {"uneven_pieces", .run = uneven_pieces},
    {"any_alignment", .run = any_alignment},
    {"long_and_misaligned", long_and_misaligned, .ranks = 2},
    {"misaligned_floats", misaligned_floats, .ranks = 8},
    {"scatter_in_place", scatter_in_place, .ranks = 4},
    {"gather_with_gaps", gather_with_gaps, .ranks = 3},
    {"far_displacements", far_displacements, .ranks = 2},
    {"no_data", .run = no_data},
    {"other_communicators", .run = other_communicators},
    {"during_comm_free", .run = during_comm_free},
    {"freed_unseen", .run = freed_unseen},
    {"large_count_forms", large_count_forms, .ranks = 3},
    {0},
};
