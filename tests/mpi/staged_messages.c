/* Point-to-point calls on device memory. */
#include "staged_requests.h"
#include "tests/sim/machine.h"
#include "values.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFERED_BYTES = 1 << 20 };

/* ---- A shift round the ring, in every way, against host memory ---- */

typedef enum { STANDARD, BUFFERED, SYNCHRONOUS, READY, MODES } send_mode_t;
typedef enum { BLOCKING_SEND, ISEND, STARTED_SEND, SEND_FORMS } send_form_t;
typedef enum {
    IRECV,
    STARTED_RECV,
    /* These post no receive beforehand, so the send is a plain MPI_Isend or part of the call. */
    RECV,
    MRECV,
    IMRECV,
    SENDRECV,
    REPLACE,
    ISENDRECV,
    IREPLACE,
    RECV_FORMS
} recv_form_t;

typedef struct {
    send_mode_t mode;
    send_form_t send_form;
    recv_form_t recv_form;
    wait_t wait;
    bool is_large;
    uint64_t seed;
} shift_t;

typedef struct {
    void *buffer;
    int count;
    MPI_Datatype type;
} message_t;

#if MPI_VERSION >= 4
#define CALL(name, ...) (s->is_large ? MPI_##name##_c(__VA_ARGS__) : MPI_##name(__VA_ARGS__))
#else
#define CALL(name, ...) MPI_##name(__VA_ARGS__)
#endif
#define OUT out.buffer, out.count, out.type, right(), TAG
#define IN in.buffer, in.count, in.type, MPI_ANY_SOURCE, MPI_ANY_TAG
#define SEND_CASE(mode, Name, name)                                                                \
    case mode:                                                                                     \
        return s->send_form == BLOCKING_SEND ? CALL(Name, OUT, comm)                               \
               : s->send_form == ISEND       ? CALL(I##name, OUT, comm, request)                   \
                                             : CALL(Name##_init, OUT, comm, request);

static int post_send(const shift_t *s, message_t out, MPI_Request *request)
{
    switch (s->mode) {
        SEND_CASE(BUFFERED, Bsend, bsend)
        SEND_CASE(SYNCHRONOUS, Ssend, ssend)
        SEND_CASE(READY, Rsend, rsend)
    default:
        SEND_CASE(STANDARD, Send, send)
    }
}

static void post_all(const shift_t *s, message_t out, message_t in, MPI_Request requests[2],
                     MPI_Status *status)
{
    MPI_Message message;
    if (s->recv_form >= RECV && s->recv_form <= IMRECV)
        MPI_Isend(OUT, comm, &requests[1]);
    if (s->recv_form == MRECV || s->recv_form == IMRECV)
        MPI_Mprobe(left(), TAG, comm, &message, MPI_STATUS_IGNORE);
    switch (s->recv_form) {
    case IRECV:
        CALL(Irecv, IN, comm, requests);
        break;
    case STARTED_RECV:
        CALL(Recv_init, IN, comm, requests);
        MPI_Start(requests);
        break;
    case RECV:
        CALL(Recv, IN, comm, status);
        break;
    case MRECV:
        CALL(Mrecv, in.buffer, in.count, in.type, &message, status);
        break;
    case IMRECV:
        CALL(Imrecv, in.buffer, in.count, in.type, &message, requests);
        break;
#if HAS_MPI_4
    case ISENDRECV:
        CALL(Isendrecv, OUT, in.buffer, in.count, in.type, left(), TAG, comm, requests);
        break;
    case IREPLACE:
        CALL(Isendrecv_replace, OUT, left(), TAG, comm, requests);
        break;
#endif
    case REPLACE:
        CALL(Sendrecv_replace, OUT, left(), TAG, comm, status);
        break;
    default:
        CALL(Sendrecv, OUT, IN, comm, status);
    }
    if (s->recv_form >= RECV)
        return;
    MPI_Barrier(comm);
    post_send(s, out, &requests[1]);
    if (s->send_form == STARTED_SEND)
        MPI_Startall(1, &requests[1]);
}

static size_t span_of(message_t message)
{
    MPI_Aint lb, extent;
    MPI_Type_get_extent(message.type, &lb, &extent);
    return (size_t)(message.count * extent) + 8;
}

/* The receive has more room than the message needs, and its last item is filled only in part. */
static void run_shift(const shift_t *s, const kind_t kinds[2], memory_t buffers[2])
{
    const MPI_Datatype elements[] = {MPI_CHAR, MPI_SHORT, MPI_FLOAT, MPI_DOUBLE};
    uint64_t shared = s->seed, own = s->seed + 77 * (uint64_t)rank;
    MPI_Datatype element = elements[roll(&shared, COUNT_OF(elements))];
    const int count = 1 + roll(&shared, 3), each = 1 + roll(&shared, 60);
    /* MPICH 4.0 frees a derived type too often in MPI_Isendrecv. */
    const bool is_plain = roll(&own, 3) == 0 || s->recv_form >= ISENDRECV;
    message_t out = {.count = count * each, .type = element}, in = out;
    in.count += 3;
    if (!is_plain) {
        out = (message_t){.count = count, .type = random_type(&own, element, each)};
        in = (message_t){.count = count + 1, .type = random_type(&own, element, each + 1)};
    }
    for (int i = 0; i < 2; i++) {
        buffers[i] = memory_new(kinds[i], span_of(i ? in : out));
        fill_randomly(buffers[i].bytes, span_of(i ? in : out), own + (uint64_t)i);
    }
    out.buffer = buffers[0].bytes + 8;
    in.buffer = buffers[1].bytes + 8;

    /* A request on host memory and a null one are mixed in. */
    MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL,
                              MPI_REQUEST_NULL};
    MPI_Status status = {0};
    post_all(s, out, in, requests, &status);
    if (kinds[0] == DEVICE && kinds[1] == DEVICE)
        EXPECT_STAGED();
    if (!is_plain) {
        MPI_Type_free(&out.type);
        MPI_Type_free(&in.type);
    }
    MPI_Ibarrier(comm, &requests[3]);
    complete(s->wait, COUNT_OF(requests), requests, &status);
    for (int i = 0; i < 2; i++) {
        if (requests[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[i]);
    }
    MPI_Barrier(comm);
    if (s->recv_form >= ISENDRECV)
        return; /* MPICH 4.0 leaves their status empty. */
    int received;
    MPI_Get_count(&status, element, &received);
    EXPECT(received == count * each && status.MPI_SOURCE == left() && status.MPI_TAG == TAG);
}

static void try_shift(shift_t s, const kind_t kinds[2])
{
    memory_t expected[2], actual[2];
    int size;
    void *attached = allocate(BUFFERED_BYTES);
    MPI_Buffer_attach(attached, BUFFERED_BYTES);
    run_shift(&s, (kind_t[]){PAGEABLE, PAGEABLE}, expected);
    run_shift(&s, kinds, actual);
    MPI_Buffer_detach(&attached, &size);
    free(attached);
    for (int i = 0; i < 2; i++) {
        EXPECT_BYTES(actual[i].bytes, expected[i].bytes, expected[i].size);
        memory_free(expected[i]);
        memory_free(actual[i]);
    }
}

static void every_send_mode(void)
{
    for (unsigned i = 0; i < 2 * MODES * SEND_FORMS; i++)
        try_shift((shift_t){i % MODES, i / MODES % SEND_FORMS, i % 3 ? IRECV : STARTED_RECV,
                            i % WAITS, i >= MODES * SEND_FORMS, i},
                  (kind_t[]){DEVICE, DEVICE});
}

static void every_receive_and_completion(void)
{
    for (unsigned i = 0; i < RECV_FORMS * WAITS; i++)
        try_shift((shift_t){STANDARD, ISEND, i / WAITS, i % WAITS, i % 2, 1000 + i},
                  (kind_t[]){DEVICE, DEVICE});
}

void staged_random_messages(uint64_t seed)
{
    uint64_t own = seed + 1000 * (uint64_t)rank;
    shift_t s = {.recv_form = roll(&seed, RECV_FORMS), .seed = seed};
    s.mode = roll(&own, MODES);
    s.send_form = roll(&own, SEND_FORMS);
    s.wait = roll(&own, WAITS);
    s.is_large = roll(&own, 2);
    const kind_t first = roll(&own, MEMORY_KINDS);
    try_shift(s, (kind_t[]){first, roll(&own, MEMORY_KINDS)});
}

static void random_staged_messages(void)
{
    for (int i = 0; i < sim_option("TEST_STAGED_CALLS", 60); i++)
        staged_random_messages(scramble((uint64_t)i));
}

/* ---- Particular cases ---- */

/* Four requests on one array, whose edge columns get the neighbours' inner ones. */
static void halos(void)
{
    enum { ROWS = 4096, COLUMNS = 6 };
    double(*cells)[COLUMNS] = allocate(ROWS * sizeof *cells);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        cells[i / COLUMNS][i % COLUMNS] = 1e6 * rank + i;
    memory_t memory = memory_with(cells, ROWS * sizeof *cells);
    double *array = (double *)memory.bytes;
    MPI_Datatype column;
    MPI_Type_vector(ROWS, 1, COLUMNS, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    const long launches = sim ? sim->launches() : 0;

    MPI_Request requests[4];
    MPI_Irecv(array, 1, column, left(), 0, comm, &requests[0]);
    MPI_Irecv(array + COLUMNS - 1, 1, column, right(), 1, comm, &requests[1]);
    MPI_Issend(array + COLUMNS - 2, 1, column, right(), 0, comm, &requests[2]);
    MPI_Issend(array + 1, 1, column, left(), 1, comm, &requests[3]);
    EXPECT_STAGED();
    MPI_Status statuses[4];
    MPI_Waitall(4, requests, statuses);
    if (sim && !getenv("SHUNT_STAGING_SIZE"))
        EXPECT(sim->launches() == launches + 4 && strcmp(sim->last_kernel(), "shunt_packing") == 0);
    for (int row = 0; row < ROWS; row++) {
        cells[row][0] = 1e6 * left() + row * COLUMNS + COLUMNS - 2;
        cells[row][COLUMNS - 1] = 1e6 * right() + row * COLUMNS + 1;
    }
    EXPECT_BYTES(array, cells, ROWS * sizeof *cells);
    MPI_Type_free(&column);
    memory_free(memory);
    free(cells);
}

static int receive_truncated(int way, void *buffer, MPI_Status *status)
{
    MPI_Request request;
    if (way == 0)
        return MPI_Recv(buffer, 4, MPI_INT, 0, TAG, comm, status);
    MPI_Irecv(buffer, 4, MPI_INT, 0, TAG, comm, &request);
    if (way == 1)
        return MPI_Wait(&request, status);
    /* With threads, Open MPI 4.1's MPI_Waitall hangs on a request that has failed already. */
    int code = MPI_SUCCESS;
    for (int flag = 0; !flag && code == MPI_SUCCESS;)
        code = MPI_Testall(1, &request, &flag, status);
    EXPECT(error_class(code) == MPI_ERR_IN_STATUS);
    return status->MPI_ERROR;
}

static void truncation(void)
{
    /* MPICH 4.0 raises the errors of requests on the world. */
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int way = 0; way < 3; way++) {
        memory_t memory = ints_new(8, rank ? -1 : 0, rank ? 0 : 1);
        int on_host[8], found[8];
        memset(on_host, 0xff, sizeof on_host);
        MPI_Status status;
        for (int i = 0; i < 2 && rank == 0; i++)
            MPI_Send(memory.bytes, 8, MPI_INT, 1, TAG, comm);
        if (rank == 1) {
            EXPECT(error_class(receive_truncated(way, on_host, &status)) == MPI_ERR_TRUNCATE);
            EXPECT(error_class(receive_truncated(way, memory.bytes, &status)) == MPI_ERR_TRUNCATE);
            copy(found, memory.bytes, sizeof found);
            EXPECT(memcmp(found, on_host, sizeof found) == 0);
        }
        memory_free(memory);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

/* A receive may claim more than its allocation has, as long as the message fits. */
static void counts_beyond_the_allocation(void)
{
    enum { COUNT = 1 << 19 };
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    memory_t memory = ints_new(COUNT, rank, 0);
    char *tail = memory.bytes + (COUNT - 4) * sizeof(int);
    if (rank == 0) {
        EXPECT(error_class(MPI_Send(tail, 5, MPI_INT, 1, TAG, comm)) == MPI_ERR_ARG);
        EXPECT(MPI_Send(tail, 4, MPI_INT, 1, TAG, comm) == MPI_SUCCESS);
    } else {
        EXPECT(MPI_Recv(tail, COUNT, MPI_INT, 0, TAG, comm, MPI_STATUS_IGNORE) == MPI_SUCCESS);
        EXPECT_INTS(tail, 4, 0, 0);
    }
    memory_free(memory);
}

static void calls_that_move_nothing(void)
{
    memory_t memory = ints_new(4, 1, 1);
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Message message;
    int is_cancelled;
    MPI_Irecv(memory.bytes, 4, MPI_INT, rank, TAG, comm, &requests[0]);
    EXPECT_STAGED();
    MPI_Irecv(memory.bytes, 4, MPI_INT, MPI_PROC_NULL, TAG, comm, &requests[1]);
    MPI_Isend(memory.bytes, 4, MPI_INT, MPI_PROC_NULL, TAG, comm, &requests[2]);
    MPI_Cancel(&requests[0]);
    MPI_Waitall(3, requests, statuses);
    MPI_Test_cancelled(&statuses[0], &is_cancelled);
    EXPECT(is_cancelled);
    MPI_Mprobe(MPI_PROC_NULL, TAG, comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(memory.bytes, 4, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Sendrecv(memory.bytes, 0, MPI_INT, rank, TAG, memory.bytes, 4, MPI_INT, rank, TAG, comm,
                 MPI_STATUS_IGNORE);
    EXPECT_INTS(memory.bytes, 4, 1, 1);
    memory_free(memory);
}

/* The ranks share a GPU without MPS, where a plain upload would wait for this process's turn. */
static void small_uploads_take_a_copy_engine(void)
{
    memory_t memory = ints_new(8, rank, 0);
    sim->fail("cuMemcpy2DAsync", 1000);
    MPI_Sendrecv(memory.bytes, 4, MPI_INT, !rank, 0, (int *)memory.bytes + 4, 4, MPI_INT, !rank, 0,
                 comm, MPI_STATUS_IGNORE);
    EXPECT(sim->calls() == 1);
    sim->fail(NULL, 0);
    EXPECT_INTS((int *)memory.bytes + 4, 4, !rank, 0);
    memory_free(memory);
}

const test_t staged_message_tests[] = {
    {"small_uploads_take_a_copy_engine", small_uploads_take_a_copy_engine, 2, .by_name = true},
    {"every_send_mode", .run = every_send_mode},
    {"every_receive_and_completion", .run = every_receive_and_completion},
    {"random_staged_messages", .run = random_staged_messages},
    {"halos", .run = halos},
    {"truncation", truncation, .ranks = 2},
    {"counts_beyond_the_allocation", counts_beyond_the_allocation, .ranks = 2},
    {"calls_that_move_nothing", calls_that_move_nothing, .ranks = 1},
    {0},
};
