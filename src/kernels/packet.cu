/*
 * The packet kernel for small stream calls, and a kernel that delays a stream.
 *
 * A packet has two 8-byte halves, each with four bytes of data and a flag. A half is stored and
 * loaded atomically, so a reader that sees the flag also has the data. The relaxed store in
 * send_all() thus pairs with the relaxed load in await_packet(), with no fence and no barrier.
 *
 * Each block has a slice of every inbox, and counts its calls with each partner. This epoch gives
 * the flag, and its parity selects one of two slots. Partners always exchange at least one packet,
 * so a rank that starts call n + 2 has received call n + 1, and knows that the slot of call n has
 * been read. The reader clears the slot, so that a flag from 2^31 calls ago cannot look new.
 * tests/model/packet.pml checks this.
 */
#include "kernels/packet.h"

#include "kernels/barrier.cuh"
#include "kernels/catalog.h"
#include "kernels/pack.cuh"

/* A thread polls this often before it first reads the clock. */
constexpr unsigned EAGER_POLLS = 64;

/* Returns the offset of this thread's data in every input and output buffer. */
static DEVICE unsigned own_offset()
{
    return block_index() * PACKET_BLOCK_BYTES + thread_index() * PACKET_DATA_BYTES;
}

/* The same block of the partner computes the same answer. */
static DEVICE bool block_has_partner(const packet_batch_t &batch, unsigned rank)
{
    const unsigned start = block_index() * PACKET_BLOCK_BYTES;
    return is_partner(batch.barrier, rank) &&
           (start == 0 || start < batch.peers[rank].sent || start < batch.peers[rank].expected);
}

static DEVICE bool has_packet(const packet_batch_t &batch, unsigned rank, unsigned bytes)
{
    return block_has_partner(batch, rank) && (own_offset() < bytes || thread_index() == 0);
}

static DEVICE uint64_t epoch_address(const packet_batch_t &batch, unsigned partner)
{
    return batch.barrier.own + batch.state_offset +
           (block_index() * MAX_RANKS + partner) * sizeof(uint32_t);
}

/* Returns the slot's offset from the receiver's barrier state. */
static DEVICE uint64_t slot_of(const packet_batch_t &batch, uint32_t epoch, unsigned sender)
{
    const unsigned start = (epoch % 2 * batch.barrier.ranks + sender) * batch.capacity;
    return batch.inbox_offset + uint64_t{start + own_offset()} * (PACKET_BYTES / PACKET_DATA_BYTES);
}

static DEVICE uint64_t flag_of(uint32_t epoch)
{
    return uint64_t{epoch << 1U | 1U} << 32U;
}

/* Reads this thread's bytes of a buffer at any alignment. Bytes past its end read as 0. */
static DEVICE uint64_t read_word(uint64_t buffer, unsigned bytes)
{
    const unsigned offset = own_offset();
    if (offset + PACKET_DATA_BYTES <= bytes && buffer % PACKET_DATA_BYTES == 0)
        return load<U64>(buffer + offset);
    uint64_t word = 0;
    UNROLLED
    for (unsigned i = 0; i < PACKET_DATA_BYTES; i++) {
        if (offset + i < bytes)
            word |= uint64_t{load<U8>(buffer + offset + i)} << 8 * i;
    }
    return word;
}

static DEVICE void write_word(uint64_t buffer, unsigned bytes, uint64_t word)
{
    const unsigned offset = own_offset();
    if (offset + PACKET_DATA_BYTES <= bytes && buffer % PACKET_DATA_BYTES == 0) {
        store(buffer + offset, word);
        return;
    }
    ROLLED
    for (unsigned i = 0; i < PACKET_DATA_BYTES && offset + i < bytes; i++)
        store(buffer + offset + i, U8(word >> 8 * i));
}

static DEVICE void send_all(const packet_batch_t &batch)
{
    const barrier_t &barrier = batch.barrier;
    ROLLED
    for (unsigned rank = 0; rank < barrier.ranks; rank++) {
        const packet_peer_t &peer = batch.peers[rank];
        if (!has_packet(batch, rank, peer.sent))
            continue;
        const uint32_t epoch = load<uint32_t>(epoch_address(batch, rank));
        const uint64_t word = read_word(peer.input, peer.sent), flag = flag_of(epoch);
        store_halves(barrier.first + rank * barrier.stride + slot_of(batch, epoch, barrier.rank),
                     {flag | uint32_t(word), flag | word >> 32U});
    }
}

static DEVICE bool has_arrived(Halves packet, uint64_t flag)
{
    return ((packet.low ^ flag) | (packet.high ^ flag)) >> 32U == 0;
}

/*
 * If the wait times out or a peer has broken the barrier, this breaks it on all ranks and returns.
 */
static DEVICE Halves await_packet(const barrier_t &barrier, uint64_t slot, uint64_t flag)
{
    Halves packet = load_halves(slot);
    ROLLED
    for (unsigned polls = 0; polls < EAGER_POLLS && !has_arrived(packet, flag); polls++)
        packet = load_halves(slot);
    if (has_arrived(packet, flag))
        return packet;
    for (const uint64_t start = time_ns(); !has_arrived(packet, flag); packet = load_halves(slot)) {
        if (time_ns() - start > barrier.timeout_ns || is_broken(barrier)) {
            break_barrier(barrier);
            raise_alarm(barrier);
            break;
        }
        relax();
    }
    return packet;
}

static DEVICE uint64_t receive(const packet_batch_t &batch, unsigned rank, uint64_t own_word)
{
    if (!has_packet(batch, rank, batch.peers[rank].expected))
        return own_word;
    const uint32_t epoch = load<uint32_t>(epoch_address(batch, rank));
    const uint64_t slot = batch.barrier.own + slot_of(batch, epoch, rank);
    const Halves packet = await_packet(batch.barrier, slot, flag_of(epoch));
    store_halves(slot, {0, 0});
    return uint32_t(packet.low) | packet.high << 32U;
}

static DEVICE void copy_all(const packet_batch_t &batch, uint64_t own_word)
{
    ROLLED
    for (unsigned rank = 0; rank < batch.barrier.ranks; rank++)
        write_word(batch.peers[rank].output, batch.peers[rank].expected,
                   receive(batch, rank, own_word));
}

/* Combines in rank order, as a move does, so that all ranks get the same bits. */
template <class Op, class T>
static DEVICE uint64_t reduce_all(const packet_batch_t &batch, uint64_t own_word)
{
    Pack<T, PACKET_DATA_BYTES, PACKET_DATA_BYTES> pack;
    T elements[pack.lanes];
    decltype(widen(elements[0])) totals[pack.lanes] = {};
    ROLLED
    for (unsigned rank = 0; rank < batch.barrier.ranks; rank++) {
        pack.words[0] = receive(batch, rank, own_word);
        pack.unpack(elements);
        UNROLLED
        for (unsigned lane = 0; lane < pack.lanes; lane++) {
            auto next = widen(elements[lane]);
            totals[lane] = rank == 0 ? next : Op::combine(totals[lane], next);
        }
    }
    UNROLLED
    for (unsigned lane = 0; lane < pack.lanes; lane++)
        narrow(totals[lane], elements[lane]);
    pack.pack(elements);
    return pack.words[0];
}

static DEVICE void receive_all(const packet_batch_t &batch, uint64_t own_word)
{
    const packet_peer_t &own = batch.peers[batch.barrier.rank];
    uint64_t result = 0;
    switch (batch.kernel) {
#define REDUCE(op, element)                                                                        \
    case KERNEL_##op##_##element:                                                                  \
        result = reduce_all<op, element>(batch, own_word);                                         \
        break;
        FOR_EACH_STREAM_REDUCTION(REDUCE)
#undef REDUCE
    default:
        copy_all(batch, own_word);
        return;
    }
    write_word(own.output, own.expected, result);
}

KERNEL(shunt_packets, PACKET_THREADS, 1, packet_batch_t, batch)
{
    const packet_peer_t &own = batch.peers[batch.barrier.rank];
    const uint64_t own_word = read_word(own.input, own.sent);
    const bool has_failed = was_broken(batch.barrier);
    if (!has_failed) /* After a failure the input may be garbage, which a partner would accept. */
        send_all(batch);
    block_sync(); /* No thread may wait for a packet before all have sent theirs. */
    if (has_failed)
        raise_alarm(batch.barrier);
    else
        receive_all(batch, own_word);
    block_sync(); /* Orders all threads' loads of the epochs before the increments. */
    const unsigned rank = thread_index();
    if (rank < batch.barrier.ranks && block_has_partner(batch, rank))
        store(epoch_address(batch, rank), load<uint32_t>(epoch_address(batch, rank)) + 1);
}

KERNEL(shunt_delay, WARP_THREADS, 1, uint64_t, nanoseconds)
{
    for (const uint64_t start = time_ns(); time_ns() - start < nanoseconds;)
        relax();
}
