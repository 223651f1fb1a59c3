/* Memory that cannot be exported, and memory that differs from rank to rank. */
#include "trial.h"

#include <stdlib.h>

static void private_memory(void)
{
    for (kind_t kind = POOL; kind <= VMM; kind++) {
        kind_t on_rank_1 = rank == 1 ? kind : DEVICE;
        trial_run_all((trial_t){.count = 1001, .input_kind = kind, .output_kind = kind}, HEAP);
        trial_run_all((trial_t){.count = 77, .input_kind = on_rank_1, .output_kind = on_rank_1},
                      HEAP);
        trial_run((trial_t){ALLREDUCE, .count = 77, .input_kind = on_rank_1}, HEAP);
        trial_run((trial_t){ALLGATHERV, .count = 77, .output_kind = on_rank_1}, HEAP);
    }
}

/* On one GPU, the first rank's kernel is the only one that its buffers meet. */
static void private_memory_on_the_first_rank(void)
{
    for (kind_t kind = POOL; kind <= VMM; kind++) {
        kind_t mine = rank == 0 ? kind : DEVICE;
        trial_run_all((trial_t){.count = 77, .input_kind = mine, .output_kind = mine},
                      all_share_a_gpu() ? "" : HEAP);
    }
}

/* Several windows of a 2 MiB heap, which is what the suite's runs set. */
static void larger_than_the_heap(void)
{
    kind_t kind = rank % 3 == 2 ? DEVICE : POOL;
    trial_run_all((trial_t){.count = 1500001 / ranks / 2,
                            .uneven = true,
                            .input_kind = kind,
                            .output_kind = kind,
                            .input_shift = 4 * (size_t)rank,
                            .scattered = rank % 2},
                  HEAP);
}

static void across_a_vmm_seam(void)
{
    size_t shift = VMM_CHUNK - 2000;
    trial_run_all((trial_t){.count = 1500,
                            .input_kind = VMM,
                            .output_kind = VMM,
                            .input_shift = shift,
                            .output_shift = shift},
                  HEAP);
}

static void expect_ten(kind_t input_kind, kind_t output_kind)
{
    enum { COUNT = 65536, BYTES = COUNT * sizeof(double) };
    double *values = allocate(BYTES);
    memory_t send = memory_new(input_kind, BYTES), recv = memory_new(output_kind, BYTES);
    copy(recv.bytes, values, BYTES);
    for (int i = 0; i < COUNT; i++)
        values[i] = rank + 1;
    copy(send.bytes, values, BYTES);
    MPI_Allreduce(send.bytes, recv.bytes, COUNT, MPI_DOUBLE, MPI_SUM, comm);
    for (int i = 0; i < COUNT; i++)
        values[i] = 10;
    EXPECT_BYTES(recv.bytes, values, BYTES);
    memory_free(send);
    memory_free(recv);
    free(values);
}

static void mixed_memory(void)
{
    for (int call = 0; call < 10; call++) {
        expect_ten(DEVICE, DEVICE);
        EXPECT_REDUCED(MPI_DOUBLE, MPI_SUM, "", .input_bytes = 512 * KIB);
    }
    kind_t kind = rank == 2 ? PAGEABLE : DEVICE;
    expect_ten(kind, kind);
    EXPECT_ROUTE(rank == 2 ? "mpi" : fallback_route(), rank == 2 ? "host buffer" : OTHER_RANK);
    expect_ten(DEVICE, PAGEABLE);
    EXPECT_ROUTE(fallback_route(), "host buffer");
    expect_ten(DEVICE, DEVICE);
    EXPECT_REDUCED(MPI_DOUBLE, MPI_SUM, "", .input_bytes = 512 * KIB);
}

static void both_in_one_allocation(void)
{
    const int before[] = {rank, 1, -1, -1}, after[] = {rank, 1, ranks * (ranks - 1) / 2, ranks};
    memory_t buffer = memory_with(before, sizeof before);
    MPI_Allreduce(buffer.bytes, (int *)buffer.bytes + 2, 2, MPI_INT, MPI_SUM, comm);
    EXPECT_OFFLOADED(MPI_INT, MPI_SUM, "");
    EXPECT_BYTES(buffer.bytes, after, sizeof after);
    memory_free(buffer);
}

const test_t memory_tests[] = {
    {"private_memory", .run = private_memory},
    {"private_memory_on_the_first_rank", .run = private_memory_on_the_first_rank},
    {"larger_than_the_heap", .run = larger_than_the_heap},
    {"across_a_vmm_seam", .run = across_a_vmm_seam},

    {"mixed_memory", mixed_memory, .ranks = 4},
    {"both_in_one_allocation", .run = both_in_one_allocation},
    {0},
};
