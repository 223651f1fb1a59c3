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

/*
 * Sets word 1, waits for word 0 to be positive, and sets word 2. It gives up after about 20 s, or
 * after as many milliseconds as word 0 is negative.
 */
extern "C" __global__ void test_wait(volatile int *words)
{
    if (blockIdx.x > 0 || threadIdx.x > 0)
        return;
    words[1] = 1;
    for (int left = words[0] < 0 ? -words[0] : 20000; left > 0 && words[0] <= 0; left--)
        __nanosleep(1000000);
    words[2] = 1;
}
