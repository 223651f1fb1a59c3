#include "gpu.h"

#include "kernels/embed.h"

#include <stdlib.h>
#include <string.h>

EMBED_FILE(test_image, "tests/mpi/kernels.fatbin");
extern const char test_image[];

CUdevice device;
CUcontext context;
static CUmodule module;

int gpu_count(void)
{
    int count;
    CUDA(cuDeviceGetCount(&count));
    return count;
}

bool gpu_has_mps(void)
{
    int value = 0; /* An older driver lacks the attribute. */
    return cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device) == CUDA_SUCCESS &&
           value;
}

int lowest_rank_on_my_gpu(void)
{
    CUuuid uuids[MAX_TEST_RANKS], mine;
    CUDA(cuDeviceGetUuid_v2(&mine, device));
    PMPI_Allgather(&mine, sizeof mine, MPI_BYTE, uuids, sizeof mine, MPI_BYTE, comm);
    int lowest = 0;
    while (memcmp(&uuids[lowest], &mine, sizeof mine) != 0)
        lowest++;
    return lowest;
}

void gpu_open(void)
{
    if (context)
        return;
    CUDA(cuInit(0));
    CUDA(cuDeviceGet(&device, rank % gpu_count()));
    CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CUDA(cuCtxSetCurrent(context));
}

void gpu_close(void)
{
    if (module)
        CUDA(cuModuleUnload(module));
    if (context)
        CUDA(cuDevicePrimaryCtxRelease(device));
    module = NULL;
    context = NULL;
}

void gpu_reset(void)
{
    CUDA(cuDevicePrimaryCtxReset(device));
    module = NULL;
    gpu_close();
}

CUcontext gpu_create_context(void)
{
    CUcontext own;
#if CUDA_VERSION >= 13000
    CUDA(cuCtxCreate(&own, NULL, 0, device));
#else
    CUDA(cuCtxCreate(&own, 0, device));
#endif
    return own;
}

void gpu_launch(const char *kernel, unsigned count, CUstream stream, void **arguments)
{
    CUfunction function;
    if (!module)
        CUDA(cuModuleLoadData(&module, test_image));
    CUDA(cuModuleGetFunction(&function, module, kernel));
    CUDA(
        cuLaunchKernel(function, (count + 255) / 256, 1, 1, 256, 1, 1, 0, stream, arguments, NULL));
}

static CUdeviceptr vmm_new(size_t size)
{
    const CUmemLocation location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
    const CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    const CUmemAccessDesc access = {location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr base;
    CUDA(cuMemAddressReserve(&base, size, 0, 0, 0));
    for (size_t offset = 0; offset < size; offset += VMM_CHUNK) {
        CUmemGenericAllocationHandle chunk;
        CUDA(cuMemCreate(&chunk, VMM_CHUNK, &properties, 0));
        CUDA(cuMemMap(base + offset, VMM_CHUNK, 0, chunk, 0));
        CUDA(cuMemRelease(chunk));
    }
    CUDA(cuMemSetAccess(base, size, &access, 1));
    return base;
}

memory_t memory_new(kind_t kind, size_t size)
{
    CUdeviceptr address = 0;
    void *host = NULL;
    if (kind == VMM)
        size = (size + VMM_CHUNK - 1) / VMM_CHUNK * VMM_CHUNK;

    /* Beside a CUDA-aware MPI, Shunt maps only allocations that have a block to themselves. */
    if (kind == DEVICE)
        CUDA(cuMemAlloc(&address,
                        size < 2 * MIB && strcmp(fallback_route(), "mpi") == 0 ? 2 * MIB : size));
    else if (kind == POOL)
        CUDA(cuMemAllocAsync(&address, size, NULL));
    else if (kind == MANAGED)
        CUDA(cuMemAllocManaged(&address, size, CU_MEM_ATTACH_GLOBAL));
    else if (kind == VMM)
        address = vmm_new(size);
    else if (kind == PINNED)
        CUDA(cuMemAllocHost(&host, size));
    else
        host = allocate(size);
    CUDA(cuStreamSynchronize(NULL));
    return (memory_t){host ? host : (void *)address, size, kind};
}

void memory_free(memory_t memory)
{
    CUdeviceptr address = (CUdeviceptr)memory.bytes;
    if (memory.kind == DEVICE || memory.kind == MANAGED) {
        CUDA(cuMemFree(address));
    } else if (memory.kind == POOL) {
        CUDA(cuMemFreeAsync(address, NULL));
    } else if (memory.kind == VMM) {
        CUDA(cuMemUnmap(address, memory.size));
        CUDA(cuMemAddressFree(address, memory.size));
    } else if (memory.kind == PINNED) {
        CUDA(cuMemFreeHost(memory.bytes));
    } else {
        free(memory.bytes);
    }
}

memory_t memory_with(const void *host, size_t size)
{
    memory_t memory = memory_new(DEVICE, size);
    copy(memory.bytes, host, size);
    return memory;
}

static bool is_managed(const void *address)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_IS_MANAGED;
    unsigned answer = 0;
    CUDA(cuPointerGetAttributes(1, &attribute, (void *[]){&answer}, (CUdeviceptr)address));
    return answer;
}

void copy(void *to, const void *from, size_t size)
{
    CUDA(cuMemcpy((CUdeviceptr)to, (CUdeviceptr)from, size));
    if (size > 0 && is_managed(to))
        CUDA(cuMemPrefetchAsync_v2((CUdeviceptr)to, size,
                                   (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, device}, 0, NULL));
    CUDA(cuStreamSynchronize(NULL));
}

void check_bytes(const void *actual, const void *expected, size_t size, const char *file, int line)
{
    unsigned char *found = allocate(size);
    const unsigned char *wanted = expected;
    copy(found, actual, size);
    if (memcmp(found, wanted, size) != 0) {
        size_t i = 0;
        while (found[i] == wanted[i])
            i++;
        fail_at(file, line, "byte %zu of %zu is %#x, not %#x", i, size, found[i], wanted[i]);
    }
    free(found);
}
