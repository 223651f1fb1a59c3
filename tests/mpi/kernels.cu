/* A test program's own kernels. Each thread does one word. */

extern "C" __global__ void test_fill(int *words, int value, unsigned count)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        words[i] = value;
}

/* From the last word back, since a late copy shows in a buffer's tail. */
extern "C" __global__ void test_copy(int *to, const int *from, unsigned count)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        to[count - 1 - i] = from[count - 1 - i];
}
