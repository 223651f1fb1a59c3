/* Derived datatypes of each constructor, and those that are staged because they leave a GPU. */
#include "api.h"
#include "pmpi/steering.h"
#include "trial.h"

#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

enum { WORDS = 1024, ORIGIN = 256, END = -1000 };

/* With HEAP, some rank's buffer has a layout, which the switch does not take. */
static void expect_gather(const char *reason)
{
    if (!*reason)
        EXPECT_GATHERED();
    else if (nccl_is_forced())
        EXPECT_ROUTE("nccl", HEAP);
    else
        EXPECT(took_route("peer", HEAP) || (!gpu_has_mps() && took_route("peer", HOST_SLOTS)));
}

/*
 * Gathers `count` items of the type from each rank, once as the type of the output and once as the
 * type of the input. `slots` lists the ints of one item in their order, and ends with END.
 */
static void try_layout(MPI_Datatype type, int count, const int slots[], const char *reason)
{
    MPI_Aint lb, extent;
    MPI_Type_commit(&type);
    MPI_Type_get_extent(type, &lb, &extent);
    int item_words = 0, stride = (int)extent / (int)sizeof(int);
    while (slots[item_words] != END)
        item_words++;

    int words = count * item_words, packed[WORDS], spread[WORDS], blank[WORDS];
    memset(blank, 0xff, sizeof blank);
    memcpy(packed, blank, sizeof blank);
    memcpy(spread, blank, sizeof blank);
    for (int i = 0; i < 2 * words; i++)
        packed[i] = spread[ORIGIN + i / item_words * stride + slots[i % item_words]] = i;

    memory_t from = memory_with(packed, sizeof packed), to = memory_with(blank, sizeof blank);
    int *packed_side = (int *)from.bytes, *spread_side = (int *)to.bytes + ORIGIN;
    MPI_Allgatherv(packed_side + (ptrdiff_t)rank * words, words, MPI_INT, spread_side,
                   (int[]){count, count}, (int[]){0, count}, type, comm);
    expect_gather(reason);
    EXPECT_BYTES(to.bytes, spread, sizeof spread);

    copy(from.bytes, blank, sizeof blank);
    MPI_Allgatherv(spread_side + (ptrdiff_t)rank * count * stride, count, type, packed_side,
                   (int[]){words, words}, (int[]){0, words}, MPI_INT, comm);
    expect_gather(reason);
    EXPECT_BYTES(from.bytes, packed, sizeof packed);
    memory_free(from);
    memory_free(to);
    MPI_Type_free(&type);
}

#define SLOTS(...) ((const int[]){__VA_ARGS__, END})

static void plain_layouts(void)
{
    MPI_Datatype type;
    MPI_Type_dup(MPI_INT, &type);
    try_layout(type, 5, SLOTS(0), "");
    MPI_Type_contiguous(3, MPI_INT, &type);
    try_layout(type, 2, SLOTS(0, 1, 2), "");
    MPI_Type_vector(2, 2, 2, MPI_INT, &type);
    try_layout(type, 2, SLOTS(0, 1, 2, 3), "");
    MPI_Type_indexed(3, (int[]){1, 0, 2}, (int[]){4, 0, 5}, MPI_INT, &type);
    try_layout(type, 1, SLOTS(4, 5, 6), "");
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){-8, -4},
                           (MPI_Datatype[]){MPI_INT, MPI_INT}, &type);
    try_layout(type, 3, SLOTS(-2, -1), "");
    MPI_Type_create_resized(MPI_INT, 0, 12, &type);
    try_layout(type, 1, SLOTS(0), "");
    MPI_Type_create_subarray(2, (int[]){3, 2}, (int[]){2, 2}, (int[]){1, 0}, MPI_ORDER_C, MPI_INT,
                             &type);
    try_layout(type, 1, SLOTS(2, 3, 4, 5), "");
}

/* Their size and their extent are those of a plain run. */
static void permuted_layouts(void)
{
    MPI_Datatype type, swapped;
    MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &swapped);
    MPI_Type_contiguous(2, swapped, &type);
    try_layout(type, 2, SLOTS(1, 0, 3, 2), HEAP);
    try_layout(swapped, 1, SLOTS(1, 0), HEAP);
    MPI_Type_create_hvector(3, 1, -4, MPI_INT, &type);
    try_layout(type, 2, SLOTS(0, -1, -2), HEAP);
}

static void strided_layouts(void)
{
    MPI_Datatype type, inner;
    MPI_Type_vector(3, 2, 4, MPI_INT, &type);
    try_layout(type, 3, SLOTS(0, 1, 4, 5, 8, 9), HEAP);
    MPI_Type_create_resized(MPI_INT, 0, 12, &type);
    try_layout(type, 20, SLOTS(0), HEAP);
    MPI_Type_create_hindexed(2, (int[]){2, 1}, (MPI_Aint[]){20, 4}, MPI_INT, &type);
    try_layout(type, 2, SLOTS(5, 6, 1), HEAP);
    MPI_Type_create_hindexed_block(2, 2, (MPI_Aint[]){0, 12}, MPI_INT, &inner);
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_INT, inner},
                           &type);
    try_layout(type, 2, SLOTS(0, 2, 3, 5, 6, 7, 8, 10, 11), HEAP);
    try_layout(inner, 1, SLOTS(0, 1, 3, 4), HEAP);
}

static void array_layouts(void)
{
    const int sizes[] = {3, 5}, subsizes[] = {2, 2}, starts[] = {1, 2}, grid[] = {2, 2};
    const int distributions[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    const int blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 2};
    MPI_Datatype type;
    MPI_Type_create_subarray(2, sizes, subsizes, starts, MPI_ORDER_C, MPI_INT, &type);
    try_layout(type, 2, SLOTS(7, 8, 12, 13), HEAP);
    MPI_Type_create_subarray(2, sizes, subsizes, starts, MPI_ORDER_FORTRAN, MPI_INT, &type);
    try_layout(type, 2, SLOTS(7, 8, 10, 11), HEAP);
    MPI_Type_create_darray(4, 0, 2, sizes, distributions, blocks, grid, MPI_ORDER_C, MPI_INT,
                           &type);
    try_layout(type, 2, SLOTS(0, 1, 4, 5, 6, 9), HEAP);
    MPI_Type_create_darray(4, 1, 2, sizes, distributions, blocks, grid, MPI_ORDER_FORTRAN, MPI_INT,
                           &type);
    try_layout(type, 2, SLOTS(6, 7, 9, 10), HEAP);
#if MPI_VERSION >= 4
    MPI_Type_create_subarray_c(2, (MPI_Count[]){3, 5}, (MPI_Count[]){2, 2}, (MPI_Count[]){1, 2},
                               MPI_ORDER_C, MPI_INT, &type);
    try_layout(type, 2, SLOTS(7, 8, 12, 13), HEAP);
    MPI_Type_contiguous_c(2, MPI_INT, &type);
    try_layout(type, 2, SLOTS(0, 1), "");
#endif
}

/* The ranks gather 0 to 11 as int64, as pairs of them, and as int64 resized to 16 bytes. */
static void equal_signatures(void)
{
    MPI_Datatype pair, wide;
    MPI_Type_contiguous(2, MPI_INT64_T, &pair);
    MPI_Type_create_resized(MPI_INT64_T, 0, 16, &wide);
    MPI_Type_commit(&pair);
    MPI_Type_commit(&wide);
    for (int with_gaps = 0; with_gaps < 2; with_gaps++) {
        bool spread = rank == 2 && with_gaps;
        MPI_Datatype type = spread ? wide : rank == 1 ? pair : MPI_INT64_T;
        int each = rank == 1 ? 2 : 4;
        int64_t mine[4], blank[24], expected[24];
        memset(blank, 0xff, sizeof blank);
        memset(expected, 0xff, sizeof expected);
        for (int i = 0; i < 12; i++)
            expected[spread ? 2 * i : i] = i;
        for (int i = 0; i < 4; i++)
            mine[i] = 4 * rank + i;
        memory_t send = memory_with(mine, sizeof mine), recv = memory_with(blank, sizeof blank);
        MPI_Allgatherv(send.bytes, 4, MPI_INT64_T, recv.bytes, (int[]){each, each, each},
                       (int[]){0, each, 2 * each}, type, comm);
        expect_gather(with_gaps ? HEAP : "");
        EXPECT_BYTES(recv.bytes, expected, sizeof expected);
        memory_free(send);
        memory_free(recv);
    }
    MPI_Type_free(&pair);
    MPI_Type_free(&wide);
}

/* One type names words in static memory, on the device and on the stack. */
static void absolute_addresses(void)
{
    if (strcmp(fallback_route(), "staged") != 0) {
        skip("a CUDA-aware MPI gets this type as it is");
        return;
    }
    static int in_data;
    int on_stack = 3 * rank + 2, gathered[6];
    in_data = 3 * rank;
    memory_t on_device = memory_with(&(int){3 * rank + 1}, sizeof(int));
    const MPI_Aint addresses[] = {(MPI_Aint)&in_data, (MPI_Aint)on_device.bytes,
                                  (MPI_Aint)&on_stack};
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(3, 1, addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Allgatherv(MPI_BOTTOM, 1, type, gathered, (int[]){3, 3}, (int[]){0, 3}, MPI_INT, comm);
    EXPECT_ROUTE("staged", "host buffer");
    EXPECT_BYTES(gathered, ((int[]){0, 1, 2, 3, 4, 5}), sizeof gathered);
    MPI_Type_free(&type);
    memory_free(on_device);
}

/* With a page in every 8 TiB of the address space, so that no span fits in a hole. */
static void absolute_addresses_with_no_hole(void)
{
    if (strcmp(fallback_route(), "staged") != 0) {
        skip("a CUDA-aware MPI gets this type as it is");
        return;
    }
    void *pages[15];
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        pages[i] = mmap((void *)((i + 1) << 43), 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        EXPECT(pages[i] != MAP_FAILED);
    }
    absolute_addresses();
    static int in_data;
    in_data = rank + 1;
    memory_t on_device = memory_with(&(int){rank + 5}, sizeof(int));
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(
        2, 1, (MPI_Aint[]){(MPI_Aint)&in_data, (MPI_Aint)on_device.bytes}, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(MPI_BOTTOM, 1, type, 1, comm);
    EXPECT(in_data == 2);
    EXPECT_BYTES(on_device.bytes, &(int){6}, sizeof(int));
    MPI_Type_free(&type);
    memory_free(on_device);
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        EXPECT(munmap(pages[i], 1) == 0);
}

/* Item i of rank r is 4r + i. Each rank gets two from each, and puts them from item `first` on. */
static void receive_at(int first, bool exchanges, MPI_Datatype spaced)
{
    int sent[4][2] = {{4 * rank}, {4 * rank + 1}, {4 * rank + 2}, {4 * rank + 3}}, items[WORDS][2];
    const int twos[] = {2, 2}, firsts[] = {first, first + 2};
    memset(items, 0xff, sizeof items);
    memory_t from = memory_with(sent, sizeof sent), to = memory_with(items, sizeof items);
    if (exchanges)
        MPI_Alltoallv(from.bytes, twos, (int[]){0, 2}, spaced, to.bytes, twos, firsts, spaced,
                      comm);
    else
        MPI_Allgatherv(from.bytes, 2, spaced, to.bytes, twos, firsts, spaced, comm);
    EXPECT_ROUTE("staged", "routes is mpi");
    for (int i = 0; i < 4; i++)
        items[first + i][0] = i / 2 * 4 + (exchanges ? 2 * rank : 0) + i % 2;
    EXPECT_BYTES(to.bytes, items, sizeof items);
    memory_free(from);
    memory_free(to);
}

/* MPICH refuses a call whose pointers coincide, and those to two mirrors can, at some offset. */
static void mirrors_do_not_seem_aliased(void)
{
    if (strcmp(fallback_route(), "staged") != 0) {
        skip("a CUDA-aware MPI gets the buffers as they are");
        return;
    }
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    EXPECT(API(shunt_comm_set_routes)(comm, "mpi") == SHUNT_OK);
    for (int first = 0; first < 64; first++) {
        receive_at(first, true, spaced);
        receive_at(first, false, spaced);
    }
    MPI_Type_free(&spaced);
}

static void padded_pairs(void)
{
    const operation_t *operation = operation_of(MPI_MINLOC);
    for (int i = 0; i < 2; i++) {
        const type_t *type = type_of(i ? MPI_SHORT_INT : MPI_DOUBLE_INT);
        EXPECT(trial_try((trial_t){ALLGATHERV, type, operation, .count = 9}) == MPI_SUCCESS);
        expect_gather(HEAP);
    }
    trial_run((trial_t){ALLGATHERV, type_of(MPI_DOUBLE_INT), operation, .count = 1}, "");
}

const test_t layout_tests[] = {
    {"plain_layouts", plain_layouts, .ranks = 2},
    {"permuted_layouts", permuted_layouts, .ranks = 2},
    {"strided_layouts", strided_layouts, .ranks = 2},
    {"array_layouts", array_layouts, .ranks = 2},
    {"equal_signatures", equal_signatures, .ranks = 3},
    {"absolute_addresses", absolute_addresses, .ranks = 2},
    {"absolute_addresses_with_no_hole", absolute_addresses_with_no_hole, .ranks = 2},
    {"mirrors_do_not_seem_aliased", mirrors_do_not_seem_aliased, .ranks = 2},
    {"padded_pairs", .run = padded_pairs},
    {0},
};
