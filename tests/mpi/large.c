/* Counts past 2^31, which take a little over 2 GiB on each rank, and types of 4 GiB. */
#include "trial.h"

#include <stdlib.h>
#include <string.h>

#if MPI_VERSION >= 4

#define COUNT ((1LL << 31) + 8)

/* The first, the last, and those on both sides of 2^31. */
static const size_t marked[] = {0, (1LL << 31) - 1, 1LL << 31, COUNT - 1};

static void expect_everywhere(const char *bytes, int background)
{
    char *chunk = memset(allocate(16 * MIB), background, 16 * MIB);
    for (size_t i = 0; i < COUNT_OF(marked); i++) {
        EXPECT_BYTES(bytes + marked[i], &(char){(char)(background + 2 * i + 1)}, 1);
        copy((char *)bytes + marked[i], chunk, 1);
    }
    for (size_t at = 0; at < COUNT; at += 16 * MIB)
        EXPECT_BYTES(bytes + at, chunk, COUNT - at < 16 * MIB ? COUNT - at : 16 * MIB);
    free(chunk);
}

static void past_two_to_the_31(void)
{
    memory_t buffer = memory_new(DEVICE, COUNT);
    CUDA(cuMemsetD8((CUdeviceptr)buffer.bytes, (unsigned char)(rank + 1), COUNT));
    for (size_t i = 0; i < COUNT_OF(marked); i++)
        copy(buffer.bytes + marked[i], &(char){(char)(2 * rank + 1 + i)}, 1);
    MPI_Allreduce_c(MPI_IN_PLACE, buffer.bytes, COUNT, MPI_UINT8_T, MPI_SUM, comm);
    EXPECT_REDUCED(MPI_UINT8_T, MPI_SUM, "",
                   .input_bytes = SIZE_MAX); /* Over the default budget. */
    expect_everywhere(buffer.bytes, 3);

    /* Each rank's block for the other goes past the 2^31st byte. */
    const MPI_Count counts[] = {1, 1};
    copy(buffer.bytes, (char[]){(char)(10 + rank), (char)(20 + rank)}, 2);
    MPI_Alltoallv_c(buffer.bytes, counts, (MPI_Aint[]){0, 1}, MPI_BYTE, buffer.bytes + 2, counts,
                    (MPI_Aint[]){COUNT - 3, COUNT - 4}, MPI_BYTE, comm);
    EXPECT(is_offloaded(last_route()));
    EXPECT_BYTES(buffer.bytes + COUNT - 2,
                 ((char[]){(char)(11 + 10 * rank), (char)(10 + 10 * rank)}), 2);
    memory_free(buffer);
}

#else

static void past_two_to_the_31(void)
{
    skip("needs MPI-4");
}

#endif

static char byte_of_row(size_t row)
{
    return (char)(1 + row % 251);
}

static void pack_rows(int rows)
{
    enum { RUN = (1 << 20) - 16, STRIDE = 1 << 20 };
    memory_t send = memory_new(DEVICE, (size_t)rows * STRIDE),
             recv = memory_new(DEVICE, (size_t)rows * RUN);
    CUDA(cuMemsetD8((CUdeviceptr)send.bytes, 0, (size_t)rows * STRIDE));
    CUDA(cuMemsetD8((CUdeviceptr)recv.bytes, 0, (size_t)rows * RUN));
    for (size_t row = 0; row < (size_t)rows; row++)
        CUDA(cuMemsetD8((CUdeviceptr)send.bytes + row * STRIDE, (unsigned char)byte_of_row(row),
                        RUN));
    MPI_Datatype strided, packed;
    MPI_Type_vector(rows, RUN, STRIDE, MPI_BYTE, &strided);
    MPI_Type_contiguous(RUN, MPI_BYTE, &packed);
    MPI_Type_commit(&strided);
    MPI_Type_commit(&packed);
    EXPECT(MPI_Alltoall(send.bytes, 1, strided, recv.bytes, rows, packed, comm) == MPI_SUCCESS);
    EXPECT(is_offloaded(last_route()));
    for (size_t row = 1; row < (size_t)rows; row++)
        EXPECT_BYTES(recv.bytes + row * RUN - 1, ((char[]){byte_of_row(row - 1), byte_of_row(row)}),
                     2);
    MPI_Type_free(&strided);
    MPI_Type_free(&packed);
    memory_free(send);
    memory_free(recv);
}

/* Below that size, the kernels find a word's place with 32-bit arithmetic. */
static void types_around_4_gib(void)
{
    pack_rows(4096);
    pack_rows(4100);
}

const test_t large_tests[] = {
    {"types_around_4_gib", types_around_4_gib, .ranks = 1, .by_name = true},
    {"past_two_to_the_31", past_two_to_the_31, .ranks = 2},
    {0},
};
