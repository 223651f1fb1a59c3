/* Preloaded, it makes the MPI claim to be CUDA-aware. */
int MPIX_Query_cuda_support(void);

int MPIX_Query_cuda_support(void)
{
    return 1;
}
