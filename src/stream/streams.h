/* The streams on which a team's calls overlap. They are made at first use. */
#ifndef SHUNT_STREAM_STREAMS_H
#define SHUNT_STREAM_STREAMS_H

#include "driver/cublaslt.h"
#include "driver/cuda.h"

/* With two, one GEMM fills the SMs that the end of the one before leaves idle. */
enum { GEMM_STREAMS = 2 };

#define GEMM_WORKSPACE_BYTES ((size_t)32 << 20)

/* Zeroed, they are closed. */
typedef struct {
    CUstream communication, copies, gemms[GEMM_STREAMS];
    CUevent event;
    lt_handle_t handle;
    CUdeviceptr workspaces;            /* One for each GEMM stream. */
    struct gemm_choices *gemm_choices; /* One block from malloc(). See gemm/gemm.c. */
} side_streams_t;

/* These work in the current context, and are safe during a capture. */
shunt_status_t side_streams_open(side_streams_t *streams, bool with_gemms);
void side_streams_close(side_streams_t *streams);

/* What `later` gets from now on waits for what `earlier` has so far. */
shunt_status_t side_streams_order(const side_streams_t *streams, CUstream earlier, CUstream later);

#endif
