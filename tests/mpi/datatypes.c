/* Kernels that pack and unpack, against MPI_Pack and MPI_Unpack on the host. */
#include "expectation.h"
#include "staged.h"
#include "tests/sim/machine.h"

#include <stdlib.h>
#include <string.h>

enum { GUARD = 64, DEEPEST = 32 };

/* Items of a type, for one rank or for each. */
typedef struct {
    MPI_Datatype type;
    int count;
} items_t;

/* A rank's buffer, and an image on the host of what it should hold. */
typedef struct {
    memory_t memory;
    char *image;
    size_t size;
} array_t;

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static size_t span_of(items_t items, int blocks)
{
    MPI_Aint lb, extent, true_extent;
    MPI_Type_get_extent(items.type, &lb, &extent);
    MPI_Type_get_true_extent(items.type, &lb, &true_extent);
    return (size_t)((items.count * blocks - 1) * extent + lb + true_extent);
}

static array_t array_new(items_t items, int blocks, uint64_t seed)
{
    const size_t size = span_of(items, blocks) + 2 * (size_t)GUARD;
    array_t array = {memory_new(DEVICE, size), allocate(size), size};
    fill_randomly(array.image, size, seed);
    copy(array.memory.bytes, array.image, size);
    return array;
}

static void array_check_and_free(array_t array)
{
    EXPECT_BYTES(array.memory.bytes, array.image, array.size);
    memory_free(array.memory);
    free(array.image);
}

/* The host packs, the MPI moves plain bytes, and the host unpacks. */
static void work_out(collective_t collective, const array_t *from, items_t sent, array_t *to,
                     items_t received, int root)
{
    int size, position = 0;
    MPI_Type_size(sent.type, &size);
    const int bytes = size * sent.count, inputs = collective == ALLTOALL ? ranks : 1;
    const int outputs = collective == BCAST ? 1 : ranks;
    char *packed = allocate((size_t)bytes * (size_t)ranks),
         *moved = allocate((size_t)bytes * (size_t)ranks);
    PMPI_Pack(from->image + GUARD, sent.count * inputs, sent.type, packed, bytes * inputs,
              &position, comm);
    if (collective == BCAST)
        PMPI_Bcast(memcpy(moved, packed, (size_t)bytes), bytes, MPI_BYTE, root, comm);
    else
        (collective == ALLTOALL ? PMPI_Alltoall : PMPI_Allgather)(packed, bytes, MPI_BYTE, moved,
                                                                  bytes, MPI_BYTE, comm);
    position = 0;
    if (collective != BCAST || rank != root)
        PMPI_Unpack(moved, bytes * outputs, &position, to->image + GUARD, received.count * outputs,
                    received.type, comm);
    free(packed);
    free(moved);
}

/* Makes an Alltoall, an Allgather or a Bcast, and checks every byte of both buffers. */
static void try_copy(collective_t collective, items_t sent, items_t received, uint64_t seed)
{
    const int root = (int)(seed % (uint64_t)ranks);
    array_t from =
        array_new(sent, collective == ALLTOALL ? ranks : 1, 2 * seed + 1000 * (uint64_t)rank);
    array_t to = array_new(received, collective == BCAST ? 1 : ranks, 2 * seed + 1);
    char *send = from.memory.bytes + GUARD, *recv = to.memory.bytes + GUARD;
    if (collective != BCAST)
        (collective == ALLTOALL ? MPI_Alltoall : MPI_Allgather)(
            send, sent.count, sent.type, recv, received.count, received.type, comm);
    else if (rank == root)
        MPI_Bcast(send, sent.count, sent.type, root, comm);
    else
        MPI_Bcast(recv, received.count, received.type, root, comm);
    work_out(collective, &from, sent, &to, received, root);
    array_check_and_free(from);
    array_check_and_free(to);
}

static const collective_t copies[] = {ALLTOALL, ALLGATHER, BCAST};

/* Each rank has types of its own on each side. TEST_SEED picks them, and TEST_TYPES their number.
 */
static void random_types(void)
{
    const MPI_Datatype elements[] = {MPI_BYTE, MPI_SHORT, MPI_FLOAT, MPI_DOUBLE,
                                     MPI_C_DOUBLE_COMPLEX};
    uint64_t shared = scramble((uint64_t)sim_option("TEST_SEED", 1)),
             own = shared + 100000 * (uint64_t)(rank + 1);
    for (int i = 0; i < sim_option("TEST_TYPES", 24); i++) {
        MPI_Datatype element = elements[roll(&shared, COUNT_OF(elements))];
        const int factors[] = {1 + roll(&shared, 60), 1 + roll(&shared, i % 4 ? 12 : 700)};
        items_t sides[2];
        for (int side = 0; side < 2; side++) {
            const int inner = roll(&own, 2);
            sides[side] = (items_t){random_type(&own, element, factors[inner]), factors[!inner]};
        }
        try_copy(copies[i % COUNT_OF(copies)], sides[0], sides[1], shared);
        EXPECT_COPY_OFFLOADED();
        MPI_Type_free(&sides[0].type);
        MPI_Type_free(&sides[1].type);
    }
}

/* A column of a matrix that has `columns` for each rank. The next item is the next column. */
static items_t columns_of(MPI_Datatype element, int rows, int columns)
{
    int size;
    MPI_Datatype column, resized;
    MPI_Type_size(element, &size);
    MPI_Type_vector(rows, 1, columns * ranks + 1, element, &column);
    MPI_Type_create_resized(column, 0, size, &resized);
    MPI_Type_free(&column);
    return (items_t){committed(resized), columns};
}

/* The sizes are no multiples of a tile's, and the two sides' columns differ in length. */
static void transposes(void)
{
    const MPI_Datatype elements[] = {MPI_DOUBLE, MPI_FLOAT, MPI_C_DOUBLE_COMPLEX, MPI_SHORT};
    const int shapes[][2] = {{141, 71}, {67, 259}, {48, 96}, {199, 170}};
    for (int i = 0; i < 6; i++) {
        MPI_Datatype element = elements[i % 4];
        const int rows = shapes[i % 4][0], columns = shapes[i % 4][1];
        items_t tall = columns_of(element, rows, columns),
                wide = columns_of(element, columns, rows);
        const items_t plain = {element, rows * columns};
        try_copy(i < 4 ? ALLTOALL : copies[i - 3], i == 1 ? plain : tall,
                 i == 2 || (i == 0 && rank == 0) ? plain : wide, (uint64_t)i);
        EXPECT_COPY_OFFLOADED();
        MPI_Type_free(&tall.type);
        MPI_Type_free(&wide.type);
    }
}

/* Three loops are the most that a kernel runs without a walk of the layout, and this has five. */
static void boxes_of_many_dimensions(void)
{
    const int sizes[] = {4, 5, 4, 5, 4, 9}, box[] = {3, 3, 3, 3, 3, 8},
              starts[] = {1, 2, 0, 1, 1, 1};
    for (int first = 0; first < 4; first++) {
        MPI_Datatype type;
        int size;
        MPI_Type_create_subarray(6 - first, sizes + first, box + first, starts + first, MPI_ORDER_C,
                                 MPI_INT, &type);
        MPI_Type_size(type, &size);
        const items_t boxes = {committed(type), first + 1},
                      plain = {MPI_INT, (first + 1) * size / 4};
        try_copy(ALLTOALL, boxes, rank % 2 ? boxes : plain, (uint64_t)first);
        EXPECT_COPY_OFFLOADED();
        MPI_Type_free(&type);
    }
}

/* Ints at irregular distances. */
static MPI_Datatype irregular(int blocks, uint64_t seed)
{
    MPI_Datatype type;
    int *places = allocate((size_t)blocks * sizeof *places);
    for (int i = 0, end = 0; i < blocks; end = places[i++] + 2)
        places[i] = end + roll(&seed, 3);
    MPI_Type_create_indexed_block(blocks, 1, places, MPI_INT, &type);
    free(places);
    return committed(type);
}

/* There are more tables than are kept, and more bytes of them than the first arena has. */
static void tables_are_replaced(void)
{
    enum { TYPES = 70 };
    MPI_Datatype types_used[TYPES];
    for (int i = 0; i < TYPES + 4; i++) {
        const int index = i % TYPES, blocks = index == TYPES - 1 ? 20000
                                              : index % 8        ? 5 + index
                                                                 : 2000;
        if (i < TYPES)
            types_used[i] = irregular(blocks, (uint64_t)i);
        const items_t spread = {types_used[index], 1}, plain = {MPI_INT, blocks};
        try_copy(ALLGATHER, i % 2 ? spread : plain, i % 2 ? plain : spread, (uint64_t)i);
        EXPECT_COPY_OFFLOADED();
    }
    for (int i = 0; i < TYPES; i++)
        MPI_Type_free(&types_used[i]);
}

static void deep_types_go_to_the_mpi(void)
{
    MPI_Datatype type;
    MPI_Type_vector(3, 1, 2, MPI_INT, &type);
    for (int depth = 2; depth <= DEEPEST + 1; depth++) {
        MPI_Datatype inner = type;
        MPI_Type_contiguous(1, inner, &type);
        MPI_Type_free(&inner);
        if (depth < DEEPEST)
            continue;
        type = committed(type);
        try_copy(ALLGATHER, (items_t){type, 2}, (items_t){MPI_INT, 6}, 0);
        if (depth == DEEPEST)
            EXPECT_COPY_OFFLOADED();
        else
            EXPECT_ROUTE("staged", "datatype is too complex");
    }
    MPI_Type_free(&type);
}

/* Taking this type apart would overflow the stack. */
static void too_deep_for_a_layout(void)
{
    MPI_Datatype type;
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    for (int depth = 0; depth < 12000; depth++) {
        MPI_Datatype inner = type;
        MPI_Type_create_resized(inner, 0, 16, &type);
        MPI_Type_free(&inner);
    }
    type = committed(type);
    memory_t buffer = ints_new(4, 0, 1);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    expect_error(MPI_Send(buffer.bytes, 1, type, 0, 0, comm), MPI_ERR_ARG,
                 "nested more than 512 deep");
    memory_free(buffer);
    MPI_Type_free(&type);
}

static size_t gpu_bytes_in_use(void)
{
    size_t free_bytes, total_bytes;
    CUDA(cuMemGetInfo(&free_bytes, &total_bytes));
    return total_bytes - free_bytes;
}

/* A regular type takes no memory for its blocks, and an irregular one takes it once. */
static void memory_follows_the_description(void)
{
    enum { BLOCKS = 200000, BYTES_PER_BLOCK = 2 * 56 };
    MPI_Datatype regular, other = irregular(BLOCKS, 1);
    MPI_Type_vector(BLOCKS, 1, 2, MPI_INT, &regular);
    regular = committed(regular);
    const items_t plain = {MPI_INT, BLOCKS};
    size_t used[4];
    for (int i = 0; i < 4; i++) {
        try_copy(ALLGATHER, (items_t){i < 2 ? regular : other, 1}, plain, (uint64_t)i);
        EXPECT_ROUTE("peer", HEAP);
        used[i] = gpu_bytes_in_use();
    }
    EXPECT(used[1] == used[0] && used[3] == used[2]);
    EXPECT(used[2] > used[1] && used[2] - used[1] <= (size_t)BLOCKS * BYTES_PER_BLOCK + 2 * MIB);
    MPI_Type_free(&regular);
    MPI_Type_free(&other);
}

/* An irregular type alternates with a plain one. A copy of it for each member would take 14 MB. */
static void members_share_their_layout(void)
{
#ifdef OPEN_MPI
    skip("Open MPI gives each member a type of its own");
#else
    enum { MEMBERS = 1000, BLOCKS = 1000 };
    MPI_Datatype member = irregular(BLOCKS, 1), members[MEMBERS], type;
    MPI_Aint places[MEMBERS];
    int ones[MEMBERS];
    for (int i = 0; i < MEMBERS; i++) {
        ones[i] = 1;
        members[i] = i % 2 ? MPI_INT : member;
        places[i] = (MPI_Aint)sizeof(int) * (i / 2 * (4 * BLOCKS + 1) + i % 2 * 4 * BLOCKS);
    }
    MPI_Type_create_struct(MEMBERS, ones, places, members, &type);
    const items_t spread = {committed(type), 1}, plain = {MPI_INT, MEMBERS / 2 * (BLOCKS + 1)};
    try_copy(ALLGATHER, (items_t){member, 1}, (items_t){MPI_INT, BLOCKS}, 0);
    const size_t before = gpu_bytes_in_use();
    try_copy(ALLGATHER, spread, plain, 0);
    EXPECT_ROUTE("peer", HEAP);
    EXPECT(gpu_bytes_in_use() <= before + 2 * MIB);
    MPI_Type_free(&type);
    MPI_Type_free(&member);
#endif
}

/* On a GPU that is shared without MPS, rows go by copy engines, and other layouts take a kernel. */
static void rows_take_the_host_slots(void)
{
    MPI_Datatype rows, other = irregular(100, 1);
    MPI_Type_vector(25, 4, 7, MPI_INT, &rows);
    const items_t plain = {MPI_INT, 100}, strided = {committed(rows), 1};
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        try_copy(copies[i], strided, rank ? strided : plain, i);
        EXPECT_ROUTE("peer", HOST_SLOTS);
        try_copy(copies[i], plain, rank == 1 ? (items_t){other, 1} : plain, 0);
        EXPECT_ROUTE("peer", HEAP);
    }
    MPI_Type_free(&rows);
    MPI_Type_free(&other);
}

/* The MPI's own result on the host says whether its MPI_CHAR has a sign. */
static void chars_are_reduced(void)
{
    const char mine[] = {(char)(rank ? -5 : 7), (char)(100 + rank), 0, (char)rank};
    memory_t send = memory_with(mine, sizeof mine), recv = memory_new(DEVICE, sizeof mine);
    for (const operation_t *operation = operations; operation->name; operation++) {
        char expected[sizeof mine];
        if (operation->group == LOCATION)
            continue;
        PMPI_Allreduce(mine, expected, sizeof mine, MPI_CHAR, operation->handle, comm);
        MPI_Allreduce(send.bytes, recv.bytes, sizeof mine, MPI_CHAR, operation->handle, comm);
        EXPECT_OFFLOADED(MPI_INT8_T, operation->handle, "");
        EXPECT_BYTES(recv.bytes, expected, sizeof expected);
    }
    memory_free(send);
    memory_free(recv);
}

/* Under aware.c the MPI accepts such a sum. MPICH 4.0 and Open MPI themselves refuse it. */
static void arrays_are_reduced_if_the_mpi_does(void)
{
    const bool is_accepted = getenv("TEST_MPI_REDUCES_ARRAYS") != NULL;
    MPI_Datatype triple;
    MPI_Type_contiguous(3, MPI_INT, &triple);
    triple = committed(triple);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int i = 0; i < 3; i++) {
        memory_t values = ints_new(6, rank + i, 1);
        const int code = MPI_Allreduce(MPI_IN_PLACE, values.bytes, 2, triple, MPI_SUM, comm);
        EXPECT((code == MPI_SUCCESS) == is_accepted);
        EXPECT(is_offloaded(last_route()) == (is_accepted && i > 0));
        if (is_accepted)
            EXPECT_INTS(values.bytes, 6, ranks * (ranks - 1) / 2 + ranks * i, ranks);
        memory_free(values);
    }
    MPI_Type_free(&triple);
}

const test_t datatype_tests[] = {
    {"random_types", .run = random_types},
    {"transposes", .run = transposes},
    {"boxes_of_many_dimensions", .run = boxes_of_many_dimensions},
    {"deep_types_go_to_the_mpi", .run = deep_types_go_to_the_mpi},
    {"chars_are_reduced", .run = chars_are_reduced},
    {"tables_are_replaced", tables_are_replaced, 2, .by_name = true},
    {"memory_follows_the_description", memory_follows_the_description, 1, .by_name = true},
    {"members_share_their_layout", members_share_their_layout, 1, .by_name = true},
    {"too_deep_for_a_layout", too_deep_for_a_layout, 1, .by_name = true},
    {"rows_take_the_host_slots", rows_take_the_host_slots, .by_name = true},
    {"arrays_are_reduced_if_the_mpi_does", arrays_are_reduced_if_the_mpi_does, .by_name = true},
    {0},
};
