/*
 * The control block: host memory that the ranks of one host share. Start-up makes one for all
 * communicators, so that making, using and freeing one needs no message, and no call of the driver:
 * undoing a registration would wait for every kernel of the context.
 *
 * It has no name in any file system, so no other job can open it and a killed job leaves nothing.
 * Only the pages that get touched take memory.
 */
#ifndef SHUNT_TEAM_CONTROL_BLOCK_H
#define SHUNT_TEAM_CONTROL_BLOCK_H

#include <stdalign.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/call.h"
#include "base/log.h"
#include "base/system.h"
#include "base/util.h"
#include "config/settings.h"
#include "driver/gpu.h"

/*
 * A slot is one rank's place in one team, and only that rank writes it. Its three parts lie in
 * separate arrays: a team on host buffers touches only its ballots, and a GPU only the flags.
 */
typedef struct {
    alignas(CACHE_LINE) _Atomic uint64_t word; /* The rank's latest vote. See core/vote.h. */
    _Atomic uint64_t refusals;                 /* A hash of the calls that its MPI has refused. */
    _Atomic uint64_t started;                  /* Its nonblocking calls. See core/decision.h. */
    atomic_bool has_left;                      /* See team_leave(). */
    _Atomic uint64_t process_id;               /* 0 until `process` is written. */
    process_t process;
} ballot_t;

/* The rank, or its kernel, writes this to arrive at a host barrier. See team/barrier.h. */
typedef struct {
    alignas(CACHE_LINE) _Atomic uint64_t word;
} flag_t;

enum { OFFER_BYTES = 2688, DECISIONS_PER_SLOT = 64, ROUND_BYTES = 248 };

/* See team/shared_rounds.h. */
typedef struct {
    _Atomic uint64_t posted;
    unsigned char data[2][ROUND_BYTES];
} round_slot_t;

typedef struct {
    alignas(CACHE_LINE) _Atomic uint64_t default_stream; /* See team/default_stream.h. */
    char abort_message[FAILURE_BYTES];                   /* See team_abort(). */
    alignas(CACHE_LINE) unsigned char offers[2][OFFER_BYTES];
    union {
        _Atomic uint64_t decisions[DECISIONS_PER_SLOT]; /* Any rank writes these. */
        round_slot_t round;                             /* Only a background team has this. */
    };
} slot_data_t;

enum { HOST_SLOT_BYTES = 64 << 10 };

/* Data on its way through host memory. Only the block's first slots have one, to save addresses. */
typedef struct {
    alignas(CACHE_LINE) unsigned char bytes[HOST_SLOT_BYTES];
} host_slot_t;

/* An eager call, as the sender that decided on it has made it. See core/eager.h. */
typedef struct {
    uint64_t vote, refusals;
    int sender, root;
    collective_t collective;
    element_t element;
    op_t op;
    size_t bytes;
} eager_record_t;

enum { RING_LENGTH = 8 };

/* A rank's data for its team's latest eager calls. Few teams need rings, so a block has few. */
typedef struct {
    alignas(CACHE_LINE) _Atomic uint64_t finished; /* The eager calls that the rank is done with. */
    bool has_failed[RING_LENGTH];
    alignas(CACHE_LINE) eager_record_t records[RING_LENGTH]; /* Rank 0's serve the team. */
    alignas(CACHE_LINE) unsigned char data[RING_LENGTH][MAX_EAGER_BYTES];
} ring_t;

/* See team/messages.h. */
typedef struct {
    size_t bytes;
    alignas(CACHE_LINE) unsigned char data[MAX_EAGER_BYTES];
} eager_message_t;

/* A hash table's entry that says which slots a team has. They count from 1, and 0 ends a list. */
typedef struct {
    alignas(CACHE_LINE / 2) _Atomic uint64_t key;
    _Atomic uint32_t next;
    uint32_t next_free;
    uint32_t first_slot, slots;
    atomic_int holders;
    atomic_int aborter;
    atomic_bool has_offered;
    atomic_bool has_large_gather; /* A hint to senders. See note_large_gather(). */
    _Atomic uint16_t arrivals;
    _Atomic uint32_t rings;       /* 1 + the number of the team's first ring, or 0. */
    _Atomic uint64_t eager_calls; /* Their count, and a lock. See core/eager.h. */

    /* These two and `arrivals` serve a queue of open calls. See core/progress.h. */
    _Atomic uint32_t ticket;
    _Atomic uint32_t arrived[(MAX_RANKS + 31) / 32]; /* Each arrival flips the rank's bit. */
} team_entry_t;

/* What the host's ranks know of one GPU. */
typedef struct {
    _Atomic uint64_t gpu;
    _Atomic uint64_t bytes; /* Those that are mapped by default. */
    atomic_int processes;   /* Those whose latest offer was on this GPU. */
} budget_t;

typedef struct {
    uint64_t bytes;
    uint32_t budget;
    atomic_int holders;
} charge_t;

enum { TEAM_BUCKETS = 4096, MAX_BUDGETS = 64, MAX_CHARGES = 16384 };

typedef struct {
    alignas(CACHE_LINE) atomic_bool is_locked;
    uint32_t last_entry, free_entries;
    _Atomic uint32_t warnings;
    _Atomic uint32_t messages_end;                /* No message has had a place from this one on. */
    alignas(CACHE_LINE) _Atomic uint32_t tickets; /* See core/progress.h. */
    alignas(CACHE_LINE) _Atomic uint32_t buckets[TEAM_BUCKETS];
    budget_t budgets[MAX_BUDGETS];
    charge_t charges[MAX_CHARGES]; /* These belong to memory/exports.c. */
} control_header_t;

/* One process's view of a block. */
typedef struct control_block {
    uint64_t id; /* The same in all its processes. */
    size_t slot_count, entry_count, ring_count, message_count;
    process_t self;
    bool sees_processes; /* /proc shows this process all the others. */
    bool is_first;       /* None of its processes had a block before. */

    flag_t *flags;
    ballot_t *ballots;
    slot_data_t *data;
    host_slot_t *host;
    team_entry_t *entries;
    control_header_t *header;
    ring_t *rings;
    eager_message_t *messages;
    _Atomic uint64_t *message_tags;
    bool *is_taken; /* By slot. */
    bool *is_ring_taken;

    /* Private to control_block.c. */
    size_t bytes;
    pthread_mutex_t lock;
    const gpu_t *_Atomic gpu; /* In whose context the flags are registered. */
    budget_t *_Atomic joined; /* The GPU among whose processes this one is counted. */
    bool is_stuck;            /* A registration could not be undone. */
    SLIST_ENTRY(control_block) link;
} control_block_t;

struct team;

/*
 * Collective; succeeds on all ranks or on none. The ranks share the block, unless the team spans
 * hosts, and then each has its own.
 */
shunt_status_t control_block_open(control_block_t **block, const struct team *team,
                                  size_t slot_count, const char *consequence);
/* NULL is allowed. */
void control_block_close(control_block_t *block);

/* Lets the GPU, whose context is current, write the flags, which it finds at *flags. */
shunt_status_t control_block_register(control_block_t *block, const gpu_t *gpu, CUdeviceptr *flags);

/* Finds or claims the GPU's entry. Returns NULL on a host with more GPUs than entries. */
budget_t *control_block_budget(control_block_t *block, const gpu_t *gpu);

/*
 * Counts this process as a user of the GPU, and of no other. Returns how many of the job's
 * processes are, in whatever communicator.
 */
int control_block_share_gpu(control_block_t *block, const gpu_t *gpu);

/* Makes it the host's block, which stays open until control_blocks_close_all(). */
void control_block_keep(control_block_t *block);
/* The latest such block, or NULL. */
control_block_t *control_block_of_host(void);
/* Writes the ids of up to `most` such blocks, the latest first. */
void control_blocks_list(uint64_t ids[], int most);
/* NULL if there is none with that id. */
control_block_t *control_block_find(uint64_t id);
/* Call this before gpu_close_all(). */
void control_blocks_unregister_all(void);
void control_blocks_close_all(void);

/* Faults of the program's that many ranks find at once. */
typedef enum {
    WARNING_SHORT_MESSAGE,
    WARNING_REDUCTIONS_DIFFER,
    WARNING_BYTE_ARITHMETIC,
    WARNING_OPERATION,
    WARNING_OVERLAP,
    WARNING_OUT_OF_STEP,
} warning_t;

/* True for the first of the host's ranks that asks, and only once. */
bool control_block_claim_warning(warning_t warning);

/*
 * A team's slots in a control block, one for each rank. The ranks find them by a key that they all
 * know, so none waits for another.
 */

/* Zeroed, it is closed. */
typedef struct {
    /* By rank. NULL if closed, or if the control block is full. */
    ballot_t *ballots;
    flag_t *flags;
    slot_data_t *data;
    host_slot_t *host;   /* Also NULL, on all ranks, if the host has very many communicators. */
    atomic_int *aborter; /* 1 + the number of a rank that has aborted the team, or 0. */

    const gpu_t *gpu; /* The GPU that can write the flags, if any. */
    CUdeviceptr flags_on_gpu;

    control_block_t *block;
    team_entry_t *entry;
    bool owns_block;
} slots_t;

/*
 * Local. Finds the slots that have this key, or takes zeroed ones. They last until `holders`
 * callers have closed them. If the block is full, all callers get SHUNT_ERROR_UNAVAILABLE. Call
 * slots_close() in any case. A size of 0 gives only the entry.
 */
shunt_status_t slots_join(slots_t *slots, control_block_t *block, uint64_t key, int size,
                          int holders);

/* Call this before writing more than the ballot, so that the slots' next team finds them zeroed. */
static inline void slots_mark_used(const slots_t *slots)
{
    atomic_store_explicit(&slots->entry->has_offered, true, memory_order_relaxed);
}

/* Local. Gives the team a ring for each rank, unless it has them. Fails if the block has too few.
 */
bool slots_take_rings(const slots_t *slots);

/* By rank. The caller has seen slots_take_rings() succeed, on any rank. */
static inline ring_t *slots_rings(const slots_t *slots)
{
    return &slots->block->rings[slots->entry->rings - 1];
}

/* Lets the GPU, whose context is current, write the flags. */
shunt_status_t slots_map_flags(slots_t *slots, const gpu_t *gpu);

void slots_close(slots_t *slots);

#endif
