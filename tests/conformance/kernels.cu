/* Kernels with which a test holds a stream up and sees what has run. */

extern "C" __global__ void conformance_mark(volatile int *word, int value)
{
    *word = value;
}

extern "C" __global__ void conformance_wait(const volatile int *gate)
{
    while (*gate == 0) {
    }
}

extern "C" __global__ void conformance_shape(volatile int *words)
{
    words[0] = (int)gridDim.x;
    words[1] = (int)blockDim.x;
}
