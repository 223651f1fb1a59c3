/* What the packet kernel and the pipeline kernel share. Both work on vectors of 16 bytes. */
#ifndef SHUNT_KERNELS_EXCHANGE_CUH
#define SHUNT_KERNELS_EXCHANGE_CUH

#include "kernels/barrier.cuh"
#include "kernels/exchange.h"
#include "kernels/layouts.cuh"
#include "kernels/move.cuh"

/* Returns the address of the barrier's state in a rank's heap. */
DEVICE uint64_t heap_of(const exchange_t &x, unsigned rank)
{
    return x.barrier.first + x.heaps[rank] * x.barrier.stride;
}

/* Returns the length by which this rank and a partner both decide how long they work together. */
DEVICE uint64_t length_with(const exchange_t &x, unsigned rank)
{
    const exchange_entry_t &entry = x.entries[rank];
    return x.has_common_size ? x.longest
                             : (entry.sent > entry.expected ? entry.sent : entry.expected);
}

/* Each rank starts with the one after itself, so that no link gets everyone's first access. */
DEVICE unsigned rotated(const exchange_t &x, unsigned index, unsigned count)
{
    const unsigned turned = index + (x.rank + 1U < count ? x.rank + 1U : 0);
    return turned < count ? turned : turned - count;
}

/* How far a block has come: 1 + the step in whose wait it is, or 0 before the first and at its end.
 */
using Progress = uint32_t;

/* Returns a bit for each byte of the vector at `offset` that is data and lies within `bytes`. */
DEVICE unsigned bytes_at(const exchange_t &x, uint64_t offset, uint64_t bytes)
{
    if (offset >= bytes)
        return 0;
    return bytes - offset >= VECTOR_BYTES ? x.data_mask
                                          : x.data_mask & ((1U << unsigned(bytes - offset)) - 1);
}

/* Reads the bytes of `mask` at any alignment. The others read as 0. */
DEVICE uint4 read_vector(uint64_t address, unsigned mask)
{
    if (mask == ALL_BYTES && address % VECTOR_BYTES == 0)
        return load_once<uint4>(address);
    U32 words[4] = {};
    UNROLLED
    for (unsigned word = 0; word < 4; word++) {
        const unsigned bits = mask >> 4 * word & 15U;
        if (bits == 15 && address % 4 == 0) {
            words[word] = load<U32>(address + sizeof(U32) * word);
            continue;
        }
        ROLLED
        for (unsigned byte = 0; bits >> byte != 0; byte++) {
            if (bits >> byte & 1U)
                words[word] |= U32{load<U8>(address + sizeof(U32) * word + byte)} << 8 * byte;
        }
    }
    return {words[0], words[1], words[2], words[3]};
}

DEVICE void write_vector(uint64_t address, unsigned mask, uint4 vector)
{
    if (mask == ALL_BYTES && address % VECTOR_BYTES == 0) {
        store_once(address, vector);
        return;
    }
    const U32 words[] = {vector.x, vector.y, vector.z, vector.w};
    UNROLLED
    for (unsigned word = 0; word < 4; word++) {
        const unsigned bits = mask >> 4 * word & 15U;
        if (bits == 15 && address % 4 == 0) {
            store(address + sizeof(U32) * word, words[word]);
            continue;
        }
        ROLLED
        for (unsigned byte = 0; bits >> byte != 0; byte++) {
            if (bits >> byte & 1U)
                store(address + sizeof(U32) * word + byte, U8(words[word] >> 8 * byte));
        }
    }
}

/* A reduction's running totals, which may be widened. In the end the first half is the result. */
struct Totals {
    uint4 halves[2];
};

/* Combines sources [first, first + LOADS_IN_FLIGHT) of `count` into the totals, in rank order. */
template <class Op, class T>
DEVICE void fold(Totals &state, const uint4 (&vectors)[LOADS_IN_FLIGHT], unsigned first,
                 unsigned count)
{
    constexpr unsigned lanes = VECTOR_BYTES / sizeof(T);
    T elements[lanes];
    decltype(widen(elements[0])) totals[lanes];
    memcpy(static_cast<void *>(totals), &state, sizeof totals);
    UNROLLED
    for (unsigned i = 0; i < LOADS_IN_FLIGHT && first + i < count; i++) {
        memcpy(static_cast<void *>(elements), &vectors[i], VECTOR_BYTES);
        UNROLLED
        for (unsigned lane = 0; lane < lanes; lane++) {
            auto next = widen(elements[lane]);
            totals[lane] = i == 0 && first == 0 ? next : Op::combine(totals[lane], next);
        }
    }
    memcpy(&state, static_cast<void *>(totals), sizeof totals);
    if (first + LOADS_IN_FLIGHT < count)
        return;
    UNROLLED
    for (unsigned lane = 0; lane < lanes; lane++)
        narrow(totals[lane], elements[lane]);
    memcpy(&state, static_cast<void *>(elements), VECTOR_BYTES);
}

/* A kernel is compiled either for one kernel_t, or with KERNEL_NONE for all. */
template <kernel_t K>
DEVICE unsigned kernel_of(const exchange_t &x)
{
    return K == KERNEL_NONE ? unsigned{x.kernel} : unsigned{K};
}

/* Reduces fetch(rank) over the sources. Only the arithmetic depends on the operation and the type.
 */
template <kernel_t K, class Fetch>
DEVICE uint4 reduce(const exchange_t &x, const Fetch &fetch)
{
    const unsigned count = x.sources;
    Totals totals = {};
    ROLLED
    for (unsigned first = 0; first < count; first += LOADS_IN_FLIGHT) {
        uint4 vectors[LOADS_IN_FLIGHT] = {};
        UNROLLED
        for (unsigned i = 0; i < LOADS_IN_FLIGHT; i++) {
            if (first + i < count)
                vectors[i] = fetch(first + i);
        }
        switch (kernel_of<K>(x)) {
#define FOLD(op, element)                                                                          \
    case KERNEL_##op##_##element:                                                                  \
        fold<op, element>(totals, vectors, first, count);                                          \
        break;
            FOR_EACH_REDUCTION(FOLD)
#undef FOLD
        default:
            break;
        }
    }
    return totals.halves[0];
}

#endif
