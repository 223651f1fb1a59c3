/* The host's form of src/kernels/ptx/multimem.cuh. */
#ifndef SIM_MULTIMEM_CUH
#define SIM_MULTIMEM_CUH

#include "kernels/operations.cuh"

/* Sums start at another member in every launch: a switch's order is its own. */
template <class Op, class T, class Word>
Word multimem_load_reduce(uint64_t address)
{
    constexpr size_t element_bytes = sizeof(T), lanes = sizeof(Word) / element_bytes;
    void *words[SIM_MAX_MEMBERS];
    const sim_switch_t view = sim_multicast_access(address, sizeof(Word), SIM_LOAD, words);
    T elements[lanes];
    for (size_t lane = 0; lane < lanes; lane++) {
        auto total = widen(static_cast<T *>(words[view.first])[lane]);
        for (int i = 1; i < view.members; i++)
            total = Op::combine(
                total, widen(static_cast<T *>(words[(view.first + i) % view.members])[lane]));
        narrow(total, elements[lane]);
    }
    Word word;
    memcpy(&word, static_cast<void *>(elements), sizeof word);
    if (sim_switch_fault() == (std::is_same_v<Op, SUM> ? SIM_WRONG_SUMS : SIM_WRONG_EXTREMES))
        *reinterpret_cast<unsigned char *>(&word) ^= 1U;
    return word;
}

template <class Word>
void multimem_store(uint64_t address, Word word)
{
    void *words[SIM_MAX_MEMBERS];
    const sim_switch_t view = sim_multicast_access(address, sizeof word, SIM_STORE, words);
    for (int i = 0; i < view.members; i++)
        memcpy(words[i], &word, sizeof word);
}

inline void multimem_increment_release(uint64_t address)
{
    void *words[SIM_MAX_MEMBERS];
    const sim_switch_t view = sim_multicast_access(address, sizeof(uint32_t), SIM_STORE, words);
    for (int i = 0; i < view.members && sim_switch_fault() != SIM_LOST_SIGNALS; i++)
        __atomic_fetch_add(static_cast<uint32_t *>(words[i]), 1, __ATOMIC_RELEASE);
}

#endif
