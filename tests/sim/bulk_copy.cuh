/*
 * The host's form of src/kernels/ptx/bulk_copy.cuh. A copy is complete when its function returns.
 * A shared address is an offset into the memory of the whole cluster.
 */
#ifndef SIM_BULK_COPY_CUH
#define SIM_BULK_COPY_CUH

#include "kernels/operations.cuh"

#include <algorithm>

#define CLUSTER_KERNEL(name, members, threads, blocks, type, argument)                             \
    static void name(const type &);                                                                \
    static SimRegistration<name> name##_registration(#name, threads, members);                     \
    static void name(const type &(argument))

using std::max;
using std::min;
using Shared = uint32_t;

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*): the name is CUDA's.
inline float __uint_as_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

inline Shared in_member(Shared address, unsigned member)
{
    return address % SIM_SHARED_STRIDE + member * SIM_SHARED_STRIDE;
}

inline Shared own_shared(Shared offset)
{
    return in_member(offset, sim_place()->member);
}

template <class T>
T &shared_at(Shared address)
{
    return *static_cast<T *>(sim_shared(address, sizeof(T), alignof(T)));
}

template <class T>
T &static_shared()
{
    static_assert(sizeof(T) <= SIM_STATIC_SHARED_BYTES);
    return shared_at<T>(own_shared(0));
}

inline Shared shared_address(const void *pointer)
{
    return Shared(static_cast<const char *>(pointer) - &shared_at<char>(0));
}

inline Shared dynamic_shared()
{
    return own_shared(SIM_STATIC_SHARED_BYTES);
}

inline uint4 load_shared(Shared address)
{
    return shared_at<uint4>(address);
}

inline uint32_t load_from_member(Shared address)
{
    return shared_at<uint32_t>(address);
}

inline void cluster_sync()
{
    sim_block_sync();
}

inline void abort_kernel()
{
    sim_access(0, 1, SIM_STORE);
}

inline void fence_async_global()
{
}

inline void fence_async_shared()
{
}

struct Mbarrier {
    int32_t bytes; /* Negative while bytes have arrived that are yet to be announced. */
    uint8_t arrivals, pending, phase;
};

static_assert(sizeof(Mbarrier) == sizeof(uint64_t));

inline void mbarrier_update(Shared address, unsigned arrivals, int bytes)
{
    auto &mbarrier = shared_at<Mbarrier>(address);
    mbarrier.pending -= arrivals;
    mbarrier.bytes += bytes;
    if (mbarrier.pending == 0 && mbarrier.bytes == 0) {
        mbarrier.pending = mbarrier.arrivals;
        mbarrier.phase ^= 1U;
    }
}

inline void mbarrier_init(Shared mbarrier, unsigned arrivals)
{
    shared_at<Mbarrier>(mbarrier) = {0, uint8_t(arrivals), uint8_t(arrivals), 0};
}

inline void mbarrier_expect(Shared mbarrier, unsigned bytes)
{
    mbarrier_update(mbarrier, 1, int(bytes));
}

inline void mbarrier_arrive_at_member(Shared mbarrier)
{
    mbarrier_update(mbarrier, 1, 0);
}

inline bool mbarrier_has_passed(Shared mbarrier, unsigned phase)
{
    if (shared_at<Mbarrier>(mbarrier).phase == phase % 2)
        sim_yield();
    return shared_at<Mbarrier>(mbarrier).phase != phase % 2;
}

/* A length that is no multiple of 16 leaves the mbarrier's count of bytes wrong for ever. */
inline void bulk_load_multicast(Shared to, uint64_t from, unsigned bytes, Shared mbarrier,
                                uint16_t members)
{
    for (unsigned at = 0; at < bytes; at += sizeof(uint4)) {
        const auto vector = load<uint4>(from + at);
        for (unsigned member = 0; members >> member; member++) {
            if (!(members >> member & 1U))
                continue;
            shared_at<uint4>(in_member(to + at, member)) = vector;
            mbarrier_update(in_member(mbarrier, member), 0, -int{sizeof vector});
        }
    }
}

inline void bulk_load(Shared to, uint64_t from, unsigned bytes, Shared mbarrier)
{
    bulk_load_multicast(to, from, bytes, mbarrier, 1U << sim_place()->member);
}

inline void bulk_store(uint64_t to, Shared from, unsigned bytes)
{
    for (unsigned at = 0; at < bytes; at += sizeof(uint4))
        store(to + at, load_shared(from + at));
}

inline void bulk_stores_wait_read()
{
}

inline void bulk_stores_finish()
{
}

#endif
