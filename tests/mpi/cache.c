/* The mapping cache: never stale, and bounded. */
#include "trial.h"

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* While it is set, a buffer may be mapped or not. */
static bool may_exceed_limits;

/* Gathers a word that names the round from each rank, at the start of `recv`. */
static void gather_round(memory_t send, memory_t recv, int round)
{
    int counts[MAX_TEST_RANKS], displacements[MAX_TEST_RANKS], expected[MAX_TEST_RANKS];
    for (int r = 0; r < ranks; r++) {
        counts[r] = 1;
        displacements[r] = r;
        expected[r] = round * MAX_TEST_RANKS + r;
    }
    copy(send.bytes, &expected[rank], sizeof(int));
    MPI_Allgatherv(send.bytes, 1, MPI_INT, recv.bytes, counts, displacements, MPI_INT, comm);
    if (may_exceed_limits)
        EXPECT(is_offloaded(last_route()));
    else
        EXPECT_GATHERED();
    EXPECT_BYTES(recv.bytes, expected, ranks * sizeof(int));
}

static void gather_in_fresh_memory(size_t size, int round)
{
    memory_t send = memory_new(DEVICE, size), recv = memory_new(DEVICE, size);
    gather_round(send, recv, round);
    memory_free(send);
    memory_free(recv);
}

static void freed_and_reallocated(void)
{
    for (int round = 0; round < 200; round++)
        gather_in_fresh_memory(round % 2 ? 4 * MIB : 64 * KIB, round);
}

/* While no rank allocates or frees. */
static int64_t free_memory(void)
{
    size_t free_bytes, total;
    MPI_Barrier(comm);
    CUDA(cuMemGetInfo(&free_bytes, &total));
    MPI_Barrier(comm);
    return (int64_t)free_bytes;
}

/* The call is too large for the host slots. */
static void open_heap(MPI_Comm team)
{
    trial_run((trial_t){ALLREDUCE, .count = 20000, .comm = &team, .input_kind = POOL}, HEAP);
}

/* Only the latest round's allocations may still be held after they are freed. */
static void freed_memory_comes_back(void)
{
    open_heap(comm);
    int64_t before = free_memory();
    may_exceed_limits = true;
    for (int round = 0; round < 500; round++) {
        gather_in_fresh_memory(64 * MIB + 4 * KIB * round, round);
        if (round % 50 == 49)
            EXPECT(before - free_memory() <= (int64_t)(68 * MIB * 2 * ranks));
    }
    usleep(20000);
    gather_in_fresh_memory(KIB, 0); /* The budget comes back. */
    may_exceed_limits = false;
    MPI_Barrier(comm);
    usleep(20000);
}

/* No new allocation makes the owner look: it notices the free by itself. */
static void dead_buffers_are_withdrawn(void)
{
    memory_t small = memory_new(DEVICE, KIB), result = memory_new(DEVICE, KIB);
    gather_round(small, result, 0);
    int64_t before = free_memory();
    memory_t large = memory_new(DEVICE, 64 * MIB);
    gather_round(small, large, 1);
    memory_free(large);
    usleep(20000);
    gather_round(small, result, 2);
    EXPECT(before - free_memory() < (int64_t)(32 * MIB));
    memory_free(small);
    memory_free(result);
}

/* More live buffers than an owner keeps track of, freed in bursts too long for it to list. */
static void many_buffers(void)
{
    memory_t send = memory_new(DEVICE, KIB), buffers[300];
    may_exceed_limits = !getenv("SHUNT_MAPPINGS");
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < COUNT_OF(buffers); i++) {
            buffers[i] = pass ? buffers[i] : memory_new(DEVICE, KIB);
            gather_round(send, buffers[i], (int)i + pass);
        }
    }
    EXPECT(!sim || sim->live(SIM_IPC_MAPPINGS) <= 256L * (ranks - 1));
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        memory_free(buffers[i]);
    memory_free(send);
    gather_in_fresh_memory(KIB, 0);
    may_exceed_limits = false;
    EXPECT(!sim || sim->live(SIM_IPC_MAPPINGS) <= 2L * (ranks - 1));
    MPI_Barrier(comm);
    usleep(20000);
}

static size_t total_memory(void)
{
    size_t bytes;
    CUDA(cuDeviceTotalMem(&bytes, device));
    return bytes;
}

static void reduce_some(memory_t buffer, size_t bytes, MPI_Comm team)
{
    const int count = (int)(bytes / sizeof(int));
    CUDA(cuMemsetD32((CUdeviceptr)buffer.bytes, 1, count));
    MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, count, MPI_INT, MPI_MAX, team);
    EXPECT(is_offloaded(last_route()));
    EXPECT_BYTES(buffer.bytes, &(int){1}, sizeof(int));
}

/* No call follows the free, so no rank can hear of it. */
static void large_arrays_are_not_held(void)
{
    open_heap(comm);
    int64_t before = free_memory();
    memory_t array = memory_new(DEVICE, total_memory() / 10);
    reduce_some(array, WORTH_MAPPING, comm);
    EXPECT(strcmp(last_reason(), HEAP) == 0);
    memory_free(array);
    EXPECT(before - free_memory() <= (int64_t)(16 * MIB));

    size_t sharers = all_share_a_gpu() ? (size_t)ranks : 1;
    memory_free(memory_new(DEVICE, (size_t)before / 10 * 9 / sharers));
}

/* Each pair of ranks has a team, so three ranks have mappings, and of several owners. */
static void all_mappings_share_one_budget(void)
{
    enum { BUFFERS = 6 };
    const size_t budget = total_memory() / 64;
    MPI_Comm teams[3];
    for (int i = 0; i < 3; i++) {
        MPI_Comm_split(comm, rank < (rank ^ (i + 1)) ? rank : rank ^ (i + 1), rank, &teams[i]);
        open_heap(teams[i]);
    }
    int64_t before = free_memory(), most_held = 0;
    for (int i = 0; i < 3; i++) {
        memory_t buffers[BUFFERS];
        for (int b = 0; b < BUFFERS; b++)
            reduce_some(buffers[b] = memory_new(DEVICE, budget / 8), WORTH_MAPPING, teams[i]);
        for (int b = 0; b < BUFFERS; b++)
            memory_free(buffers[b]);
        int64_t held = before - free_memory();
        most_held = held > most_held ? held : most_held;
    }
    EXPECT(most_held <= (int64_t)(budget + 16 * MIB) && most_held > (int64_t)budget / 2);

    /* Once every team has heard of the frees, the whole budget is there again. */
    usleep(20000);
    for (int i = 0; i < 3; i++) {
        trial_run((trial_t){ALLREDUCE, .count = 1, .comm = &teams[i], .input_kind = POOL}, HEAP);
        MPI_Comm_free(&teams[i]);
    }
    MPI_Barrier(comm);
    memory_t buffer = memory_new(DEVICE, budget / 4);
    reduce_some(buffer, WORTH_MAPPING, comm);
    EXPECT_ROUTE("peer", "");
    memory_free(buffer);
}

/* From here to the next setting, the tests need two ranks on one simulated GPU, and the defaults.
 */
static void expect_mappings(long count)
{
    EXPECT(sim->live(SIM_IPC_MAPPINGS) == (rank == 0 ? count : 0));
}

static void forget_freed_buffers(void)
{
    usleep(20000);
    trial_run((trial_t){ALLREDUCE, .count = 1, .input_kind = POOL}, HEAP);
    expect_mappings(0);
    MPI_Barrier(comm);
}

static void mapped_when_offered_enough(void)
{
    const size_t sizes[] = {sizeof(int), 64 * KIB, 512 * KIB, 2 * MIB};
    const int calls[] = {32, 32, 4, 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        memory_t buffer = memory_new(DEVICE, 2 * MIB);
        for (int call = 1; call <= calls[i]; call++) {
            reduce_some(buffer, sizes[i], comm);
            expect_mappings(call == calls[i]);
        }
        memory_free(buffer);
        forget_freed_buffers();
    }
}

enum { LIVE_EXPORTS = 40 };

/*
 * Makes small calls on so many buffers in turn, or with none on a fresh one each. Only `mappings`
 * may be opened. A sweep asks the driver about every export, and is due only every 10 ms and in an
 * export.
 */
static void use_in_turn(int count, size_t size, int calls, long mappings)
{
    enum { QUERIES_PER_CALL = 8 };
    memory_t buffers[260];
    for (int i = 0; i < count; i++)
        buffers[i] = memory_new(DEVICE, size);
    sim->fail(rank == 0 ? "cuIpcOpenMemHandle" : "cuPointerGetAttributes", INT_MAX);
    const double start = MPI_Wtime();
    for (int call = 0; call < calls; call++) {
        memory_t buffer = count ? buffers[call % count] : memory_new(DEVICE, size);
        reduce_some(buffer, sizeof(int), comm);
        if (!count)
            memory_free(buffer);
    }
    const long sweeps = (long)((MPI_Wtime() - start) * 100) + 2 + mappings;
    const long most_queries = (long)QUERIES_PER_CALL * calls + sweeps * (LIVE_EXPORTS + mappings);
    EXPECT(rank == 0 ? sim->calls() == mappings
                     : sim->calls() >= calls && sim->calls() <= most_queries);
    sim->fail(NULL, 0);
    expect_mappings(LIVE_EXPORTS + mappings);
    for (int i = 0; i < count; i++)
        memory_free(buffers[i]);
}

static void one_buffer_too_many(void)
{
    memory_t mapped[LIVE_EXPORTS];
    for (int i = 0; i < LIVE_EXPORTS; i++)
        reduce_some(mapped[i] = memory_new(DEVICE, 2 * MIB), WORTH_MAPPING, comm);
    use_in_turn(0, 2 * MIB, 200, 0);
    use_in_turn(260, 2 * MIB, 260 * 3, 0);
    use_in_turn(9, (total_memory() / 64 - 2 * MIB * LIVE_EXPORTS) / 4 * 3, 9 * 70,
                1); /* The budget has room for one. */
    for (int i = 0; i < LIVE_EXPORTS; i++)
        memory_free(mapped[i]);
    forget_freed_buffers();
}

/* With SHUNT_CACHE_SIZE=8G. */
static void more_is_mapped_on_request(void)
{
    memory_t array = memory_new(DEVICE, total_memory() / 32);
    reduce_some(array, WORTH_MAPPING, comm);
    EXPECT_ROUTE("peer", "");
    memory_free(array);
}

/* With SHUNT_CACHE_SIZE=64M. */
static void cache_has_a_limit(void)
{
    memory_t send = memory_new(DEVICE, KIB), buffers[12];
    gather_round(send, buffers[0] = memory_new(DEVICE, 30 * MIB), 0);
    int64_t before = free_memory();
    for (size_t i = 1; i < COUNT_OF(buffers); i++)
        gather_round(send, buffers[i] = memory_new(DEVICE, 30 * MIB), (int)i);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        memory_free(buffers[i]);
    memory_free(send);
    EXPECT(before - free_memory() <= (int64_t)((64 - 30) * MIB * ranks));
    trial_run((trial_t){ALLREDUCE, .count = 10, .output_shift = 64 * MIB}, HEAP);
}

/* With SHUNT_MAPPINGS=close. */
static void mappings_are_closed(void)
{
    gather_in_fresh_memory(KIB, 0);
    int64_t before = free_memory();
    gather_in_fresh_memory(128 * MIB, 1);
    EXPECT(before - free_memory() < (int64_t)(64 * MIB));
    trial_run_all((trial_t){.count = 100}, "");
    EXPECT(!sim || sim->live(SIM_IPC_MAPPINGS) == 0);
}

/* Does what a CUDA-aware MPI does to receive rank 1's buffer on rank 0. */
static void map_as_the_mpi_would(CUdeviceptr buffer)
{
    CUipcMemHandle handle;
    CUdeviceptr mapped;
    CUDA(cuIpcGetMemHandle(&handle, buffer));
    MPI_Bcast(&handle, sizeof handle, MPI_BYTE, 1, comm);
    if (rank == 0) {
        CUDA(cuIpcOpenMemHandle(&mapped, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
        CUDA(cuIpcCloseMemHandle(mapped));
    }
    MPI_Barrier(comm);
}

static void sum_ones(void *buffer, MPI_Comm team, const char *reason)
{
    copy(buffer, &(int){1}, sizeof(int));
    MPI_Allreduce(MPI_IN_PLACE, buffer, 1, MPI_INT, MPI_SUM, team);
    EXPECT_ROUTE("peer", reason);
    EXPECT_BYTES(buffer, &ranks, sizeof ranks);
}

static CUdeviceptr reduce_in_small_allocation(const char *reason)
{
    CUdeviceptr buffer;
    CUDA(cuMemAlloc(&buffer, 64 * KIB));
    sum_ones((void *)buffer, comm, reason);
    return buffer;
}

/* With a CUDA-aware MPI. The neighbour keeps the block alive while its other tenant changes. */
static void mpi_can_map_a_successor(void)
{
    CUdeviceptr neighbour, successor;
    CUDA(cuMemAlloc(&neighbour, KIB));
    CUDA(cuMemFree(reduce_in_small_allocation(HEAP)));
    CUDA(cuMemAlloc(&successor, 4 * KIB));
    map_as_the_mpi_would(successor);
    CUDA(cuMemFree(successor));
    CUDA(cuMemFree(neighbour));
}

/* With a CUDA-aware MPI and SHUNT_MAPPINGS=all. */
static void small_allocations_are_mapped(void)
{
    CUDA(cuMemFree(reduce_in_small_allocation("")));
}

/* Rank 0's thread that lags between its kernel's launch and the end of its call. */
static struct {
    pthread_t thread;
    MPI_Comm team;
    memory_t buffer;
    sem_t has_launched, may_go_on;
    unsigned lag_us; /* After it may go on. */
} laggard;

static void lag(void)
{
    EXPECT(sem_post(&laggard.has_launched) == 0 && sem_wait(&laggard.may_go_on) == 0);
    usleep(laggard.lag_us);
}

static void *sum_and_lag(void *unused)
{
    CUDA(cuCtxSetCurrent(context));
    sim->after_launch(lag);
    sum_ones(laggard.buffer.bytes, laggard.team, "");
    return unused;
}

/* The kernel tells the owner that the call is over, so its free can overtake the launcher. */
static void begin_to_lag(void)
{
    EXPECT(sem_init(&laggard.has_launched, 0, 0) == 0 && sem_init(&laggard.may_go_on, 0, 0) == 0);
    MPI_Comm_dup(comm, &laggard.team);
    laggard.buffer = memory_new(DEVICE, KIB);
    sum_ones(laggard.buffer.bytes, comm, ""); /* A team's set-up may have launches of its own. */
    sum_ones(laggard.buffer.bytes, laggard.team, "");
    if (rank == 0) {
        EXPECT(pthread_create(&laggard.thread, NULL, sum_and_lag, NULL) == 0);
        EXPECT(sem_wait(&laggard.has_launched) == 0);
    } else {
        sum_ones(laggard.buffer.bytes, laggard.team, "");
        memory_free(laggard.buffer);
    }
}

static void finish_lagging(void)
{
    EXPECT(pthread_join(laggard.thread, NULL) == 0);
    memory_free(laggard.buffer);
}

static void successor_of_a_held_mapping(void)
{
    begin_to_lag();
    memory_t successor = memory_new(DEVICE, KIB);
    EXPECT(rank == 0 || successor.bytes == laggard.buffer.bytes);
    MPI_Barrier(comm);
    laggard.lag_us = 300000;
    EXPECT(sem_post(&laggard.may_go_on) == 0);
    sum_ones(successor.bytes, comm, "");
    if (rank == 0)
        finish_lagging();
    memory_free(successor);
    MPI_Comm_free(&laggard.team);
}

static void successor_of_a_mapping_held_for_good(void)
{
    begin_to_lag();
    memory_t successor = memory_new(DEVICE, KIB);
    sum_ones(successor.bytes, comm, HEAP);
    EXPECT(sem_post(&laggard.may_go_on) == 0);
    if (rank == 0)
        finish_lagging();
    memory_free(successor);
    MPI_Comm_free(&laggard.team);
}

static void use_duplicate(MPI_Comm *duplicate, int round)
{
    kind_t kind = round % 10 ? DEVICE : POOL;
    MPI_Comm_dup(comm, duplicate);
    trial_run(
        (trial_t){ALLREDUCE, .count = 9, .seed = round, .comm = duplicate, .output_kind = kind},
        kind == POOL ? HEAP : "");
}

static void many_communicators(void)
{
    MPI_Comm duplicates[200];
    for (size_t i = 0; i < COUNT_OF(duplicates); i++)
        use_duplicate(&duplicates[i], (int)i);
    for (size_t i = 0; i < COUNT_OF(duplicates); i++)
        MPI_Comm_free(&duplicates[i]);
    long mappings = sim ? sim->live(SIM_VMM_MAPPINGS) : 0,
         bindings = sim ? sim->live(SIM_BINDINGS) : 0;
    int descriptors = open_descriptors();
    int64_t memory = free_memory();
    for (int round = 0; round < 2000; round++) {
        use_duplicate(duplicates, round);
        MPI_Comm_free(duplicates);
    }
    EXPECT(open_descriptors() <= descriptors);
    EXPECT(memory - free_memory() <= (int64_t)(32 * MIB * ranks));
    EXPECT(!sim || sim->live(SIM_REGISTRATIONS) == 1);
    EXPECT(!sim ||
           (sim->live(SIM_VMM_MAPPINGS) <= mappings && sim->live(SIM_BINDINGS) <= bindings));
}

const test_t cache_tests[] = {
    {"freed_and_reallocated", .run = freed_and_reallocated},
    {"freed_memory_comes_back", .run = freed_memory_comes_back},
    {"dead_buffers_are_withdrawn", .run = dead_buffers_are_withdrawn},
    {"many_buffers", .run = many_buffers},
    {"many_communicators", .run = many_communicators},
    {"large_arrays_are_not_held", large_arrays_are_not_held, .by_name = true},
    {"all_mappings_share_one_budget", all_mappings_share_one_budget, 4, .by_name = true},
    {"mapped_when_offered_enough", mapped_when_offered_enough, 2, .by_name = true},
    {"one_buffer_too_many", one_buffer_too_many, 2, .by_name = true},
    {"more_is_mapped_on_request", more_is_mapped_on_request, .by_name = true},
    {"cache_has_a_limit", cache_has_a_limit, .by_name = true},
    {"mappings_are_closed", mappings_are_closed, .by_name = true},
    {"mpi_can_map_a_successor", mpi_can_map_a_successor, .by_name = true},
    {"small_allocations_are_mapped", small_allocations_are_mapped, .by_name = true},
    {"successor_of_a_held_mapping", successor_of_a_held_mapping, .by_name = true},
    {"successor_of_a_mapping_held_for_good", successor_of_a_mapping_held_for_good, .by_name = true},
    {0},
};
