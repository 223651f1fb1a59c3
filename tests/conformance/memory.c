/* Allocating device memory, and pinning the host's. */
#include "gpu.h"

static void allocations_are_aligned(void)
{
    for (size_t bytes = 1; bytes < KIB; bytes *= 7)
        EXPECT(new_memory(bytes) % 256 == 0);
}

/* The library goes on after either. */
static void impossible_sizes_do_no_harm(void)
{
    CUdeviceptr address = 0;
    size_t total = 0;
    OK(cuda.DeviceTotalMem(&total, device));
    GIVES(CUDA_ERROR_INVALID_VALUE, cuda.MemAlloc(&address, 0));
    GIVES(CUDA_ERROR_OUT_OF_MEMORY, cuda.MemAlloc(&address, 2 * total));
    OK(cuda.MemFree(new_memory(KIB)));
}

static void managed_memory_needs_its_flag(void)
{
    CUdeviceptr address = 0;
    REFUSED(cuMemAllocManaged(&address, KIB, 0));
}

static void pinned_memory_has_one_address(void)
{
    void *host = NULL;
    CUdeviceptr address = 0;
    OK(cuda.MemHostAlloc(&host, KIB, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    OK(cuda.MemHostGetDevicePointer(&address, host, 0));
    EXPECT(address == (CUdeviceptr)host);
    REFUSED(cuda.MemHostGetDevicePointer(&address, host, 1));
    OK(cuda.MemFreeHost(host));
    EXPECT(pointer_at((CUdeviceptr)host).type == 0);
}

static CUresult pin(char *host, size_t bytes)
{
    return cuda.MemHostRegister(host, bytes,
                                CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
}

static void registrations_do_not_overlap(void)
{
    char *pages = new_pages(3 * MIB), *middle = pages + MIB;
    OK(pin(middle, MIB));
    GIVES(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, pin(middle, MIB));
    REFUSED(pin(pages, 3 * MIB));
    OK(cuda.MemHostUnregister(middle));
    OK(pin(pages, 3 * MIB));
}

static void registrations_end_at_their_base(void)
{
    char *pages = new_pages(2 * MIB);
    OK(pin(pages, 2 * MIB));
    EXPECT(pointer_at((CUdeviceptr)pages).type == CU_MEMORYTYPE_HOST);
    REFUSED(cuda.MemHostUnregister(pages + MIB));
    OK(cuda.MemHostUnregister(pages));
    GIVES(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, cuda.MemHostUnregister(pages));
}

const test_t memory_tests[] = {
    TEST(allocations_are_aligned),
    TEST(impossible_sizes_do_no_harm),
    TEST(managed_memory_needs_its_flag),
    TEST(pinned_memory_has_one_address),
    TEST(registrations_do_not_overlap),
    TEST(registrations_end_at_their_base),
    {0},
};
