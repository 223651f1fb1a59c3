/* Every type with every operation, and the corners of floating point. */
#include "trial.h"

#include <math.h>
#include <string.h>

/* Each pair meets the vector path, and one of the scalar path, the byte path and the heap. */
static void try_pair(const type_t *type, const operation_t *operation, uint64_t number)
{
    static const collective_t reductions[] = {ALLREDUCE, REDUCE_SCATTER, REDUCE,
                                              REDUCE_SCATTER_BLOCK};
    trial_t trial = {reductions[number % 4], type, operation, 131, .seed = number};
    trial_run(trial, "");
    size_t step = number % 3 == 0 ? 1 : type->first.bytes < 8 ? 4 : 8;
    trial.collective = reductions[(number + 1) % 4];
    trial.input_shift = trial.output_shift = step * rank;
    trial.in_place = number % 5 == 0;
    trial.output_kind = number % 7 == 0 ? POOL : DEVICE;
    /* Then only the first rank has an output, and on one GPU it uses that directly. */
    bool is_direct = trial.collective == REDUCE && !trial.in_place && trial_root(trial) == 0 &&
                     all_share_a_gpu();
    trial_run(trial, trial.output_kind == POOL && !is_direct ? HEAP : "");
}

static bool is_up_to_the_mpi(const type_t *type, const operation_t *operation)
{
    return mpi_may_differ(type, operation) &&
           !is_offloaded(expect_offloaded(comm, type->handle, operation->handle, "").route);
}

static void every_operation(void)
{
    uint64_t number = 0;
    for (const type_t *type = types; type->name; type++) {
        for (const operation_t *operation = operations; operation->name; operation++) {
            if (type->groups & operation->group && !is_up_to_the_mpi(type, operation))
                try_pair(type, operation, number++);
        }
    }
    EXPECT(number > 290);
}

/* The last element's padding lies outside the allocation, and the others' is left as it was. */
static void padding_is_untouched(void)
{
    const type_t *type = type_of(MPI_DOUBLE_INT);
    char input[44], before[sizeof input], after[sizeof input];
    memset(input, 1, sizeof input);
    memset(before, 2, sizeof before);
    memset(after, 2, sizeof after);
    for (size_t i = 0; i < 3; i++) {
        write_input(input + 16 * i, type, MPI_MINLOC, i, rank);
        write_result(after + 16 * i, type, MPI_MINLOC, i, ranks);
    }
    for (kind_t kind = DEVICE; kind <= POOL; kind++) {
        memory_t send = memory_with(input, sizeof input), recv = memory_new(kind, sizeof before);
        copy(recv.bytes, before, sizeof before);
        MPI_Allreduce(send.bytes, recv.bytes, 3, MPI_DOUBLE_INT, MPI_MINLOC, comm);
        EXPECT_REDUCED(MPI_DOUBLE_INT, MPI_MINLOC, kind == POOL ? HEAP : "",
                       .input_bytes = sizeof input);
        EXPECT_BYTES(recv.bytes, after, sizeof after);
        memory_free(send);
        memory_free(recv);
    }
}

/* The named type that a Fortran kind equals. */
static MPI_Datatype named_like(MPI_Datatype type)
{
    int ints, addresses, inner, combiner;
    MPI_Type_get_envelope(type, &ints, &addresses, &inner, &combiner);
    return combiner == MPI_COMBINER_F90_INTEGER   ? MPI_INTEGER
           : combiner == MPI_COMBINER_F90_REAL    ? MPI_DOUBLE_PRECISION
           : combiner == MPI_COMBINER_F90_COMPLEX ? MPI_COMPLEX
                                                  : type;
}

static void expect_reduction(const void *mine, const void *expected, size_t size, MPI_Datatype type,
                             MPI_Op op)
{
    memory_t buffer = memory_with(mine, size);
    MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 1, type, op, comm);
    EXPECT_OFFLOADED(named_like(type), op, "");
    EXPECT_BYTES(buffer.bytes, expected, size);
    memory_free(buffer);
}

static void expect_extremes(double mine, double least, double greatest)
{
    expect_reduction(&mine, &least, sizeof mine, MPI_DOUBLE, MPI_MIN);
    expect_reduction(&mine, &greatest, sizeof mine, MPI_DOUBLE, MPI_MAX);
    const float singles[] = {(float)mine, (float)least, (float)greatest};
    expect_reduction(singles, singles + 1, sizeof *singles, MPI_FLOAT, MPI_MIN);
    expect_reduction(singles, singles + 2, sizeof *singles, MPI_FLOAT, MPI_MAX);
}

static void nan_and_signed_zero(void)
{
    const double values[] = {2, NAN, 5, 9};
    for (int turn = 0; turn < 4; turn++) {
        expect_extremes(values[(rank + turn) % 4], 2, 9);
        expect_extremes(rank == turn ? -0.0 : 0.0, -0.0, 0.0);
        expect_extremes(rank == turn ? 0.0 : -0.0, -0.0, 0.0);
        const float pair[] = {(float)values[(rank + turn) % 4], (float)rank};
        const float greatest[] = {9, (float)((7 - turn) % 4)};
        if (!nccl_is_forced()) /* NCCL lacks it, and the MPI has its own rule for NaN. */
            expect_reduction(pair, greatest, sizeof pair, MPI_2REAL, MPI_MAXLOC);
    }
    if (!nccl_is_forced()) /* It gives a NaN of its own. */
        expect_extremes(NAN, NAN, NAN);
}

/* The switch has these, and they follow the same rule there or do not go there. */
static void half_float_extremes(void)
{
#ifdef MPIX_C_FLOAT16
    enum { ONE = 0x3c00, TWO = 0x4000, HALF_NAN = 0x7e00, MINUS_ZERO = 0x8000 };
    const uint16_t inputs[2][8] = {{HALF_NAN, ONE, MINUS_ZERO, 0, ONE},
                                   {TWO, HALF_NAN, 0, MINUS_ZERO, TWO}};
    const uint16_t results[2][8] = {{TWO, ONE, MINUS_ZERO, MINUS_ZERO, ONE}, {TWO, ONE, 0, 0, TWO}};
    for (int greatest = 0; greatest < 2; greatest++) {
        MPI_Op op = greatest ? MPI_MAX : MPI_MIN;
        memory_t buffer = memory_with(inputs[rank], sizeof *inputs);
        MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 8, MPIX_C_FLOAT16, op, comm);
        EXPECT_OFFLOADED(MPIX_C_FLOAT16, op, "");
        EXPECT_BYTES(buffer.bytes, results[greatest], sizeof *results);
        memory_free(buffer);
    }
#else
    skip("the MPI has no 16-bit float");
#endif
}

static void less_usual_types(void)
{
    const double numbers[][2] = {{1, 2}, {3, 4}}, sum[] = {4, 6}, product[] = {-5, 10};
    expect_reduction(numbers[rank], sum, sizeof sum, MPI_C_DOUBLE_COMPLEX, MPI_SUM);
    expect_reduction(numbers[rank], product, sizeof product, MPI_C_DOUBLE_COMPLEX, MPI_PROD);
    expect_reduction(&(bool){rank == 1}, &(bool){true}, sizeof(bool), MPI_C_BOOL, MPI_LOR);
    const struct {
        double value;
        int index;
    } mine = {5.0, rank}, first = {5.0, 0};
    expect_reduction(&mine, &first, sizeof(double) + sizeof(int), MPI_DOUBLE_INT, MPI_MAXLOC);
    /* Some Fortran compilers write .TRUE. as -1. */
    expect_reduction(&(int){-1}, &(int){-1}, sizeof(int), MPI_LOGICAL, MPI_LAND);
}

static void fortran_kinds(void)
{
    MPI_Datatype real, integer, complex;
    MPI_Type_create_f90_real(15, MPI_UNDEFINED, &real);
    MPI_Type_create_f90_integer(9, &integer);
    MPI_Type_create_f90_complex(6, MPI_UNDEFINED, &complex);
    expect_reduction(&(double){1.5}, &(double){3}, sizeof(double), real, MPI_SUM);
    expect_reduction(&(int){-rank}, &(int){-1}, sizeof(int), integer, MPI_MIN);
    expect_reduction((float[]){0, 2}, (float[]){-4, 0}, 2 * sizeof(float), complex, MPI_PROD);
}

const test_t type_tests[] = {
    {"every_operation", .run = every_operation},
    {"padding_is_untouched", .run = padding_is_untouched},
    {"nan_and_signed_zero", nan_and_signed_zero, .ranks = 4},
    {"less_usual_types", less_usual_types, .ranks = 2},
    {"fortran_kinds", fortran_kinds, .ranks = 2},
    {"half_float_extremes", half_float_extremes, .ranks = 2},
    {0},
};
