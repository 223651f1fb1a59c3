/* src/kernels/ptx/multimem.cuh for a GPU without a switch: each primitive is a loop over peers. */
#ifndef TESTS_GPU_MULTIMEM_CUH
#define TESTS_GPU_MULTIMEM_CUH

#include "kernels/operations.cuh"
#include "views.h"

extern "C" {
__constant__ view_t switchless_views[MAX_VIEWS];
}

/* With `first` moved on to the address's offset. */
static __device__ __noinline__ view_t view_at(uint64_t address)
{
    for (view_t view : switchless_views) {
        if (address - view.multicast < view.size) {
            view.first += address - view.multicast;
            return view;
        }
    }
    __trap();
}

template <class Op, class T, class Word>
DEVICE Word multimem_load_reduce(uint64_t address)
{
    const view_t view = view_at(address);
    T elements[sizeof(Word) / sizeof(T)];
    decltype(widen(elements[0])) totals[sizeof(Word) / sizeof(T)] = {};
    ROLLED
    for (uint64_t rank = 0; rank < view.ranks; rank++) {
        const Word word = load<Word>(view.first + rank * view.size);
        memcpy(static_cast<void *>(elements), &word, sizeof word);
        for (size_t lane = 0; lane < sizeof(Word) / sizeof(T); lane++)
            totals[lane] =
                rank ? Op::combine(totals[lane], widen(elements[lane])) : widen(elements[lane]);
    }
    for (size_t lane = 0; lane < sizeof(Word) / sizeof(T); lane++)
        narrow(totals[lane], elements[lane]);
    Word result;
    memcpy(&result, static_cast<void *>(elements), sizeof result);
    return result;
}

template <class Word>
DEVICE void multimem_store(uint64_t address, Word word)
{
    const view_t view = view_at(address);
    ROLLED
    for (uint64_t rank = 0; rank < view.ranks; rank++)
        store(view.first + rank * view.size, word);
}

DEVICE void multimem_increment_release(uint64_t address)
{
    const view_t view = view_at(address);
    fence_system();
    ROLLED
    for (uint64_t rank = 0; rank < view.ranks; rank++)
        increment_relaxed(view.first + rank * view.size);
}

#endif
