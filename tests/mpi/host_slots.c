/* Calls that pass through the host slots, and those that just do not. */
#include "trial.h"

#include <unistd.h>

enum { SLOT_FLOATS = SLOT_BYTES / sizeof(float) };

static void expect_slots(trial_t trial)
{
    const long launches = sim ? sim->launches() : 0;
    EXPECT(trial_try(trial) == MPI_SUCCESS);
    EXPECT_ROUTE("peer", HOST_SLOTS);
    EXPECT(!sim || sim->launches() == launches);
}

/* The last rank has one buffer on the host, and the others have all kinds of device memory. */
static trial_t mixed(trial_t trial, bool host_input)
{
    const kind_t on_device = (kind_t)((rank + trial.seed) % PAGEABLE);
    const kind_t other = rank < ranks - 1 ? on_device : trial.seed % 2 ? PAGEABLE : PINNED;
    trial.input_kind = host_input ? other : on_device;
    trial.output_kind = host_input ? on_device : other;
    return trial;
}

static void one_rank_has_a_host_buffer(void)
{
    for (int round = 0; round < 8 * COLLECTIVES; round++) {
        trial_t trial = {round % COLLECTIVES,
                         type_of(round % 4 ? MPI_UINT8_T : MPI_DOUBLE),
                         .count = 1 + round * round / 8,
                         .uneven = round % 5 > 1,
                         .seed = round,
                         .input_shift = round % 7,
                         .output_shift = rank,
                         .scattered = (rank + round / 2) % 2};
        while (trial.collective == REDUCE && trial_root(trial) != ranks - 1)
            trial.seed++;
        if (trial.collective != BCAST) /* It has only one buffer. */
            expect_slots(mixed(trial, round / COLLECTIVES % 2));
    }
}

static void expect_no_slots(trial_t trial)
{
    EXPECT(trial_try(trial) == MPI_SUCCESS);
    EXPECT_ROUTE(fallback_route(), rank == ranks - 1 ? "host buffer" : OTHER_RANK);
}

static void a_slot_has_a_limit(void)
{
    const collective_t collectives[] = {ALLREDUCE, ALLGATHER, ALLTOALL, REDUCE_SCATTER_BLOCK};
    for (size_t i = 0; i < COUNT_OF(collectives); i++) {
        trial_t trial = {collectives[i], .count = i < 2 ? SLOT_FLOATS : SLOT_FLOATS / ranks};
        trial.input_kind = rank == ranks - 1 ? PAGEABLE : DEVICE;
        expect_slots(trial);
        trial.count++;
        expect_no_slots(trial);
    }
    /* Only the first rank's input is too long, by its gaps, and only the vote can tell. */
    expect_no_slots((trial_t){ALLTOALLV, .count = SLOT_FLOATS / ranks, .scattered = rank == 0,
                              .output_kind = rank == ranks - 1 ? PAGEABLE : DEVICE});
}

static void only_a_single_pair_may_have_padding(void)
{
    trial_t trial = {ALLREDUCE, type_of(MPI_DOUBLE_INT), operation_of(MPI_MAXLOC), .count = 1};
    expect_slots(mixed(trial, true));
    expect_slots(mixed(trial, false));
    trial.input_kind = rank == ranks - 1 ? PAGEABLE : DEVICE;
    trial.count = 2;
    expect_no_slots(trial);
    trial.type = type_of(MPI_SHORT_INT);
    trial.count = 1;
    expect_no_slots(trial);
}

/* Calls follow each other with nothing between, so a fast rank refills its slot at once. */
static void slots_are_reused(void)
{
    enum { CALLS = 500 };
    int inputs[CALLS];
    for (int i = 0; i < CALLS; i++)
        inputs[i] = i + rank;
    memory_t send = memory_with(inputs, sizeof inputs);
    for (int i = 0, sum; i < CALLS; i++) {
        MPI_Allreduce((int *)send.bytes + i, &sum, 1, MPI_INT, MPI_SUM, comm);
        EXPECT_ROUTE("peer", HOST_SLOTS);
        EXPECT(sum == i * ranks + ranks * (ranks - 1) / 2);
    }
    memory_free(send);
}

static void be_slow(void)
{
    usleep(200);
}

static void expect_calls(memory_t buffer, int calls, const char *reason)
{
    for (int call = 0; call < calls; call++) {
        copy(buffer.bytes, &(int){call + rank}, sizeof(int));
        sim->after_launch(be_slow);
        MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 1, MPI_INT, MPI_MAX, comm);
        sim->after_launch(NULL);
        EXPECT_ROUTE("peer", reason);
        EXPECT_BYTES(buffer.bytes, &(int){call + ranks - 1}, sizeof(int));
    }
}

/* On one simulated GPU, with SHUNT_MAPPINGS=keep. Under MPS a slow kernel has another cause. */
static void slow_kernels_give_way(void)
{
    const char *after_slow_kernels = gpu_has_mps() ? "" : HOST_SLOTS;
    memory_t buffer = memory_new(DEVICE, KIB);
    expect_calls(buffer, 3, "");
    expect_calls(buffer, 64, after_slow_kernels);
    expect_calls(buffer, 2, "");
    expect_calls(buffer, 256, after_slow_kernels);
    expect_calls(buffer, 2, "");
    memory_free(buffer);
}

/* On one simulated GPU without MPS, like the next. */
static void a_failed_download_steps_down(void)
{
    const trial_t trial = {ALLREDUCE, .count = 99, .input_kind = POOL};
    expect_slots(trial);
    sim->fail(rank == 1 ? "cuMemcpyAsync" : NULL, 1);
    for (int call = 0; call < 2; call++) {
        EXPECT(trial_try(trial) == MPI_SUCCESS);
        EXPECT_ROUTE("peer", HEAP);
    }
    sim->fail(NULL, 0);
    expect_no_slots(
        (trial_t){ALLREDUCE, .count = 99, .input_kind = rank < ranks - 1 ? POOL : PINNED});
}

static void a_failed_upload_is_an_error_everywhere(void)
{
    const trial_t trial = {ALLREDUCE, .count = 99, .input_kind = POOL};
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    expect_slots(trial);
    sim->fail(rank == 1 ? "cuMemcpy2DAsync" : NULL, 1);
    EXPECT(trial_try(trial) != MPI_SUCCESS);
    sim->fail(NULL, 0);
    EXPECT(trial_try(trial) == MPI_SUCCESS);
    EXPECT_ROUTE("peer", HEAP);
}

/* They need one host, and the peer route. */
const test_t host_slot_tests[] = {
    {"one_rank_has_a_host_buffer", .run = one_rank_has_a_host_buffer},
    {"a_slot_has_a_limit", .run = a_slot_has_a_limit},
    {"only_a_single_pair_may_have_padding", .run = only_a_single_pair_may_have_padding},
    {"slots_are_reused", .run = slots_are_reused},
    {"slow_kernels_give_way", slow_kernels_give_way, .by_name = true},
    {"a_failed_download_steps_down", a_failed_download_steps_down, .by_name = true},
    {"a_failed_upload_is_an_error_everywhere", a_failed_upload_is_an_error_everywhere,
     .by_name = true},
    {0},
};
