/* Local calls on device memory, long datatypes, and the calls that are refused. */
#include "api.h"
#include "pmpi/steering.h"
#include "staged.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void local_reductions(void)
{
    memory_t from = ints_new(6, 0, 1), to = ints_new(6, 10, 10);
    int on_host[] = {1, 1, 1, 1};
    MPI_Reduce_local((int *)from.bytes + 1, (int *)to.bytes + 1, 4, MPI_INT, MPI_SUM);
    EXPECT_STAGED();
    MPI_Reduce_local(on_host, (int *)to.bytes + 1, 4, MPI_INT, MPI_SUM);
    EXPECT_BYTES(to.bytes, ((int[]){10, 22, 33, 44, 55, 60}), 6 * sizeof(int));
    MPI_Reduce_local(from.bytes, on_host, 4, MPI_INT, MPI_MAX);
    EXPECT_BYTES(on_host, ((int[]){1, 1, 2, 3}), sizeof on_host);
    EXPECT_INTS(from.bytes, 6, 0, 1);
    memory_free(from);
    memory_free(to);
}

enum { PACKED_BYTES = 1000, ITEMS_BYTES = 16384 };

/* Packs two items from the first buffer into the second, and unpacks them into the third. */
static void pack_and_unpack(const memory_t buffers[3], MPI_Datatype type, bool is_external)
{
    int position = 3, end;
    MPI_Aint external_position = 3;
    if (is_external) {
        MPI_Pack_external("external32", buffers[0].bytes, 2, type, buffers[1].bytes, PACKED_BYTES,
                          &external_position);
        end = (int)external_position;
        external_position = 3;
        MPI_Unpack_external("external32", buffers[1].bytes, end, &external_position,
                            buffers[2].bytes, 2, type);
        position = (int)external_position;
    } else {
        MPI_Pack(buffers[0].bytes, 2, type, buffers[1].bytes, PACKED_BYTES, &position, comm);
        end = position;
        position = 3;
        MPI_Unpack(buffers[1].bytes, end, &position, buffers[2].bytes, 2, type, comm);
    }
    EXPECT(end == 3 + sizeof(int[2][48]) && position == end);
}

static void packing(void)
{
    for (uint64_t round = 0; round < 32; round++) {
        uint64_t stream = 1000 * round;
        const bool is_external = round >= 24;
        MPI_Datatype nested = random_type(&stream, MPI_INT, 48);
        memory_t expected[3], actual[3];
        for (unsigned i = 0; i < 3; i++) {
            const size_t bytes = i == 1 ? PACKED_BYTES : ITEMS_BYTES;
            expected[i] = memory_new(PAGEABLE, bytes);
            actual[i] = memory_new(round >> i & 1 ? PAGEABLE : DEVICE, bytes);
            fill_randomly(expected[i].bytes, bytes, round + i);
            fill_randomly(actual[i].bytes, bytes, round + i);
        }
        pack_and_unpack(expected, nested, is_external);
        pack_and_unpack(actual, nested, is_external);
        EXPECT_STAGED();
        for (int i = 0; i < 3; i++) {
            EXPECT_BYTES(actual[i].bytes, expected[i].bytes, expected[i].size);
            memory_free(expected[i]);
            memory_free(actual[i]);
        }
        MPI_Type_free(&nested);
    }
}

static long heap_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

static long heap_at_launch;

static void note_heap(void)
{
    heap_at_launch = heap_bytes();
}

/* A list of its runs would take 16 bytes for each. The simulator takes long over each run. */
static void a_long_vector(void)
{
    const int runs = sim ? 1 << 19 : 1 << 24;
    memory_t memory = ints_new(2 * runs, rank ? -1 : 0, rank ? 0 : 1);
    MPI_Datatype type;
    MPI_Type_vector(runs, 1, 2, MPI_FLOAT, &type);
    MPI_Type_commit(&type);
    EXPECT(API(shunt_comm_set_routes)(comm, "mpi") == SHUNT_OK);
    MPI_Bcast(memory.bytes, 1, type, 0, comm);
    const long before = heap_at_launch = heap_bytes(), launches = sim ? sim->launches() : 0;
    if (sim)
        sim->after_launch(note_heap);
    MPI_Bcast(memory.bytes, 1, type, 0, comm);
    EXPECT_ROUTE("staged", "routes is mpi");
    EXPECT(heap_at_launch - before < runs && heap_bytes() - before < runs);
    /* A receiver also packs what it has, since the message may be short. */
    EXPECT(!sim || sim->launches() == launches + (rank ? 2 : 1));

    int *expected = allocate(memory.size);
    for (int i = 0; i < 2 * runs; i++)
        expected[i] = rank && i % 2 ? -1 : i;
    EXPECT_BYTES(memory.bytes, expected, 2 * (size_t)runs * sizeof(int));
    free(expected);
    MPI_Type_free(&type);
    memory_free(memory);
}

/* Shunt asks the driver about the type's addresses in the first call alone. */
static void a_host_type_is_searched_once(void)
{
    enum { RUNS = 200, STEP = 1000 };
    memory_t from = memory_new(PINNED, sizeof(double[RUNS][STEP]));
    MPI_Aint places[RUNS];
    double got[RUNS];
    for (size_t i = 0; i < RUNS; i++) {
        double *word = (double *)from.bytes + i * STEP + i % 7;
        *word = (double)i;
        places[i] = (MPI_Aint)word;
    }
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(RUNS, 1, places, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    for (int round = 0; round < 2; round++) {
        sim->fail("cuPointerGetAttributes", 1 << 30);
        MPI_Sendrecv(MPI_BOTTOM, 1, type, 0, 0, got, RUNS, MPI_DOUBLE, 0, 0, comm,
                     MPI_STATUS_IGNORE);
        EXPECT(got[RUNS - 1] == RUNS - 1 && (round ? sim->calls() < 10 : sim->calls() >= RUNS));
    }
    sim->fail(NULL, 0);
    MPI_Type_free(&type);
    memory_free(from);
}

static int handled;

static void on_comm_error(MPI_Comm *object, int *code, ...)
{
    (void)object;
    handled += error_class(*code) == MPI_ERR_BUFFER;
}

static void on_win_error(MPI_Win *object, int *code, ...)
{
    (void)object;
    handled += error_class(*code) == MPI_ERR_BUFFER;
}

static void expect_refusal(int code, int line)
{
    if (error_class(code) != MPI_ERR_BUFFER || !took_route("mpi", "device buffer refused"))
        fail_at(__FILE__, line, "the call was not refused");
}
#define EXPECT_REFUSAL(call) expect_refusal(call, __LINE__)

static void one_sided_calls_are_refused(void)
{
    memory_t memory = ints_new(4, 1, 1), managed = memory_new(MANAGED, sizeof(int));
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_comm_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Win win;
    MPI_Request request;
    int *window, word = 0;
    handled = 0;
    /* Rank 1 has no device memory, and must not be left waiting. */
    EXPECT_REFUSAL(
        MPI_Win_create(rank ? NULL : memory.bytes, rank ? 0 : 16, 1, MPI_INFO_NULL, comm, &win));

    MPI_Win_allocate(KIB, sizeof(int), MPI_INFO_NULL, comm, &window, &win);
    MPI_Win_create_errhandler(on_win_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    MPI_Win_lock_all(0, win);
    EXPECT_REFUSAL(MPI_Put(memory.bytes, 1, MPI_INT, 0, 0, 1, MPI_INT, win));
    EXPECT_REFUSAL(MPI_Rget(memory.bytes, 1, MPI_INT, 0, 0, 1, MPI_INT, win, &request));
    EXPECT_REFUSAL(MPI_Accumulate(memory.bytes, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win));
    EXPECT_REFUSAL(MPI_Fetch_and_op(&word, memory.bytes, MPI_INT, 0, 0, MPI_SUM, win));
    EXPECT_REFUSAL(MPI_Compare_and_swap(&word, memory.bytes, &(int){0}, MPI_INT, 0, 0, win));
    EXPECT(handled == 6);

    /* These touch no device memory. */
    *(int *)managed.bytes = 40 + rank;
    EXPECT(MPI_Put(memory.bytes, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win) == MPI_SUCCESS);
    EXPECT(MPI_Put(managed.bytes, 1, MPI_INT, rank, 0, 1, MPI_INT, win) == MPI_SUCCESS);
    MPI_Win_flush_all(win);
    EXPECT(MPI_Fetch_and_op(memory.bytes, &word, MPI_INT, rank, 0, MPI_NO_OP, win) == MPI_SUCCESS);
    MPI_Win_unlock_all(win);
    EXPECT(word == 40 + rank);
    MPI_Win_free(&win);
#if HAS_MPI_4
    EXPECT_REFUSAL(
        MPI_Psend_init(memory.bytes, 2, 2, MPI_INT, 0, 0, comm, MPI_INFO_NULL, &request));
    EXPECT_REFUSAL(
        MPI_Precv_init(memory.bytes, 2, 2, MPI_INT, 0, 0, comm, MPI_INFO_NULL, &request));
#endif
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_REFUSAL(MPI_Buffer_attach(memory.bytes, 16));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    memory_free(memory);
    memory_free(managed);
}

/* In the collective write only rank 0 has device memory, and rank 1 must not be left waiting. */
static void file_calls_are_refused(void)
{
    char path[] = P_tmpdir "/shunt-test-XXXXXX";
    if (rank == 0)
        EXPECT(close(mkstemp(path)) == 0);
    PMPI_Bcast(path, sizeof path, MPI_CHAR, 0, comm);
    memory_t memory = ints_new(1, 1, 0);
    MPI_File file;
    MPI_Request request;
    int word = 9;
    EXPECT(MPI_File_open(comm, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                         &file) == MPI_SUCCESS);
    EXPECT_REFUSAL(MPI_File_read(file, memory.bytes, 1, MPI_INT, MPI_STATUS_IGNORE));
    EXPECT_REFUSAL(MPI_File_iwrite_at(file, 0, memory.bytes, 1, MPI_INT, &request));
    if (rank == 0)
        EXPECT_REFUSAL(MPI_File_write_at_all(file, 0, memory.bytes, 1, MPI_INT, MPI_STATUS_IGNORE));
    else
        EXPECT(MPI_File_write_at_all(file, 0, &word, 1, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    /* A refused split call is over, so the next may begin. */
    EXPECT_REFUSAL(MPI_File_read_all_begin(file, memory.bytes, 1, MPI_INT));
    EXPECT(MPI_File_read_all_begin(file, &word, 1, MPI_INT) == MPI_SUCCESS);
    EXPECT(MPI_File_read_all_end(file, &word, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    EXPECT_REFUSAL(MPI_File_iread_at_all(file, 0, memory.bytes, 1, MPI_INT, &request));
    MPI_File_sync(file);
    MPI_Barrier(comm);
    word = 0;
    EXPECT(MPI_File_read_at(file, 0, &word, 1, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    EXPECT(word == 9);
    MPI_File_close(&file);
    memory_free(memory);
}

/* Managed memory can be passed on to any MPI. The run checks what the report says of each call. */
static void calls_for_the_report(void)
{
    memory_t memory = ints_new(8, 0, 1), managed = memory_new(MANAGED, 16);
    MPI_Request request;
    int on_host[8];
    MPI_Send_init(memory.bytes, 8, MPI_INT, 0, 0, comm, &request);
    for (int i = 0; i < 2; i++) {
        MPI_Start(&request);
        MPI_Recv(on_host, 8, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    MPI_Iscan(on_host, managed.bytes, 4, MPI_INT, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_INTS(managed.bytes, 4, 0, 1);
    memory_free(memory);
    memory_free(managed);
}

/* Beside a CUDA-aware MPI nothing is refused. Only calls that touch no data can show that here. */
static void nothing_is_refused_beside_an_aware_mpi(void)
{
    memory_t memory = ints_new(1024, 0, 0);
    MPI_Request request;
    MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_SUM, comm);
    MPI_Irecv(memory.bytes, 4, MPI_INT, 0, 0, comm, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
#if HAS_MPI_4
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win);
    EXPECT(MPI_Win_attach(win, memory.bytes, 16) == MPI_SUCCESS);
    MPI_Win_detach(win, memory.bytes);
    MPI_Win_free(&win);
#endif
    EXPECT_ROUTE("mpi", "host buffer");
    memory_free(memory);
}

/* The answer changes, and what Shunt itself takes the MPI for does not. */
static void cuda_support_is_advertised(void)
{
    int (*query)(void), (*query_type)(int, int *), is_supported = 1;
    const int expected = getenv("SHUNT_ADVERTISE_CUDA") != NULL;
    *(void **)&query = dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    *(void **)&query_type = dlsym(RTLD_DEFAULT, "MPIX_GPU_query_support");
    EXPECT(query && query() == expected);
    EXPECT(!query_type ||
           (query_type(0, &is_supported) == MPI_SUCCESS && is_supported == expected));
    local_reductions();
}

const test_t staged_local_tests[] = {
    {"local_reductions", local_reductions, .ranks = 1},
    {"packing", packing, .ranks = 1},
    {"a_long_vector", a_long_vector, .ranks = 2},
    {"one_sided_calls_are_refused", one_sided_calls_are_refused, .ranks = 2},
    {"file_calls_are_refused", file_calls_are_refused, .ranks = 2},
    {"a_host_type_is_searched_once", a_host_type_is_searched_once, .ranks = 1, .by_name = true},
    {"calls_for_the_report", calls_for_the_report, .ranks = 1, .by_name = true},
    {"nothing_is_refused_beside_an_aware_mpi", nothing_is_refused_beside_an_aware_mpi, .ranks = 1,
     .by_name = true},
    {"cuda_support_is_advertised", cuda_support_is_advertised, .ranks = 1, .by_name = true},
    {0},
};
