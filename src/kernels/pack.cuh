/* A pack is the elements that one thread handles at once, held in the words that it loads. */
#ifndef SHUNT_KERNELS_PACK_CUH
#define SHUNT_KERNELS_PACK_CUH

#include "kernels/batch.h"
#include "kernels/operations.cuh"

#include <string.h>
#include <type_traits>

template <unsigned BYTES>
using Word = std::conditional_t<
    BYTES == 1, U8,
    std::conditional_t<
        BYTES == 2, U16,
        std::conditional_t<BYTES == 4, U32, std::conditional_t<BYTES == 8, U64, uint4>>>>;

template <class T, unsigned BYTES, unsigned WORD_BYTES>
struct Pack {
    using Element = T;
    static constexpr unsigned bytes = BYTES;
    static constexpr unsigned lanes = BYTES / sizeof(T);
    static constexpr unsigned word_bytes =
        WORD_BYTES < Padding<T>::widest_word ? WORD_BYTES : Padding<T>::widest_word;
    static constexpr unsigned word_count = BYTES / word_bytes;

    Word<word_bytes> words[word_count];

    static DEVICE bool is_data(unsigned word)
    {
        int offset = int(word * word_bytes % unsigned{sizeof(T)});
        bool is_past_begin = offset >= Padding<T>::begin;
        return !is_past_begin || offset >= Padding<T>::end;
    }

    DEVICE void read(uint64_t address)
    {
        UNROLLED
        for (unsigned i = 0; i < word_count; i++)
            words[i] = is_data(i) ? load<Word<word_bytes>>(address + uint64_t{i} * word_bytes)
                                  : Word<word_bytes>{};
    }

    DEVICE void write(uint64_t address) const
    {
        UNROLLED
        for (unsigned i = 0; i < word_count; i++) {
            if (is_data(i))
                store(address + uint64_t{i} * word_bytes, words[i]);
        }
    }

    /* The compiler turns both copies into register moves. */
    DEVICE void unpack(T (&elements)[lanes]) const
    {
        memcpy(static_cast<void *>(elements), words, BYTES);
    }

    DEVICE void pack(const T (&elements)[lanes])
    {
        memcpy(words, static_cast<const void *>(elements), BYTES);
    }
};

/* For addresses that are congruent modulo 16. It uses the widest memory accesses. */
template <class T>
using VectorPack = Pack<T, VECTOR_BYTES, VECTOR_BYTES>;

/* For addresses that are congruent modulo 4 and the element's alignment. It still coalesces. */
template <class T>
using ScalarPack = Pack<T, (sizeof(T) > 4 ? sizeof(T) : 4), (alignof(T) > 4 ? alignof(T) : 4)>;

/* For any addresses, and for the head and tail that wider packs leave over. */
template <class T>
using BytePack = Pack<T, sizeof(T), 1>;

/*
 * One thread's BYTES of a tile, in which each row holds one P for every thread of the warp. A
 * Column behaves like one wide pack, but needs only the alignment of P.
 */
template <class P, unsigned BYTES>
struct Column {
    using Element = typename P::Element;
    static constexpr unsigned lanes = BYTES / sizeof(Element);
    static constexpr unsigned rows = BYTES / P::bytes;
    static constexpr uint64_t row_bytes = uint64_t{WARP_THREADS} * P::bytes;

    P packs[rows];

    DEVICE void read(uint64_t address)
    {
        UNROLLED
        for (unsigned row = 0; row < rows; row++)
            packs[row].read(address + row * row_bytes);
    }

    DEVICE void write(uint64_t address) const
    {
        UNROLLED
        for (unsigned row = 0; row < rows; row++)
            packs[row].write(address + row * row_bytes);
    }

    DEVICE void unpack(Element (&elements)[lanes]) const
    {
        memcpy(static_cast<void *>(elements), packs, BYTES);
    }

    DEVICE void pack(const Element (&elements)[lanes])
    {
        memcpy(static_cast<void *>(packs), elements, BYTES);
    }
};

#endif
