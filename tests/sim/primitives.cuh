/* The host's form of src/kernels/ptx/primitives.cuh, which says what each function means. */
#ifndef SIM_PRIMITIVES_CUH
#define SIM_PRIMITIVES_CUH

#include "base/util.h"
#include "registration.hpp"

#include <sched.h>
#include <string.h>

#define DEVICE inline
#define UNROLLED
#define ROLLED

#define KERNEL(name, threads, blocks, type, argument)                                              \
    static void name(const type &);                                                                \
    static SimRegistration<name> name##_registration(#name, threads);                              \
    static void name(const type &(argument))

inline unsigned thread_index()
{
    return sim_place()->thread;
}

inline unsigned thread_count()
{
    return sim_place()->threads;
}

inline unsigned block_index()
{
    return sim_place()->block;
}

inline unsigned block_count()
{
    return sim_place()->blocks;
}

inline void block_sync()
{
    sim_block_sync();
}

inline void warp_sync()
{
    sim_warp_sync();
}

/* A block's threads are fibers of one host thread. */
inline bool block_all(bool value)
{
    static thread_local bool by_member[8]; /* The blocks of a cluster run at once. */
    bool &any_is_false = by_member[sim_place()->member];
    any_is_false |= !value;
    sim_block_sync();
    const bool result = !any_is_false;
    sim_block_sync();
    if (result)
        return true;
    any_is_false = false;
    sim_block_sync();
    return false;
}

template <unsigned WARPS, unsigned BYTES>
unsigned char *warp_shared_memory()
{
    alignas(16) static thread_local unsigned char memory[WARPS][BYTES];
    return memory[thread_index() / 32];
}

inline uint32_t multiply_high(uint32_t a, uint32_t b)
{
    return uint32_t(uint64_t{a} * b >> 32U);
}

template <class Word>
Word load(uint64_t address)
{
    Word value;
    memcpy(&value, sim_access(address, sizeof value, SIM_LOAD), sizeof value);
    return value;
}

template <class Word>
void store(uint64_t address, Word value)
{
    memcpy(sim_access(address, sizeof value, SIM_STORE), &value, sizeof value);
}

template <class Word>
Word load_once(uint64_t address)
{
    return load<Word>(address);
}

template <class Word>
void store_once(uint64_t address, Word value)
{
    store(address, value);
}

inline void fence_gpu()
{
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
}

inline void fence_system()
{
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
}

/* A grid's blocks never run at once here. */
inline uint32_t count_up(uint64_t address, uint32_t last)
{
    auto old = load<uint32_t>(address);
    store<uint32_t>(address, old >= last ? 0 : old + 1);
    return old;
}

inline void fence_alias()
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

inline uint32_t load_acquire(uint64_t address)
{
    return __atomic_load_n(static_cast<uint32_t *>(sim_access(address, sizeof(uint32_t), SIM_LOAD)),
                           __ATOMIC_ACQUIRE);
}

inline uint32_t load_acquire_gpu(uint64_t address)
{
    return load_acquire(address);
}

inline void store_release(uint64_t address, uint32_t value)
{
    __atomic_store_n(static_cast<uint32_t *>(sim_access(address, sizeof value, SIM_STORE)), value,
                     __ATOMIC_RELEASE);
}

inline void store_release_gpu(uint64_t address, uint32_t value)
{
    store_release(address, value);
}

inline uint32_t load_relaxed(uint64_t address)
{
    return __atomic_load_n(static_cast<uint32_t *>(sim_access(address, sizeof(uint32_t), SIM_LOAD)),
                           __ATOMIC_RELAXED);
}

inline void increment_relaxed(uint64_t address)
{
    if (sim_switch_fault() == SIM_LOST_PEER_SIGNALS)
        return;
    __atomic_fetch_add(static_cast<uint32_t *>(sim_access(address, sizeof(uint32_t), SIM_STORE)), 1,
                       __ATOMIC_RELAXED);
}

inline uint64_t time_ns()
{
    return clock_ns();
}

inline void relax()
{
    sched_yield();
    sim_yield();
}

inline void store_relaxed(uint64_t address, uint64_t value)
{
    __atomic_store_n(static_cast<uint64_t *>(sim_access(address, sizeof value, SIM_STORE)), value,
                     __ATOMIC_RELAXED);
}

inline void store_relaxed_32(uint64_t address, uint32_t value)
{
    __atomic_store_n(static_cast<uint32_t *>(sim_access(address, sizeof value, SIM_STORE)), value,
                     __ATOMIC_RELAXED);
}

inline void store_relaxed_8(uint64_t address, uint8_t value)
{
    __atomic_store_n(static_cast<uint8_t *>(sim_access(address, sizeof value, SIM_STORE)), value,
                     __ATOMIC_RELAXED);
}

struct Halves {
    uint64_t low, high;
};

/* The halves go one by one, so a reader can see only one of them. */
inline void store_halves(uint64_t address, Halves value)
{
    auto *words = static_cast<uint64_t *>(sim_access(address, sizeof value, SIM_STORE));
    __atomic_store_n(&words[0], value.low, __ATOMIC_RELAXED);
    __atomic_store_n(&words[1], value.high, __ATOMIC_RELAXED);
}

inline Halves load_halves(uint64_t address)
{
    const auto *words = static_cast<uint64_t *>(sim_access(address, sizeof(Halves), SIM_LOAD));
    return {__atomic_load_n(&words[0], __ATOMIC_RELAXED),
            __atomic_load_n(&words[1], __ATOMIC_RELAXED)};
}

#endif
