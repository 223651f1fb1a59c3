/* Illegal arguments get the error that the MPI gives without Shunt, through the same handler. */
#include "trial.h"

#include <string.h>

static int raised;

static void count_error(MPI_Comm *where, int *code, ...)
{
    EXPECT(*where == comm && *code != MPI_SUCCESS);
    raised++;
}

static void install_handler(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
}

typedef struct {
    collective_t collective;
    int count;
    MPI_Datatype type;
    MPI_Op op;
    bool aliased, in_place_as_output;
    int root;
} mistake_t;

/* Returns the error's class. `direct` goes past Shunt. */
static int make(const mistake_t *mistake, bool direct, void *send, void *recv)
{
    const blocks_t blocks = {{mistake->count, mistake->count}, {0, 8}};
    recv = mistake->aliased ? send : mistake->in_place_as_output ? MPI_IN_PLACE : recv;
    raised = 0;
    int class, code = make_call(&(request_t){mistake->collective, send, recv, mistake->type,
                                             mistake->op, mistake->root, comm, blocks, blocks},
                                direct);
    EXPECT(raised == 1);
    MPI_Error_class(code, &class);
    return class;
}

static void illegal_arguments(void)
{
    MPI_Datatype uncommitted, derived;
    MPI_Type_contiguous(2, MPI_INT, &uncommitted);
    MPI_Type_vector(2, 1, 2, MPI_INT, &derived);
    MPI_Type_commit(&derived);
    const mistake_t mistakes[] = {
        {ALLGATHERV, -1, MPI_INT, .op = MPI_SUM},
        {REDUCE_SCATTER, -1, MPI_INT, .op = MPI_SUM},
        {ALLREDUCE, 4, MPI_INT, .op = MPI_OP_NULL},
        {ALLREDUCE, 4, MPI_INT, .op = MPI_MAXLOC},
        {ALLREDUCE, 4, MPI_C_FLOAT_COMPLEX, .op = MPI_MIN},
        {ALLREDUCE, 4, derived, .op = MPI_SUM},
        {REDUCE_SCATTER, 4, MPI_FLOAT, .op = MPI_BAND},
        {ALLGATHERV, 4, MPI_DATATYPE_NULL, .op = MPI_SUM},
        {ALLGATHERV, 4, uncommitted, .op = MPI_SUM},
        {ALLGATHER, -1, MPI_INT, .op = MPI_SUM},
        {REDUCE_SCATTER_BLOCK, 4, MPI_FLOAT, .op = MPI_BAND},
        {REDUCE, 4, MPI_INT, MPI_SUM, .root = 2},
        {REDUCE, 4, MPI_INT, .op = MPI_MAXLOC},
        {BCAST, 4, MPI_INT, MPI_SUM, .root = -7},
        {BCAST, 4, uncommitted, .op = MPI_SUM},
        {ALLTOALL, 4, MPI_DATATYPE_NULL, .op = MPI_SUM},
        {ALLTOALLV, -1, MPI_INT, .op = MPI_SUM},
#ifdef OPEN_MPI
        {ALLREDUCE, -1, MPI_INT, .op = MPI_SUM}, /* MPICH 4.0 does not check this. */
#else                                            /* Open MPI raises these on MPI_COMM_WORLD. */
        {ALLREDUCE, 4, MPI_INT, MPI_SUM, .aliased = true},
        {ALLREDUCE, 4, MPI_INT, MPI_SUM, .in_place_as_output = true},
        {ALLGATHERV, 4, (MPI_Datatype)12345, .op = MPI_SUM},
#endif
    };
    int input[64] = {1, 2, 3}, output[64] = {4, 5, 6};
    memory_t send = memory_with(input, sizeof input), recv = memory_with(output, sizeof output);
    install_handler();
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        int expected = make(&mistakes[i], true, input, output);
        int found = make(&mistakes[i], false, send.bytes, recv.bytes);
        if (found != expected || expected == MPI_SUCCESS)
            FAIL("mistake %zu gives error class %d, and %d without Shunt", i, found, expected);
        EXPECT_BYTES(recv.bytes, output, sizeof output);
        if (spans_hosts(comm)) /* There the next call may be a repetition, and has no vote. */
            EXPECT(trial_try((trial_t){ALLREDUCE, .count = 3}) == MPI_SUCCESS);
        trial_run((trial_t){ALLREDUCE, .count = 3}, "");
    }
    memory_free(send);
    memory_free(recv);
    MPI_Type_free(&uncommitted);
    MPI_Type_free(&derived);
}

static void null_communicator(void)
{
    int value = 0, class;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_NULL),
                    &class);
    EXPECT(class == MPI_ERR_COMM);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

const test_t error_tests[] = {
    {"illegal_arguments", illegal_arguments, .ranks = 2},
    {"null_communicator", .run = null_communicator},
    {0},
};
