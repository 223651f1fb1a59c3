/*
 * GEMMs in chunks beside communication, on a team's side streams. After a failure the functions
 * below do nothing, and overlap_end() reports it.
 *
 * cuBLASLt's fastest kernels keep one block on each SM from start to end. A kernel that has to wait
 * for an SM therefore waits for a whole chunk, and a GEMM that has to takes twice as long. So copy
 * engines move the data where they can. Where kernels move or sum it, a chunk that runs beside them
 * leaves them their SMs, and no other chunk may take those meanwhile.
 */
#ifndef SHUNT_GEMM_OVERLAP_H
#define SHUNT_GEMM_OVERLAP_H

#include "base/call.h"
#include "gemm/gemm.h"
#include "stream/copier.h"

/* A multiple of the tiles of cuBLASLt's kernels. */
enum { TILE_COLUMNS = 128 };

typedef enum {
    TRANSPORT_SERIAL, /* The plain GEMM and the plain collective, on the caller's stream. */
    TRANSPORT_KERNELS,
    TRANSPORT_COPY_ENGINES,
} transport_t;

typedef struct {
    stream_call_t *api;
    transport_t transport;
    side_streams_t *streams;
    CUstream communication, gemms[GEMM_STREAMS];
    copier_t copier;
    shunt_status_t status;
    int forked;                 /* The streams that have branched off the caller's stream. */
    int index;                  /* The stream of the next GEMM. */
    int calls;                  /* How many calls the communication stream has had. */
    int awaited[GEMM_STREAMS];  /* How many of those each GEMM stream has waited for. */
    bool is_busy[GEMM_STREAMS]; /* The stream has had a GEMM since that wait. */
    int last_awaited; /* `awaited` of the last GEMM if it was the first after a wait, or -1. */
} overlap_t;

/* The same on all ranks, given all of the call's communication as one collective. */
transport_t overlap_choose_transport(const stream_call_t *api, const call_t *call);

/* For kernels, it also chooses their SMs, if the options leave that to Shunt. */
overlap_t overlap_begin(stream_call_t *api, transport_t transport);

/* Joins the streams to the caller's stream, and closes the call. */
shunt_status_t overlap_end(overlap_t *overlap);

/* The SMs that a GEMM has beside communication. The same on all ranks. */
int overlap_sms_beside(const overlap_t *overlap);

/* The columns of a GEMM that hide so many bytes on the link, in whole tiles. */
size_t overlap_columns_to_hide(const overlap_t *overlap, const shunt_gemm_t *gemm,
                               double link_bytes);

/* Enqueues a GEMM on the current GEMM stream. */
void overlap_multiply(overlap_t *overlap, product_t product, bool is_beside_communication);

/*
 * The next GEMM goes on the other stream, and so may start on the SMs that the last one's end
 * frees.
 */
void overlap_switch_stream(overlap_t *overlap);

/* Holds the next GEMM back for a moment, so that a kernel which is ready too gets its SMs first. */
void overlap_delay_gemm(overlap_t *overlap);

/* These make one stream wait for all that the other has so far. */
void overlap_gemm_awaits_communication(overlap_t *overlap);
void overlap_communication_awaits_gemm(overlap_t *overlap);

void overlap_communicate(overlap_t *overlap, const call_t *call);

/* Copies columns on the communication stream. Leading dimensions are in bytes. */
void overlap_copy(overlap_t *overlap, uintptr_t to, size_t to_leading, uintptr_t from,
                  size_t from_leading, size_t column_bytes, size_t columns);

/* Checks that the shards are the GEMM's n columns, and returns the widest's. */
size_t overlap_check_shards(check_t *check, const shunt_gemm_t *gemm, const size_t columns[]);
bool overlap_has_equal_shards(const stream_call_t *api, const size_t columns[]);

/* Rough seconds, by the team's rates: of so many bytes on the link, and of one column of C. */
double cost_of_communication(const overlap_t *overlap, double link_bytes);
double cost_of_column(const shunt_team_t *team, const shunt_gemm_t *gemm, int sms);

/*
 * A shard's time on the link over that of its GEMM, with a margin. It is 1, which gives each
 * shard its own GEMM, if the caller has chosen the chunks or the GEMM is empty.
 */
double link_to_gemm_ratio(const overlap_t *overlap, const shunt_gemm_t *gemm, size_t column_bytes);

/*
 * Each extra GEMM costs some microseconds, so the shards of several steps go into one, as long as
 * no transfer is then exposed. Given link_to_gemm_ratio(), these return the last step that can join
 * step `first`. In a gather the rank's own shard is step 0, and only steps below `end` may join. In
 * a scatter its own is step `ranks`, which stays alone.
 */
int last_gathered_with(int first, int end, double ratio);
int last_scattered_with(int first, int ranks, double ratio);

/*
 * How a GEMM is cut when each chunk's reduction runs under the next chunk. Each is narrower than
 * the one before by the ratio of communication to multiplying, so that it just hides that one's.
 * The last, whose reduction nothing hides, is then small. It is a pure function of what all ranks
 * share.
 */

enum { MOST_CHUNKS_BY_DEFAULT = 8 };

typedef struct {
    size_t chunks;
    unsigned ratio; /* In thirty-seconds, so that no rank's rounding can differ. */
} chunking_t;

/* `ratio` is 0 if it is not known, and `chunks` 0 if the caller leaves that open. */
chunking_t chunking_make(double ratio, size_t chunks, size_t widest_shard);

/* Returns a chunk's first column and its number of columns, which may be 0. */
extent_t chunk_columns(chunking_t chunking, size_t columns, size_t chunk);

#endif
