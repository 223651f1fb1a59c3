/*
 * Linked with the library's own objects, this makes ranks that share a GPU under MPS seem to have
 * H100s of their own on NVLink, so that they use the copy engines. See emulated.h for more.
 */
#include "emulated.h"

#include "memory/heap.h"

#include <assert.h>
#include <string.h>
#include <unistd.h>

/* The linker's --wrap gives these their names. */
bool driver_is_loaded(void) __asm__("__real_cuda_is_loaded");
bool load_and_disguise(void) __asm__("__wrap_cuda_is_loaded");
int count_links(const char *bus_id) __asm__("__wrap_nvml_count_links");
barrier_t real_barrier(const heap_t *heap, bool multicast,
                       uint64_t timeout_ns) __asm__("__real_heap_barrier");
barrier_t make_barrier(const heap_t *heap, bool multicast,
                       uint64_t timeout_ns) __asm__("__wrap_heap_barrier");
emulate_links_t shunt_emulate_links;
hide_sms_t shunt_hide_sms;

enum { H100_LINKS = 18, MOST_MAPPINGS = 1024 };

static cuda_t real;
static const emulated_links_t *links;
static int hidden_sms;

/* The other ranks' memory: each imported handle, and where it is mapped. */
static struct {
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    size_t bytes;
} imports[MOST_MAPPINGS];

void shunt_emulate_links(const emulated_links_t *wanted)
{
    links = wanted;
}

void shunt_hide_sms(int sms)
{
    hidden_sms = sms;
}

int count_links(const char *bus_id)
{
    (void)bus_id;
    return H100_LINKS;
}

/* With this stride, a signal to a partner lands where that partner's own is awaited. */
barrier_t make_barrier(const heap_t *heap, bool multicast, uint64_t timeout_ns)
{
    static_assert(MAX_RANKS * sizeof(uint32_t) + sizeof(pairwise_state_t) <= EMULATED_BARRIER_BYTES,
                  "");
    barrier_t barrier = real_barrier(heap, multicast, timeout_ns);
    if (links) {
        barrier.stride = sizeof(uint32_t);
        barrier.own = links->barrier + MAX_RANKS * barrier.stride;
        barrier.first = barrier.own - barrier.rank * barrier.stride;
    }
    return barrier;
}

static CUresult get_uuid(CUuuid *uuid, CUdevice device)
{
    const pid_t pid = getpid();
    const CUresult result = real.DeviceGetUuid(uuid, device);
    memcpy(uuid, &pid, sizeof pid);
    return result;
}

static CUresult get_attribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    const CUresult result = real.DeviceGetAttribute(value, attribute, device);
    if (result == CUDA_SUCCESS && attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *value -= hidden_sms;
    return result;
}

static CUresult import(CUmemGenericAllocationHandle *handle, void *shared,
                       CUmemAllocationHandleType type)
{
    for (int i = 0; i < MOST_MAPPINGS; i++) {
        if (imports[i].handle || imports[i].bytes)
            continue;
        const CUresult result = real.MemImportFromShareableHandle(handle, shared, type);
        imports[i].handle = result == CUDA_SUCCESS ? *handle : 0;
        return result;
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult map(CUdeviceptr address, size_t bytes, size_t offset,
                    CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    for (int i = 0; i < MOST_MAPPINGS; i++) {
        if (imports[i].handle == handle) {
            imports[i].handle = 0;
            imports[i].address = address;
            imports[i].bytes = bytes;
        }
    }
    return real.MemMap(address, bytes, offset, handle, flags);
}

static CUresult unmap(CUdeviceptr address, size_t bytes)
{
    for (int i = 0; i < MOST_MAPPINGS; i++)
        imports[i].bytes = imports[i].address - address < bytes ? 0 : imports[i].bytes;
    return real.MemUnmap(address, bytes);
}

static bool is_imported(CUdeviceptr address)
{
    for (int i = 0; i < MOST_MAPPINGS; i++) {
        if (address - imports[i].address < imports[i].bytes)
            return true;
    }
    return false;
}

static size_t scaled(size_t bytes, double scale)
{
    return min_size(bytes, round_up((size_t)((double)bytes * scale) + 1, VECTOR_BYTES));
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    if (!links || (!is_imported(from) && !is_imported(to)))
        return real.MemcpyAsync(to, from, bytes, stream);
    ++*links->copies;
    return real.MemcpyAsync(is_imported(to) ? links->inbox : to, links->peers,
                            scaled(bytes, links->scale), stream);
}

static void disguise(void)
{
    real = cuda;
    cuda.DeviceGetUuid = get_uuid;
    cuda.DeviceGetAttribute = get_attribute;
    cuda.MemImportFromShareableHandle = import;
    cuda.MemMap = map;
    cuda.MemUnmap = unmap;
    cuda.MemcpyAsync = copy;
}

bool load_and_disguise(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    return driver_is_loaded() && pthread_once(&once, disguise) == 0;
}
