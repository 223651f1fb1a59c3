/*
 * makecontext starts each fiber once. After that they switch with _longjmp, which unlike
 * swapcontext makes no system call. The fortified _longjmp refuses to change stacks.
 */
#undef _FORTIFY_SOURCE

#include "fibers.h"

#include "world.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#define STACK_BYTES ((size_t)64 << 10)

typedef struct {
    jmp_buf resume;
    bool started, finished;
} fiber_t;

typedef struct {
    jmp_buf scheduler;
    char *stacks;
    fiber_t fibers[MAX_BLOCK_THREADS];
    void (*body)(void **);
    void **arguments;
    sim_place_t place;
    bool abandoned, backwards;
} block_t;

static _Thread_local block_t *block;

const sim_place_t *sim_place(void)
{
    return &block->place;
}

void sim_block_sync(void)
{
    if (!_setjmp(block->fibers[block->place.thread].resume))
        _longjmp(block->scheduler, 1);
}

void fibers_abandon(void)
{
    block->abandoned = true;
    _longjmp(block->scheduler, 1);
}

static void fiber_main(void)
{
    for (;;) {
        block->body(block->arguments);
        block->fibers[block->place.thread].finished = true;
        sim_block_sync();
    }
}

static void start(unsigned thread)
{
    ucontext_t context;
    require(getcontext(&context) == 0, "getcontext");
    context.uc_stack = (stack_t){block->stacks + thread * STACK_BYTES, 0, STACK_BYTES};
    context.uc_link = NULL;
    makecontext(&context, fiber_main, 0);
    block->fibers[thread].started = true;
    require(setcontext(&context) == 0, "setcontext");
}

static void resume(unsigned thread)
{
    block->place.thread = thread;
    if (_setjmp(block->scheduler))
        return;
    if (block->fibers[block->place.thread].started)
        _longjmp(block->fibers[block->place.thread].resume, 1);
    start(block->place.thread);
}

static void prepare(void)
{
    block = allocate(sizeof *block);
    block->stacks = mmap(NULL, MAX_BLOCK_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(block->stacks != MAP_FAILED, "mmap of fiber stacks");
}

/* Runs every thread to its next sync. Returns whether any has yet to finish. */
static bool run_round(void)
{
    bool unfinished = false;
    for (unsigned i = 0; i < block->place.threads && !block->abandoned; i++) {
        unsigned thread = block->backwards ? block->place.threads - 1 - i : i;
        if (!block->fibers[thread].finished)
            resume(thread);
        unfinished |= !block->fibers[thread].finished;
    }
    return unfinished && !block->abandoned;
}

bool fibers_run_block(void (*body)(void **), void **arguments, sim_place_t place)
{
    if (!block)
        prepare();
    block->body = body;
    block->arguments = arguments;
    block->place = place;
    block->backwards = !block->backwards; /* No kernel may depend on its threads' order. */
    for (unsigned thread = 0; thread < place.threads; thread++)
        block->fibers[thread].finished = false;
    while (run_round())
        continue;
    if (!block->abandoned)
        return true;
    fibers_release();
    return false;
}

void fibers_release(void)
{
    if (block)
        require(munmap(block->stacks, MAX_BLOCK_THREADS * STACK_BYTES) == 0, "munmap");
    free(block);
    block = NULL;
}
