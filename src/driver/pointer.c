#include "driver/pointer.h"

#include "base/host_memory.h"
#include "base/util.h"
#include "driver/cuda.h"

/* The queries fail before cuInit and after the driver's shutdown, when all is host memory. */
static uint64_t id_of(uintptr_t address)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    uint64_t id = 0;
    void *value = &id;
    return cuda.PointerGetAttributes(1, &attribute, &value, address) == CUDA_SUCCESS ? id : 0;
}

static memory_t ask_driver(uintptr_t address)
{
    static CUpointer_attribute attributes[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    };
    memory_t memory = {.kind = MEMORY_HOST};
    unsigned type = 0, managed = 0, exportable = 0;
    void *values[] = {&type,           &managed,   &exportable,  &memory.device,
                      &memory.context, &memory.id, &memory.base, &memory.size};

    if (cuda.PointerGetAttributes(COUNT_OF(attributes), attributes, values, address) !=
        CUDA_SUCCESS)
        return memory;
    memory.is_managed = managed;
    if (managed)
        memory.kind = MEMORY_PRIVATE;
    else if (type == CU_MEMORYTYPE_DEVICE)
        memory.kind = exportable ? MEMORY_EXPORTABLE : MEMORY_PRIVATE;
    return memory;
}

/* One attribute costs less than all of them, and is enough for memory that has none. */
static _Thread_local bool expects_attributes;

static bool is_unknown_to_driver(uintptr_t address)
{
    return !expects_attributes && !id_of(address);
}

bool pointers_are_plainly_host(uintptr_t first, uintptr_t second)
{
    bool doubts_first = !is_surely_host_memory(first);
    bool doubts_second = second != first && !is_surely_host_memory(second);
    /* Without a driver, each cuda_is_loaded() takes the loader's lock. One answer serves both. */
    if ((!doubts_first && !doubts_second) || !cuda_is_loaded())
        return true;
    return (!doubts_first || is_unknown_to_driver(first)) &&
           (!doubts_second || is_unknown_to_driver(second));
}

memory_t pointer_query(uintptr_t address)
{
    if (pointers_are_plainly_host(address, address))
        return (memory_t){.kind = MEMORY_HOST};
    memory_t memory = ask_driver(address);
    expects_attributes = memory.id != 0;
    return memory;
}

bool pointer_is_vmm(const memory_t *memory, uintptr_t address)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
    CUmemoryPool pool = NULL;
    void *value = &pool;
    return memory->kind == MEMORY_PRIVATE && !memory->context &&
           cuda.PointerGetAttributes(1, &attribute, &value, address) == CUDA_SUCCESS && !pool;
}

size_t pointer_chunk_left(uintptr_t address)
{
    CUdeviceptr base = 0;
    size_t size = 0;
    bool is_mapped =
        cuda.PointerGetAttribute(&base, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, address) ==
            CUDA_SUCCESS &&
        cuda.PointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_MAPPING_SIZE, address) == CUDA_SUCCESS;
    return is_mapped && address - base < size ? size - (address - base) : 0;
}

bool pointer_is_alive(uintptr_t base, uint64_t id)
{
    return id_of(base) == id;
}
