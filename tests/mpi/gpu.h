/* This rank's GPU, and memory of every kind on it. */
#ifndef TESTS_GPU_H
#define TESTS_GPU_H

#include "harness.h"

extern CUdevice device;
extern CUcontext context;

/* Makes the primary context of GPU (rank mod count) current. Does nothing the second time. */
void gpu_open(void);
void gpu_close(void);

/* What cudaDeviceReset does. All memory must have been freed. */
void gpu_reset(void);

int gpu_count(void);
bool gpu_has_mps(void);

/* Collective over `comm`. It goes by UUID, since ranks may number their GPUs differently. */
int lowest_rank_on_my_gpu(void);

/* One that is not the primary, and is made current. */
CUcontext gpu_create_context(void);

/* A kernel of kernels.cu, over `count` threads. */
void gpu_launch(const char *kernel, unsigned count, CUstream stream, void **arguments);

typedef enum { DEVICE, POOL, MANAGED, VMM, PAGEABLE, PINNED, MEMORY_KINDS } kind_t;

/* VMM memory is in chunks of this size, back to back, which cannot be exported. */
#define VMM_CHUNK (2 * MIB)

typedef struct {
    char *bytes;
    size_t size;
    kind_t kind;
} memory_t;

memory_t memory_new(kind_t kind, size_t size);
void memory_free(memory_t memory);

/* Device memory that holds a copy of the given bytes. */
memory_t memory_with(const void *host, size_t size);

/* Between any two kinds of memory. Returns when the bytes have arrived, which in managed memory is
 * on the GPU. */
void copy(void *to, const void *from, size_t size);

void check_bytes(const void *actual, const void *expected, size_t size, const char *file, int line);
#define EXPECT_BYTES(actual, expected, size) check_bytes(actual, expected, size, __FILE__, __LINE__)

#endif
