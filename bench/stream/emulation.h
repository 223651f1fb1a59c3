/*
 * Times one rank as if it had the whole GPU and an NVLink. The other ranks rest, and its copies to
 * and from them cross PCIe, shortened so that they last as long as they would at the link's rate.
 * It needs tests/gpu/.libs/libshunt_emulated.so in LD_PRELOAD.
 */
#ifndef BENCH_STREAM_EMULATION_H
#define BENCH_STREAM_EMULATION_H

#include "tensor.h"

/*
 * During each overlapped call, a kernel will copy all the bytes within the GPU, at the link's rate.
 * It gets so many SMs, which no GEMM is planned for: a GEMM that has to wait for an SM takes twice
 * as long, and a link takes none. This comes before harness_open().
 */
void emulation_add_traffic(int sms);

/* Collective. `data` is random, and as long as any copy. A rate of 0 leaves the copies whole. */
void emulation_begin(tensor_t data, double bytes_per_second);
void emulation_end(void);
bool emulation_is_on(void);

/*
 * After emulation_end(). Only the copy engines' link is emulated, so if the calls made no copy,
 * their times mean nothing.
 */
bool emulation_has_seen_copies(void);

/* Enqueues one copy that lasts as long as these bytes would take on the link. */
void emulation_transfer(double bytes);

/* These go before and after an overlapped call, and do nothing unless traffic was added. */
void emulation_start_traffic(double bytes);
void emulation_join_traffic(void);

#endif
