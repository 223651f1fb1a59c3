/* One rank's part in one collective, in bytes and free of MPI's types. */
#ifndef SHUNT_BASE_CALL_H
#define SHUNT_BASE_CALL_H

#include "base/element.h"
#include "base/limits.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { ALLREDUCE, ALLGATHERV, REDUCE_SCATTER, COLLECTIVE_COUNT } collective_t;

typedef enum {
    MEMORY_NONE, /* An empty buffer. */
    MEMORY_HOST,
    MEMORY_EXPORTABLE, /* From cudaMalloc: another process can map it. */
    MEMORY_PRIVATE,    /* Pool, managed or VMM memory: only its owner reaches it. */
} memory_kind_t;

/* The allocation that an address lies in. For host memory only `kind` is set. */
typedef struct {
    memory_kind_t kind;
    int device;
    struct CUctx_st *context; /* NULL for pool and VMM memory. */
    uint64_t id;              /* Never reused within a process, unlike the address. */
    uintptr_t base;
    size_t size;
} memory_t;

/* From the lowest byte that the call touches to the highest. */
typedef struct {
    uintptr_t address;
    size_t bytes;
    memory_t memory;
} buffer_t;

typedef struct {
    collective_t collective;
    element_t element;
    op_t op;
    bool in_place;     /* The input lies in the output buffer, and `input` says where. */
    bool shares_ipc;   /* The MPI opens CUDA IPC handles too. */
    size_t data_bytes; /* Of the whole vector. MPI makes it equal on all ranks. */
    size_t bytes;      /* The same, with the padding of its elements. */
    buffer_t input, output;
    size_t piece_bytes[MAX_RANKS];   /* Allgatherv, Reduce_scatter: each rank's share. */
    size_t piece_offsets[MAX_RANKS]; /* Allgatherv: where each share goes in `output`. */
} call_t;

static inline bool memory_on_device(const memory_t *memory)
{
    return memory->kind == MEMORY_EXPORTABLE || memory->kind == MEMORY_PRIVATE;
}

static inline bool memory_holds(const memory_t *memory, uintptr_t address, size_t bytes)
{
    return address >= memory->base && bytes <= memory->size &&
           address - memory->base <= memory->size - bytes;
}

static inline bool buffer_overlaps(const buffer_t *buffer, uintptr_t address, size_t bytes)
{
    return bytes > 0 && buffer->bytes > 0 && address < buffer->address + buffer->bytes &&
           buffer->address < address + bytes;
}

const char *collective_name(collective_t collective);

#endif
