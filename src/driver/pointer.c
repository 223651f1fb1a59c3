#include "driver/pointer.h"

#include "base/util.h"
#include "driver/cuda.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

/* Queries fail before cuInit and after the driver's shutdown, when only host memory exists. */
static uint64_t buffer_id(uintptr_t address)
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

/*
 * The buffer id alone is cheaper than the full query, and identifies plain host memory. That
 * shortcut is skipped while this thread's last address was one that the driver knew.
 */
static _Thread_local bool last_had_buffer_id;

static bool has_no_buffer_id(uintptr_t address)
{
    return !last_had_buffer_id && !buffer_id(address);
}

bool pointers_are_surely_host(uintptr_t first, uintptr_t second)
{
    bool first_is_unknown = !is_surely_host_memory(first);
    bool second_is_unknown = second != first && !is_surely_host_memory(second);
    /* Until a driver is loaded, cuda_is_loaded() takes the loader's lock, so it is called once. */
    if ((!first_is_unknown && !second_is_unknown) || !cuda_is_loaded())
        return true;
    return (!first_is_unknown || has_no_buffer_id(first)) &&
           (!second_is_unknown || has_no_buffer_id(second));
}

memory_t pointer_query(uintptr_t address)
{
    if (pointers_are_surely_host(address, address))
        return (memory_t){.kind = MEMORY_HOST};
    memory_t memory = ask_driver(address);
    last_had_buffer_id = memory.id != 0;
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

size_t pointer_chunk_bytes_left(uintptr_t address)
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
    return buffer_id(base) == id;
}

/*
 * The reported bounds of an unlimited stack can include other mappings, but only below this depth.
 */
#define TRUSTED_DEPTH (64 * MIB)

/*
 * This is glibc's copy of the program break. sbrk(0) returns it too, but is slow once UCX hooks it.
 */
extern void *current_break __asm__("__curbrk");

static uintptr_t first_break = UINTPTR_MAX, data_begin, data_size;

/* The first object is the program itself, which is never unloaded. */
static int find_static_data(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W) {
            data_begin = program->dlpi_addr + segment->p_vaddr;
            data_size = segment->p_memsz;
        }
    }
    return 1;
}

__attribute__((constructor)) static void find_program_memory(void)
{
    first_break = (uintptr_t)sbrk(0);
    dl_iterate_phdr(find_static_data, NULL);
}

/* The lower bound is fixed and the upper one is current, so everything in between is mapped. */
static bool is_below_break(uintptr_t address)
{
    return address >= first_break && address < (uintptr_t)current_break;
}

typedef struct {
    uintptr_t top;
    size_t depth; /* 0 if the bounds are unknown. */
    bool asked;
} stack_bounds_t;

static stack_bounds_t find_stack(void)
{
    stack_bounds_t stack = {.asked = true};
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return stack;
    if (pthread_attr_getstack(&attributes, &bottom, &size) == 0)
        stack = (stack_bounds_t){(uintptr_t)bottom + size, min_size(size, TRUSTED_DEPTH), true};
    pthread_attr_destroy(&attributes);
    return stack;
}

/* The caller may be a fiber with its own stack, so its frame must also lie within the bounds. */
static bool is_in_live_frames(uintptr_t address)
{
    static _Thread_local stack_bounds_t stack;
    if (!stack.asked)
        stack = find_stack();
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    return stack.top - frame <= stack.depth && address >= frame && address < stack.top;
}

bool is_surely_host_memory(uintptr_t address)
{
    return is_in_live_frames(address) || address - data_begin < data_size ||
           is_below_break(address);
}

bool page_is_resident(uintptr_t address)
{
    unsigned char state = 0;
    return mincore((void *)round_down(address, (size_t)getpagesize()), 1, &state) == 0 && state & 1;
}

bool byte_may_be_readable(uintptr_t address)
{
    char byte;
    const struct iovec to = {&byte, 1}, from = {(void *)address, 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
}
