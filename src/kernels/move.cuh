/*
 * Runs one move with ordinary or multimem loads and stores. A move costs (sources + destinations) x
 * bytes of memory traffic. One thread reads all the sources of an element before it writes that
 * element, so a destination may also be a source.
 */
#ifndef SHUNT_KERNELS_MOVE_CUH
#define SHUNT_KERNELS_MOVE_CUH

#include "kernels/catalog.h"
#include "kernels/pack.cuh"

#include <multimem.cuh>

/* A thread issues this many loads before it waits for the first. */
constexpr unsigned LOADS_IN_FLIGHT = 4;

/* A move, with this thread's index among the threads that share it. */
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

/* Combines the sources' packs at `offset`, from the first source to the last. */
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

/* A copy has only one source, so it loads several packs to keep as many loads in flight. */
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

/* Processes bytes [begin, end) of the move. Adjacent threads take adjacent packs. */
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

/* The byte range of a move that is processed in packs wider than BytePack. */
struct Body {
    uint64_t begin, end;
};

/*
 * Processes the middle of a long body in tiles of one warp each, and returns that range. Tiles keep
 * as many bytes in flight for narrow words as for vectors, and they are aligned to the cache lines
 * of the first destination.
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

/*
 * Processes the parts of `whole` before and after `done`. The loop avoids inlining sweep() twice.
 */
template <class Op, class P>
DEVICE void sweep_around(const Move &move, Body whole, Body done)
{
    ROLLED
    for (int tail = 0; tail < 2; tail++)
        sweep<Op, P>(move, tail ? done.end : whole.begin, tail ? whole.end : done.begin);
}

/* Processes all that fits in aligned packs. Returns false if P does not suit the addresses. */
template <class Op, class P>
DEVICE bool try_body(const Move &move, Body &body)
{
    uint64_t head = -move.sources[0] % P::word_bytes;
    if (move.alignment < P::word_bytes || head % sizeof(typename P::Element) != 0 ||
        move.bytes < head + P::bytes)
        return false;
    body = {head, move.bytes - (move.bytes - head) % P::bytes};
    /* Tiles gain nothing in a reduction of vectors, and would spill registers in one of bytes. */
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
    bool padded = Padding<T>::end != 0; /* A vector access would touch the padding. */
    if (padded || !try_body<Op, VectorPack<T>>(move, body))
        try_body<Op, ScalarPack<T>>(move, body);
    if (body.begin != 0 || body.end != move.bytes)
        sweep_around<Op, BytePack<T>>(move, {0, move.bytes}, body);
}

/*
 * In a switch move the source, the destination or both are multicast addresses: the switch reduces
 * what is loaded and replicates what is stored. The multicast addresses and the length are
 * multiples of 16. An ordinary address may have any alignment.
 */

/* The switch has a long latency, which a small grid must hide. */
constexpr unsigned SWITCH_LOADS_IN_FLIGHT = 8;

/* The bytes of the switch's widest instruction for an operation, or 0 if it has none. */
template <class Op, class T>
constexpr unsigned switch_bytes = 0;

template <>
inline constexpr unsigned switch_bytes<COPY, U8> = VECTOR_BYTES;

#define DEFINE_WIDTH(op, element, bytes, instruction)                                              \
    template <>                                                                                    \
    inline constexpr unsigned switch_bytes<op, element> = bytes;
FOR_EACH_SWITCH_REDUCTION(DEFINE_WIDTH)
#undef DEFINE_WIDTH

template <class To, class From>
DEVICE To same_bits(const From &from)
{
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

/* `Local` is the pack in which an ordinary address is accessed. */
template <class Op, class T, class Local>
DEVICE Word<Local::bytes> switch_read(uint64_t address)
{
    if constexpr (std::is_same_v<Op, COPY>) {
        Local pack;
        pack.read(address);
        return same_bits<Word<Local::bytes>>(pack);
    } else {
        return multimem_load_reduce<Op, T, Word<Local::bytes>>(address);
    }
}

template <class Op, class T, class Local, unsigned IN_FLIGHT>
DEVICE void switch_sweep(const Move &move, bool multicasts)
{
    const uint64_t stride = uint64_t{move.threads} * Local::bytes;
    ROLLED
    for (uint64_t offset = uint64_t{move.thread} * Local::bytes; offset < move.bytes;
         offset += stride * IN_FLIGHT) {
        Word<Local::bytes> words[IN_FLIGHT];
        UNROLLED
        for (unsigned i = 0; i < IN_FLIGHT; i++) {
            if (offset + i * stride < move.bytes)
                words[i] = switch_read<Op, T, Local>(move.sources[0] + offset + i * stride);
        }
        UNROLLED
        for (unsigned i = 0; i < IN_FLIGHT && offset + i * stride < move.bytes; i++) {
            const uint64_t address = move.destinations[0] + offset + i * stride;
            if (multicasts)
                multimem_store(address, words[i]);
            else
                same_bits<Local>(words[i]).write(address);
        }
    }
}

template <class Op, class T>
DEVICE void run_switch_move(const Move &move, bool multicasts)
{
    constexpr unsigned bytes = switch_bytes<Op, T>;
    if constexpr (bytes > 0) {
        if (move.alignment >= bytes)
            switch_sweep<Op, T, Pack<U8, bytes, bytes>, SWITCH_LOADS_IN_FLIGHT>(move, multicasts);
        else if (move.alignment >= 4)
            switch_sweep<Op, T, Pack<U8, bytes, 4>, LOADS_IN_FLIGHT>(move, multicasts);
        else
            switch_sweep<Op, T, Pack<U8, bytes, 1>, 1>(move, multicasts);
    }
}

#endif
