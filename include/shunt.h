/**
 * Shunt makes MPI collectives on GPU buffers fast, and a program needs no header for that. This one
 * is for programs that can change a few lines. It has symmetric memory, collectives that are
 * enqueued on a CUDA stream and can be captured in a graph, and GEMMs that overlap them.
 *
 * Include <mpi.h> first to get the function that takes a communicator. Fortran has the same in the
 * module `shunt`.
 */
#ifndef SHUNT_H
#define SHUNT_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Status ---- */

/** After anything but SHUNT_OK, shunt_last_error() has the details. */
typedef enum {
    SHUNT_OK = 0,
    SHUNT_ERROR_ARGUMENT = 1,
    SHUNT_ERROR_NO_MEMORY = 2,   /**< On the host or on the GPU. */
    SHUNT_ERROR_SYSTEM = 3,      /**< A system call failed. */
    SHUNT_ERROR_DRIVER = 4,      /**< A CUDA, NCCL or cuBLASLt call failed. */
    SHUNT_ERROR_BOOTSTRAP = 5,   /**< An MPI call or a callback failed. */
    SHUNT_ERROR_OTHER_RANK = 6,  /**< A collective function failed on another rank. */
    SHUNT_ERROR_UNAVAILABLE = 7, /**< The team has no route for stream calls, or no cuBLASLt. */
    SHUNT_ERROR_DEAD = 8,        /**< See shunt_team_status(). */
} shunt_status_t;

/** One line on the calling thread's latest failure. It lasts until the thread's next Shunt call. */
const char *shunt_last_error(void);

/**
 * The route of the calling thread's latest MPI call that is a collective with buffers, or completed
 * an offloaded one, or was staged or refused: "nvls", "peer", "nccl", "staged" or "mpi", and ""
 * before the first. The string is static.
 */
const char *shunt_last_route(void);

/**
 * Why that call took its route, in the words of the report ("host buffer", "user operation"), or
 * "" if it was offloaded on the buffers where they lie. The string is static.
 */
const char *shunt_last_reason(void);

/* ---- Teams ---- */

/**
 * A group of ranks. They make its calls in the same order, one thread at a time.
 *
 * Making a team blocks, and must not happen during a graph capture. If every rank has a current
 * CUDA context, the team is set up for stream calls in it: it gets SHUNT_HEAP_SIZE bytes of scratch
 * on each GPU, or an NCCL communicator where the GPUs cannot map each other's memory. A team that
 * cannot be is made all the same, and its stream calls say why they are unavailable.
 */
typedef struct shunt_team shunt_team_t;

#ifdef MPI_VERSION
/**
 * Collective over the intracommunicator `comm`, which may be freed afterwards. Destroy the team
 * before MPI_Finalize. On failure *team is untouched.
 */
shunt_status_t shunt_team_create(MPI_Comm comm, shunt_team_t **team);
#endif

/**
 * Blocking collectives on host memory, by any means. Each returns 0 for success. After a failure
 * this rank calls neither again for the team or its parts, and whatever needs them returns
 * SHUNT_ERROR_BOOTSTRAP. It is up to the callbacks to end the other ranks' waits.
 */
typedef struct {
    int rank, size;
    void *context; /**< Passed to the functions, until the team and all its parts are destroyed. */
    /** `all` gets every rank's `bytes` bytes, in rank order. */
    int (*allgather)(void *context, const void *mine, void *all, size_t bytes);
    int (*barrier)(void *context);
} shunt_callbacks_t;

/** Collective. As shunt_team_create(), for a program that need not have called MPI_Init. */
shunt_status_t shunt_team_create_from(const shunt_callbacks_t *callbacks, shunt_team_t **team);

/**
 * Collective. *part is a team of the ranks that give the same `colour`, which is 0 or more, ordered
 * by `key` and then by rank. It may outlive `team`.
 *
 * Callbacks reach only all their ranks at once. So on the parts of a team made from them, the calls
 * that block (split, destroy, shunt_malloc and shunt_free) are made by all those ranks together,
 * each on its own part. Stream calls involve no rank outside the part.
 */
shunt_status_t shunt_team_split(shunt_team_t *team, int colour, int key, shunt_team_t **part);

/**
 * Collective. Waits for the work of the team's context, and frees the team with its remaining
 * shunt_malloc() memory. Destroy the graphs that hold its calls first, executable ones too: NCCL
 * keeps its communicator until they are gone. NULL is allowed.
 */
void shunt_team_destroy(shunt_team_t *team);

/** These two give -1 for NULL. */
int shunt_team_rank(const shunt_team_t *team);
int shunt_team_size(const shunt_team_t *team);

/** The route of the team's latest stream call: "nvls", "peer" or "nccl", and "" before the first.
 */
const char *shunt_team_route(const shunt_team_t *team);

/**
 * How long this rank's GPU waits for another's in the calls that are made or captured from now on.
 * It starts as SHUNT_BARRIER_TIMEOUT, ten minutes by default: a peer may be writing a checkpoint.
 */
shunt_status_t shunt_team_set_timeout(shunt_team_t *team, double seconds);

/**
 * SHUNT_ERROR_DEAD once a wait has run out, or a call has failed after enqueuing a part of its
 * work. It does not block. A call's result can be trusted if this is SHUNT_OK after the call has
 * run. A dead team's queued calls and graphs end without waiting, their outputs are undefined, and
 * it can only be destroyed.
 */
shunt_status_t shunt_team_status(shunt_team_t *team);

/** cudaStream_t and CUstream. NULL is the legacy default stream. */
typedef struct CUstream_st *shunt_stream_t;

/**
 * Waits for a stream of the team's context, and returns shunt_team_status(). NCCL's kernels have no
 * time limit of their own, so on that route only this wait applies it.
 */
shunt_status_t shunt_team_synchronize(shunt_team_t *team, shunt_stream_t stream);

/* ---- Symmetric memory ---- */

/**
 * Collective, with the same size on every rank. Allocates symmetric memory on the GPU of the
 * current CUDA context: device memory that the team's other ranks have mapped already. MPI
 * collectives among these ranks make no copy of it, and can use multicast on it when all pass the
 * same offset into it. Other offsets are right too. For stream calls see SHUNT_SYMMETRIC.
 *
 * The size is rounded up to the driver's granularity, which can be 512 MiB with multicast, so make
 * few allocations. Where the ranks cannot map each other's memory, the result is ordinary device
 * memory. It succeeds on all ranks or on none; on failure *memory is untouched.
 */
shunt_status_t shunt_malloc(shunt_team_t *team, size_t size, void **memory);

/**
 * Collective, for the same allocation on every rank, or NULL on every rank. Waits for the work of
 * the memory's context, as cudaFree does.
 */
shunt_status_t shunt_free(shunt_team_t *team, void *memory);

/* ---- Stream calls ----
 *
 * Each enqueues its work on `stream`, which belongs to the team's context, and returns without
 * waiting for the GPU. It may be captured in a graph, and the graph replayed any number of times.
 *
 * - A team's calls must run one after another, and in the same order on all ranks. Shunt orders
 *   calls that are made on different streams, unless they are in different graphs or only one is in
 *   a graph. Calls that are to run at once need teams of their own.
 * - The GEMM calls and shunt_alltoallv_pipelined() use streams of the team's own. Once a capture
 *   has one of these calls, they may give SHUNT_ERROR_ARGUMENT outside that capture until it ends.
 * - Buffers are device memory of any kind on the team's GPU, aligned to their elements. Counts are
 *   in elements. Arrays of counts are host memory, by rank, and are not read after the return.
 * - The type, the operation, the options and what the ranks send each other must agree. No rank can
 *   check that. Ranks that disagree get wrong results, or wait until the team is dead.
 * - After SHUNT_ERROR_ARGUMENT nothing has been enqueued, and the call can be made again. After
 *   another failure, shunt_team_status() tells whether that is so.
 * - All ranks get the same bits. docs/routes.md says what a reduction computes.
 */

typedef enum {
    SHUNT_INT8 = 0,
    SHUNT_UINT8 = 1,
    SHUNT_INT32 = 2,
    SHUNT_UINT32 = 3,
    SHUNT_INT64 = 4,
    SHUNT_UINT64 = 5,
    SHUNT_FP16 = 6,
    SHUNT_BF16 = 7,
    SHUNT_FP32 = 8,
    SHUNT_FP64 = 9,
} shunt_type_t;

typedef enum { SHUNT_SUM = 0, SHUNT_PROD = 1, SHUNT_MIN = 2, SHUNT_MAX = 3 } shunt_op_t;

/**
 * A flag by which all ranks promise that the buffers which other ranks touch, as each call lists
 * them, lie at the same offsets of the same shunt_malloc() memory of this team. Large messages then
 * move with no copy through the scratch.
 */
#define SHUNT_SYMMETRIC 1

/**
 * A flag by which all ranks promise that their GEMMs have the same k. Where the reduction follows
 * the GEMM, Shunt can then cut the chunks to suit the ratio of the two, and hides more.
 */
#define SHUNT_EQUAL_K 2

/** Zeroed, or NULL in its place, it leaves everything to Shunt. */
typedef struct {
    int flags;
    /**
     * The most SMs that communication takes at a time. NCCL chooses its own, and so does the one
     * kernel for messages of up to 64 KiB between two ranks, which has up to 32 blocks.
     */
    int sms;
    /**
     * For the GEMM calls: into how many parts each shard, or C, is cut. A part may take a GEMM for
     * each rank. If this is 0, Shunt overlaps only where that should pay, which it does not on a
     * GPU that ranks share.
     */
    int chunks;
    int reserved[5]; /**< 0. */
} shunt_options_t;

/** `recv` may be `send`. Symmetric: both. */
shunt_status_t shunt_allreduce(shunt_team_t *team, const void *send, void *recv, size_t count,
                               shunt_type_t type, shunt_op_t op, const shunt_options_t *options,
                               shunt_stream_t stream);

/**
 * Rank r's counts[r] elements go to displacements[r] of `recv`, or follow each other if that array
 * is NULL. `send` may be this rank's own place there. Symmetric: `recv`, with equal displacements.
 */
shunt_status_t shunt_allgatherv(shunt_team_t *team, const void *send, void *recv,
                                const size_t counts[], const size_t displacements[],
                                shunt_type_t type, const shunt_options_t *options,
                                shunt_stream_t stream);

/**
 * `send` holds a piece for each rank in turn, and rank r gets the counts[r] elements of its own.
 * `recv` may be that piece of `send`. Symmetric: `send`.
 */
shunt_status_t shunt_reduce_scatter(shunt_team_t *team, const void *send, void *recv,
                                    const size_t counts[], shunt_type_t type, shunt_op_t op,
                                    const shunt_options_t *options, shunt_stream_t stream);

/**
 * As MPI_Alltoallv, but not in place. Blocks follow each other where displacements are NULL.
 * Symmetric: `recv`, with equal receive displacements.
 */
shunt_status_t shunt_alltoallv(shunt_team_t *team, const void *send, const size_t send_counts[],
                               const size_t send_displacements[], void *recv,
                               const size_t recv_counts[], const size_t recv_displacements[],
                               shunt_type_t type, const shunt_options_t *options,
                               shunt_stream_t stream);

/**
 * Enqueues the caller's work on a block of `count` elements from rank `from`, on `stream`, where
 * the block is ready. The block stays valid for the work enqueued there before the return. It may
 * make no call on the team. Any result but 0 leaves the team dead.
 */
typedef int shunt_unpack_t(void *context, int from, const void *block, size_t count,
                           shunt_stream_t stream);

/** The device memory that shunt_alltoallv_pipelined() needs for these receive counts. */
shunt_status_t shunt_alltoallv_scratch(const shunt_team_t *team, const size_t recv_counts[],
                                       shunt_type_t type, size_t *bytes);

/**
 * An all-to-all that hands over each block as it arrives, while the next is on its way. `unpack` is
 * called before the return, once for each block that is not empty, and for the rank's own first.
 * SHUNT_SYMMETRIC has no effect.
 */
shunt_status_t shunt_alltoallv_pipelined(shunt_team_t *team, const void *send,
                                         const size_t send_counts[],
                                         const size_t send_displacements[],
                                         const size_t recv_counts[], shunt_type_t type,
                                         void *scratch, size_t scratch_bytes,
                                         shunt_unpack_t *unpack, void *context,
                                         const shunt_options_t *options, shunt_stream_t stream);

/** In place of a neighbour that a rank does not have. */
#define SHUNT_NO_RANK (-1)

/**
 * Sends to one rank and receives from one. Symmetric: `recv`, which a rank that only sends gives
 * too, to name the place on its neighbour.
 *
 * Unlike in MPI_Sendrecv, the two directions advance in step, and either can hold up the other. So
 * the calls that messages link, directly or through other ranks' calls, count as one collective of
 * those ranks. Each makes only one call of it, and ranks make such collectives in the same order.
 * In a ring where the others send and receive in one call, no rank may do so in two. A program that
 * breaks this rule may work with small messages, and wait until the team is dead with large ones.
 */
shunt_status_t shunt_sendrecv(shunt_team_t *team, const void *send, size_t send_count, int to,
                              void *recv, size_t recv_count, int from, shunt_type_t type,
                              const shunt_options_t *options, shunt_stream_t stream);

/* ---- GEMMs that overlap communication ----
 *
 * Stream calls like the above. They run on streams of the team's own, which start after the work on
 * `stream` and which its later work waits for. The first loads cuBLASLt, which takes a while.
 * Communication has the higher priority; a graph keeps that only if it is instantiated with
 * cudaGraphInstantiateFlagUseNodePriority.
 */

/**
 * C = alpha op(A) op(B) + beta C, by columns as in the BLAS: op(A) is m x k, op(B) is k x n and C
 * is m x n. In a row-major framework the columns of op(B) and C are the tokens. All three have the
 * same floating-point type, and 16-bit types are accumulated in FP32. With beta 0, C is not read. C
 * must share no element with A or B, which is not checked.
 */
typedef struct {
    shunt_type_t type;
    int transpose_a, transpose_b;
    size_t m, n, k;
    double alpha, beta;
    const void *a;
    size_t lda;
    const void *b;
    size_t ldb;
    void *c;
    size_t ldc;
} shunt_gemm_t;

/**
 * Allgather, then GEMM. `gemm->b` is only this rank's shard, of columns[rank] columns of op(B), and
 * `columns` adds up to n. The rank's own shard is multiplied first, and each other as it arrives.
 * A, C and m are each rank's own, and `transpose_b` is the same on all. Ranks may cut their GEMMs
 * differently, so even with the same A their Cs may round differently.
 *
 * `gathered` has k x n elements. Unless B is transposed, it ends up holding all of B with leading
 * dimension k, and a `gemm->b` of that leading dimension may be its own place there. Symmetric:
 * `gathered`.
 */
shunt_status_t shunt_allgather_gemm(shunt_team_t *team, const shunt_gemm_t *gemm,
                                    const size_t columns[], void *gathered,
                                    const shunt_options_t *options, shunt_stream_t stream);

/**
 * GEMM, then reduce-scatter. The ranks' products are summed, and `gemm->c` is only this rank's
 * shard of the result, of columns[rank] columns. `columns` adds up to n. A, B and k are each rank's
 * own. Each chunk is sent while the next is multiplied.
 *
 * `partials` is m x n elements of workspace. Symmetric: `partials`.
 */
shunt_status_t shunt_gemm_reduce_scatter(shunt_team_t *team, const shunt_gemm_t *gemm,
                                         const size_t columns[], void *partials,
                                         const shunt_options_t *options, shunt_stream_t stream);

/**
 * GEMM, then allreduce: the same, but every rank gets all of C. Beta applies to rank 0's C.
 * `partials` may be C itself, if ldc is m, and that saves a copy. Symmetric: `partials`.
 */
shunt_status_t shunt_gemm_allreduce(shunt_team_t *team, const shunt_gemm_t *gemm, void *partials,
                                    const shunt_options_t *options, shunt_stream_t stream);

/**
 * Makes stream calls on `team`, with these `options` or others like them, on `stream`. It returns
 * what they do.
 */
typedef shunt_status_t shunt_communicate_t(void *context, shunt_team_t *team,
                                           const shunt_options_t *options, shunt_stream_t stream);

/**
 * Bulk overlap: runs a GEMM beside the collectives that `communicate` enqueues, which must not
 * depend on it. That is called once, before the return. If it fails, no GEMM is enqueued, and the
 * calls that it has made stand.
 */
shunt_status_t shunt_gemm_overlap(shunt_team_t *team, const shunt_gemm_t *gemm,
                                  shunt_communicate_t *communicate, void *context,
                                  const shunt_options_t *options, shunt_stream_t stream);

#ifdef __cplusplus
}
#endif

#endif
