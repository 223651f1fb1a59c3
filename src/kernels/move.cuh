/*
 * Runs one move. It costs (sources + destinations) x bytes of memory traffic. One thread does all
 * that touches an element, reads first, so a destination may be one of the sources.
 */
#ifndef SHUNT_KERNELS_MOVE_CUH
#define SHUNT_KERNELS_MOVE_CUH

#include "kernels/operations.cuh"
#include "kernels/pack.cuh"

/* A thread issues this many loads before it waits for the first. */
constexpr unsigned LOADS_IN_FLIGHT = 4;

/* A move as one of its threads sees it. */
struct Move {
    const uint64_t *sources, *destinations;
    unsigned source_count, destination_count;
    unsigned alignment, kind;
    uint64_t bytes;
    unsigned thread, threads;
};

template <class P>
DEVICE void write_all(const Move &move, uint64_t offset, const P &pack)
{
    ROLLED
    for (unsigned i = 0; i < move.destination_count; i++)
        pack.write(move.destinations[i] + offset);
}

/* The sources' packs at `offset`, combined from the first to the last. */
template <class Op, class P>
DEVICE P combine_all(const Move &move, uint64_t offset)
{
    typename P::Element elements[P::lanes];
    decltype(widen(elements[0])) totals[P::lanes] = {};
    P packs[LOADS_IN_FLIGHT];

    ROLLED
    for (unsigned first = 0; first < move.source_count; first += LOADS_IN_FLIGHT) {
        UNROLLED
        for (unsigned i = 0; i < LOADS_IN_FLIGHT; i++) {
            if (first + i < move.source_count)
                packs[i].read(move.sources[first + i] + offset);
        }
        UNROLLED
        for (unsigned i = 0; i < LOADS_IN_FLIGHT && first + i < move.source_count; i++) {
            packs[i].unpack(elements);
            UNROLLED
            for (unsigned lane = 0; lane < P::lanes; lane++) {
                auto next = widen(elements[lane]);
                totals[lane] = i == 0 && first == 0 ? next : Op::combine(totals[lane], next);
            }
        }
    }
    UNROLLED
    for (unsigned lane = 0; lane < P::lanes; lane++)
        narrow(totals[lane], elements[lane]);
    packs[0].pack(elements);
    return packs[0];
}

/* With one source, the loads in flight are of several packs. */
template <class P>
DEVICE void copy_packs(const Move &move, uint64_t offset, uint64_t stride, uint64_t end)
{
    P packs[LOADS_IN_FLIGHT];
    UNROLLED
    for (unsigned i = 0; i < LOADS_IN_FLIGHT; i++) {
        if (offset + i * stride < end)
            packs[i].read(move.sources[0] + offset + i * stride);
    }
    UNROLLED
    for (unsigned i = 0; i < LOADS_IN_FLIGHT && offset + i * stride < end; i++)
        write_all(move, offset + i * stride, packs[i]);
}

/* Does bytes [begin, end) of the move. Neighbouring threads take neighbouring packs. */
template <class Op, class P>
DEVICE void sweep(const Move &move, uint64_t begin, uint64_t end)
{
    constexpr bool copying = std::is_same_v<Op, COPY>;
    const uint64_t stride = uint64_t{move.threads} * P::bytes;
    ROLLED
    for (uint64_t offset = begin + uint64_t{move.thread} * P::bytes; offset < end;
         offset += stride * (copying ? LOADS_IN_FLIGHT : 1)) {
        if constexpr (copying)
            copy_packs<P>(move, offset, stride, end);
        else
            write_all(move, offset, combine_all<Op, P>(move, offset));
    }
}

/* The bytes of a move that packs wider than BytePack have done. */
struct Body {
    uint64_t begin, end;
};

/*
 * Does the middle of a long body in tiles, each of which is one warp's. As many bytes are in flight
 * in words as in vectors, and stores fill whole lines of the first destination where they can.
 */
template <class Op, class P>
DEVICE Body sweep_tiles(const Move &move, Body body)
{
    constexpr bool copying = std::is_same_v<Op, COPY>;
    constexpr uint64_t line = 128, tile = copying ? WARP_TILE_BYTES : WARP_THREADS * VECTOR_BYTES;
    using Share = Column<P, tile / WARP_THREADS>;
    const uint64_t stride = move.threads / WARP_THREADS * tile;
    if (body.end - body.begin < stride + line)
        return {body.begin, body.begin};
    body.begin += -(move.destinations[0] + body.begin) % line / P::bytes * P::bytes;
    body.end -= (body.end - body.begin) % tile;
    const uint64_t lane = move.thread % WARP_THREADS, warp = move.thread / WARP_THREADS;
    ROLLED
    for (uint64_t at = body.begin + warp * tile + lane * P::bytes; at < body.end; at += stride) {
        Share share;
        if constexpr (copying)
            share.read(move.sources[0] + at);
        else
            share = combine_all<Op, Share>(move, at);
        write_all(move, at, share);
    }
    return body;
}

/* Does what lies in `whole` on either side of `done`, with one copy of the code for both. */
template <class Op, class P>
DEVICE void sweep_around(const Move &move, Body whole, Body done)
{
    ROLLED
    for (int tail = 0; tail < 2; tail++)
        sweep<Op, P>(move, tail ? done.end : whole.begin, tail ? whole.end : done.begin);
}

/* Does as much of the move as fits in aligned packs, unless these would cut an element. */
template <class Op, class P>
DEVICE bool try_body(const Move &move, Body &body)
{
    uint64_t head = -move.sources[0] % P::word_bytes;
    if (move.alignment < P::word_bytes || head % sizeof(typename P::Element) != 0 ||
        move.bytes < head + P::bytes)
        return false;
    body = {head, move.bytes - (move.bytes - head) % P::bytes};
    /* A reduction of vectors has its bytes in flight already, and one of bytes would spill. */
    if constexpr (std::is_same_v<Op, COPY> || (P::bytes < VECTOR_BYTES && P::lanes <= 2))
        sweep_around<Op, P>(move, body, sweep_tiles<Op, P>(move, body));
    else
        sweep<Op, P>(move, body.begin, body.end);
    return true;
}

template <class Op, class T>
DEVICE void run_move(const Move &move)
{
    Body body = {0, 0};
    bool padded = Padding<T>::end != 0; /* Then no vector access is possible. */
    if (padded || !try_body<Op, VectorPack<T>>(move, body))
        try_body<Op, ScalarPack<T>>(move, body);
    if (body.begin != 0 || body.end != move.bytes)
        sweep_around<Op, BytePack<T>>(move, {0, move.bytes}, body);
}

#endif
