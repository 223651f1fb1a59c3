#include "base/host_memory.h"

#include "base/util.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

/* An unlimited stack's stated bounds may take in other mappings, but not this near to its top. */
#define TRUSTED_DEPTH (64 * MIB)

/* glibc's record of the break. sbrk(0) returns it too, but slowly once UCX has hooked it. */
extern void *current_break __asm__("__curbrk");

static uintptr_t first_break = UINTPTR_MAX, data_begin, data_size;

/* The first object is the program itself, which is never unloaded. */
static int note_data(struct dl_phdr_info *program, size_t size, void *unused)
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

__attribute__((constructor)) static void note_program(void)
{
    first_break = (uintptr_t)sbrk(0);
    dl_iterate_phdr(note_data, NULL);
}

/* Both ends are read afresh or fixed, so nothing can have been unmapped in between. */
static bool is_below_break(uintptr_t address)
{
    return address >= first_break && address < (uintptr_t)current_break;
}

typedef struct {
    uintptr_t top;
    size_t depth; /* 0 if the bounds are not to be had. */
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

/* The caller may be a fiber on a stack of its own, so the frame is checked too. */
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
