/*
 * Collectives whose data crosses the links by copy engines, which take no SM from a GEMM. Only the
 * barriers, of one warp each, and the work within a GPU are kernels. A barrier has the team's time
 * limit, which a stream's own wait for a word could not have.
 *
 * A gather pulls each block from its owner. A reduction goes a window at a time: each rank pushes
 * its input into slots of the receivers' heaps, and a receiver sums its slots while the next window
 * fills the other half of them. A reduction of symmetric input can instead pull whole pieces.
 * No rank writes to another's buffers. tests/model/copier.pml and pieces.pml check the reuse of
 * memory.
 */
#ifndef SHUNT_STREAM_COPIER_H
#define SHUNT_STREAM_COPIER_H

#include "schedule/symmetric.h"
#include "stream/call.h"

/* After a failure the functions do nothing, and copier_end() reports it. */
typedef struct {
    stream_call_t *api;
    CUstream stream; /* It has the kernels, and is where a call's output is ready. */
    view_t heap, blocks;
    shunt_status_t status;
    unsigned windows;
    bool has_begun, has_forked, needs_last_barrier;
} copier_t;

/* The bytes of each copy if the copy engines make the call, or 0 if they cannot. */
size_t copier_copy_bytes(const stream_call_t *api, const call_t *call);

/* The most that a rank sends to one other in a call, or in either half of an Allreduce. */
size_t copier_longest_piece(const call_t *call);

/* Whether such copies are long enough to keep the link busy. */
bool copier_is_efficient(const shunt_team_t *team, size_t copy_bytes);

/* The team's side streams must be open. */
copier_t copier_begin(stream_call_t *api, CUstream stream);

/* Once `stream` has passed this, no rank reads this one's memory any more. */
shunt_status_t copier_end(copier_t *copier);

/*
 * An Allgatherv is this and then a pull from each other rank. This one puts the rank's block where
 * they can reach it, and in its own output.
 */
void copier_offer_block(copier_t *copier, const call_t *call, unsigned sms);
void copier_pull_block(copier_t *copier, const call_t *call, int from);

/*
 * A Reduce_scatter or an Allreduce of input that is ready on the stream `producer`. Its sums take
 * `sms` SMs, and 0 means all.
 */
void copier_reduce(copier_t *copier, const call_t *call, CUstream producer, unsigned sms);

/*
 * A reduction that overwrites its input, whose pieces are equal and are produced in turn. Step s,
 * from 1, follows the piece for the rank s above this one, and the sum follows its own piece. That
 * takes few and long copies, and no sum runs beside the producer. An Allreduce then pulls the other
 * ranks' sums, which `stream` does not wait for before copier_await_copies().
 */
bool copier_can_pull_pieces(const stream_call_t *api, const call_t *call);
void copier_pull_piece(copier_t *copier, const call_t *call, CUstream producer, int step);
void copier_sum_pieces(copier_t *copier, const call_t *call, CUstream producer, unsigned sms);
void copier_await_copies(copier_t *copier);

#endif
