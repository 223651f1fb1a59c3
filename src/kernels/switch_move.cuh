/*
 * Runs a move whose one source, one destination or both are multicast addresses: the switch reduces
 * what is loaded, and copies what is stored. A multicast address and the length are multiples of
 * 16. The other side, if it is this rank's own buffer, may have any alignment.
 */
#ifndef SHUNT_KERNELS_SWITCH_MOVE_CUH
#define SHUNT_KERNELS_SWITCH_MOVE_CUH

#include "kernels/list.h"
#include "kernels/move.cuh"

#include <multimem.cuh>

/* A trip through the switch is long, and few blocks have to cover it. */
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
