/*
 * makecontext starts each fiber once. After that they switch with the compiler's own longjmp, which
 * makes no system call, and which neither the sanitizers nor _FORTIFY_SOURCE forbid to change
 * stacks.
 */
#include "fibers.h"

#include "world.h"

#include <sys/mman.h>
#include <ucontext.h>

/* Not a power of two, with which the tops of all stacks would share a few sets of the caches. */
#define STACK_BYTES (((size_t)64 << 10) + 576)

enum { STEPS_IN_A_TURN = 64, WARP_THREADS = 32, MAX_FIBERS = MAX_CLUSTER_SIZE * MAX_BLOCK_THREADS };

typedef void *resumption_t[5];

typedef struct {
    resumption_t resume;
    bool started, synced, waits_for_warp, finished;
} fiber_t;

typedef struct {
    resumption_t scheduler;
    char *stacks;
    fiber_t fibers[MAX_FIBERS];
    unsigned running, count; /* An index into `fibers`, and the number in use. */
    unsigned char warp_arrivals[MAX_FIBERS / WARP_THREADS];
    void (*body)(void **);
    void **arguments;
    sim_place_t place;
    unsigned steps; /* Of the running thread, in this turn. */
    bool abandoned, backwards;
} block_t;

static _Thread_local block_t *block;

/* The jump may not be in the function that it goes back to. */
__attribute__((noinline, noreturn)) static void jump_to(resumption_t place)
{
    __builtin_longjmp(place, 1);
}

const sim_place_t *sim_place(void)
{
    return &block->place;
}

static void end_turn(void)
{
    if (!__builtin_setjmp(block->fibers[block->running].resume))
        jump_to(block->scheduler);
}

void sim_block_sync(void)
{
    block->fibers[block->running].synced = true;
    end_turn();
}

void sim_warp_sync(void)
{
    const unsigned warp = block->running / WARP_THREADS;
    block->fibers[block->running].waits_for_warp = true;
    if (++block->warp_arrivals[warp] == WARP_THREADS) {
        block->warp_arrivals[warp] = 0;
        for (unsigned lane = 0; lane < WARP_THREADS; lane++)
            block->fibers[warp * WARP_THREADS + lane].waits_for_warp = false;
    }
    end_turn();
}

void sim_yield(void)
{
    end_turn();
}

void fibers_step(void)
{
    if (++block->steps == STEPS_IN_A_TURN)
        end_turn();
}

void fibers_abandon(void)
{
    block->abandoned = true;
    jump_to(block->scheduler);
}

static void fiber_main(void)
{
    for (;;) {
        block->body(block->arguments);
        block->fibers[block->running].finished = true;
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
    sim_place_t *place = &block->place;
    const unsigned member = place->members > 1 ? thread / place->threads : 0;
    place->block += member - place->member;
    place->member = member;
    place->thread = thread - member * place->threads;
    block->running = thread;
    block->steps = 0;
    if (__builtin_setjmp(block->scheduler))
        return;
    if (block->fibers[block->running].started)
        jump_to(block->fibers[block->running].resume);
    start(block->running);
}

static void prepare(void)
{
    block = allocate(sizeof *block);
    block->stacks = mmap(NULL, MAX_FIBERS * STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(block->stacks != MAP_FAILED, "mmap of fiber stacks");
}

/* Gives a turn to each thread that is not at a sync. Returns whether any has yet to reach one. */
static bool run_turns(void)
{
    bool is_behind = false;
    for (unsigned i = 0; i < block->count && !block->abandoned; i++) {
        unsigned thread = block->backwards ? block->count - 1 - i : i;
        if (!block->fibers[thread].synced && !block->fibers[thread].waits_for_warp)
            resume(thread);
        is_behind |= !block->fibers[thread].synced;
    }
    return is_behind && !block->abandoned;
}

/* Runs every thread to its next sync. Returns whether any has yet to finish. */
static bool run_round(void)
{
    bool unfinished = false;
    for (unsigned thread = 0; thread < block->count; thread++)
        block->fibers[thread].synced = block->fibers[thread].finished;
    while (run_turns())
        continue;
    for (unsigned thread = 0; thread < block->count; thread++)
        unfinished |= !block->fibers[thread].finished;
    return unfinished && !block->abandoned;
}

bool fibers_run_cluster(void (*body)(void **), void **arguments, sim_place_t place)
{
    if (!block)
        prepare();
    block->body = body;
    block->arguments = arguments;
    block->place = place;
    block->count = place.threads * place.members;
    block->backwards = !block->backwards; /* No kernel may depend on its threads' order. */
    for (unsigned thread = 0; thread < block->count; thread++)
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
        require(munmap(block->stacks, MAX_FIBERS * STACK_BYTES) == 0, "munmap");
    free(block);
    block = NULL;
}
