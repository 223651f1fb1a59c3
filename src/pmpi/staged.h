/*
 * A call whose device buffers are replaced by staging buffers in host memory. A staging buffer has
 * the layout of the program's buffer, or else holds its data packed. It refers to none of the
 * call's arguments, so it can outlive them.
 */
#ifndef SHUNT_PMPI_STAGED_H
#define SHUNT_PMPI_STAGED_H

#include "memory/staging.h"
#include "memory/transfer.h"
#include "pmpi/buffers.h"
#include "pmpi/datatype/cache.h"

typedef struct {
    uintptr_t origin;
    int64_t extent;
    size_t bytes;
    cached_type_t *type; /* NULL if the block is one run of bytes from its origin. */
    size_t offset;       /* In the packed data. */
    size_t table_offset; /* If not 0, the kernel finds the layout's children there. */
} staged_block_t;

typedef struct {
    int block_count; /* 0 if the buffer is not staged. */
    staged_block_t *blocks, only_block;
    memory_t memory; /* The allocation that holds all blocks, or else zeroed. */
    CUcontext context;
    gpu_t *gpu; /* NULL if Shunt's state for the context cannot be made. Staging works without. */
    CUstream stream; /* It has transfers that have not been waited for, unless it is NULL. */
    bool has_mark;   /* See staged_mark_default_stream(). */

    uintptr_t shift; /* Unless it is packed, a byte's staging address minus its own address. */

    bool is_packed, is_pinned;
    uintptr_t packed;
    int_array_t displacements; /* These two are the MPI's arguments for the packed data. */
    MPI_Datatype *types;
} staged_buffer_t;

typedef struct {
    staging_t staging;
    staged_buffer_t input, output;
    bool in_place;       /* The two buffers are one. */
    bool loads_output;   /* What the call leaves unwritten must be copied back unchanged. */
    bool stores_message; /* The status says how much of the output is written. */
} staged_call_t;

typedef enum {
    STAGE_PAGEABLE, /* These two keep the layouts. */
    STAGE_PINNED,
    STAGE_PACKED, /* Pinned, and packed where that saves copies or memory. */
} staging_mode_t;

/* Stages the operands that are on a device. Call staged_close() afterwards, even if this fails. */
shunt_status_t staged_open(staged_call_t *staged, const arguments_t *arguments,
                           const buffers_t *buffers, staging_mode_t mode);
void staged_close(staged_call_t *staged);

/* Has the MPI make the call on the staging buffers, and returns its error code. */
int staged_forward(const staged_call_t *staged, const arguments_t *arguments);

/* Whether the kernel moves a packed block faster than copies do. */
bool staged_block_suits_kernel(const staged_block_t *block);

/* Visits the runs of the block's first `bytes`. */
void staged_block_visit(const staged_block_t *block, size_t bytes, run_visitor_t *visit,
                        void *context);

/* The rest is in staged_transfer.c. */

/* Has the next staged_store() follow only the work that the default stream has now. */
void staged_mark_default_stream(staged_call_t *staged);

/* Whether the MPI has written any output to be stored, if the call has ended with `code`. */
bool staged_has_output(const staged_call_t *staged, int code);

/*
 * These enqueue the transfers before and after the MPI's call. They are ordered after the program's
 * work on the default stream. Call staged_await() afterwards, even if they fail.
 */
shunt_status_t staged_load(staged_call_t *staged);
shunt_status_t staged_store(staged_call_t *staged, const MPI_Status *status);

/* Returns `enqueued` if that is a failure, and otherwise how the transfers have ended. */
shunt_status_t staged_await(staged_call_t *staged, shunt_status_t enqueued);

/* Transfers one of the two buffers, and waits. */
shunt_status_t staged_copy(staged_buffer_t *buffer, direction_t direction);

#endif
