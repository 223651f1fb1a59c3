#include "driver/pointer.h"

#include "base/util.h"
#include "driver/cuda.h"

memory_t pointer_query(uintptr_t address)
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

    /* The query fails before cuInit and after the driver's shutdown, when all is host memory. */
    if (!cuda_is_loaded() || cuda.PointerGetAttributes(COUNT_OF(attributes), attributes, values,
                                                       address) != CUDA_SUCCESS)
        return memory;
    if (managed)
        memory.kind = MEMORY_PRIVATE;
    else if (type == CU_MEMORYTYPE_DEVICE)
        memory.kind = exportable ? MEMORY_EXPORTABLE : MEMORY_PRIVATE;
    return memory;
}

bool pointer_is_alive(uintptr_t base, uint64_t id)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    uint64_t current = 0;
    void *value = &current;
    return cuda.PointerGetAttributes(1, &attribute, &value, base) == CUDA_SUCCESS && current == id;
}
