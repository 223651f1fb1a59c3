/*
 * The packet kernel, for small calls. A packet has two 8-byte halves, each with four bytes of data
 * and a flag. A half is stored and loaded atomically, so a reader that sees the flag also has the
 * data. The relaxed store in send() thus pairs with the relaxed load in await_packet(), with no
 * fence and no barrier. The reader clears each packet, so that an old flag cannot look new.
 *
 * Each block has a slice of every inbox. After a vote the inbox is known to be clear. A stream call
 * has no vote, so each block counts its calls with each partner. This epoch gives the flag, and its
 * parity selects one of two slots. Partners always exchange at least one packet, so a rank that
 * starts call n + 2 has received call n + 1, and knows that the slot of call n has been read.
 * tests/model/packet.pml checks this.
 */
#ifndef SHUNT_KERNELS_PACKETS_CUH
#define SHUNT_KERNELS_PACKETS_CUH

#include "kernels/exchange.cuh"

/* One vector of what this rank exchanges with another. It travels as one or two packets. */
struct Item {
    unsigned rank, offset;
};

DEVICE unsigned block_start()
{
    return block_index() * PACKET_BLOCK_BYTES;
}

/* The same block of the partner computes the same answer. */
DEVICE bool block_has_partner(const exchange_t &x, unsigned rank)
{
    return is_partner(x.barrier, rank) &&
           (block_start() == 0 || block_start() < length_with(x, rank));
}

/* Shares out all the block's items among its threads, so that their latencies overlap. */
template <class Visit>
DEVICE void for_each_item(const exchange_t &x, const Visit &visit)
{
    ROLLED
    for (unsigned index = thread_index(); index < unsigned{x.barrier.ranks} << x.width_shift;
         index += thread_count()) {
        const unsigned vector = index & ((1U << x.width_shift) - 1);
        visit(Item{rotated(x, index >> x.width_shift, x.barrier.ranks),
                   block_start() + vector * VECTOR_BYTES});
    }
}

/* Returns how many packets the item takes in a flow of `bytes`. */
DEVICE unsigned packets_in(const exchange_t &x, Item item, uint64_t bytes)
{
    if (!block_has_partner(x, item.rank))
        return 0;
    if (item.offset + PACKET_DATA_BYTES < bytes)
        return 2;
    return item.offset < bytes || item.offset == block_start();
}

DEVICE uint64_t epoch_address(const exchange_t &x, unsigned partner)
{
    return x.barrier.own + EXCHANGE_STATE + offsetof(exchange_state_t, epochs) +
           (block_index() * MAX_RANKS + partner) * sizeof(uint32_t);
}

DEVICE uint32_t epoch_with(const exchange_t &x, unsigned partner)
{
    return x.is_voted ? 0 : load<uint32_t>(epoch_address(x, partner));
}

/* Returns the offset of an item's packets from the receiver's barrier state. */
DEVICE uint64_t inbox_offset(const exchange_t &x, uint32_t epoch, unsigned sender, unsigned offset)
{
    const unsigned start = (epoch % 2 * x.barrier.ranks + sender) * x.capacity;
    return EXCHANGE_INBOX + (start + offset) * uint64_t{PACKET_BYTES / PACKET_DATA_BYTES};
}

DEVICE uint64_t flag_of(uint32_t epoch)
{
    return uint64_t{epoch << 1U | 1U} << 32U;
}

/* Returns how much of a flow of `bytes` lies in the item. */
DEVICE unsigned bytes_of(Item item, uint64_t bytes)
{
    return bytes_in(item.offset, VECTOR_BYTES, bytes);
}

template <bool HAS_LAYOUTS>
DEVICE uint4 read_input(const exchange_t &x, Item item)
{
    const exchange_entry_t &entry = x.entries[item.rank];
    const buffer_table_t &buffer = x.tiling.buffers[SPACE_INPUT];
    if (HAS_LAYOUTS && buffer.table)
        return gather_vector(buffer, entry.input + item.offset, bytes_of(item, entry.sent));
    return read_vector(entry.input + item.offset, bytes_at(x, item.offset, entry.sent));
}

template <bool HAS_LAYOUTS>
DEVICE void send(const exchange_t &x, Item item)
{
    const unsigned packets = packets_in(x, item, x.entries[item.rank].sent);
    if (packets == 0)
        return;
    const uint32_t epoch = epoch_with(x, item.rank);
    const uint4 data = read_input<HAS_LAYOUTS>(x, item);
    const uint64_t flag = flag_of(epoch);
    const uint64_t slot = heap_of(x, item.rank) + inbox_offset(x, epoch, x.rank, item.offset);
    store_halves(slot, {flag | data.x, flag | data.y});
    if (packets == 2)
        store_halves(slot + PACKET_BYTES, {flag | data.z, flag | data.w});
}

DEVICE bool has_arrived(Halves packet, uint64_t flag)
{
    return ((packet.low ^ flag) | (packet.high ^ flag)) >> 32U == 0;
}

/* Returns false if the wait times out or a peer has broken the barrier. */
DEVICE bool await_packets(const exchange_t &x, Item item)
{
    const unsigned packets = packets_in(x, item, x.entries[item.rank].expected);
    if (packets == 0)
        return true;
    const uint32_t epoch = epoch_with(x, item.rank);
    const uint64_t slot = x.barrier.own + inbox_offset(x, epoch, item.rank, item.offset);
    return spin_until(x.barrier, [&] {
        const Halves first = load_halves(slot);
        const Halves last = load_halves(slot + (packets - 1) * uint64_t{PACKET_BYTES});
        return has_arrived(first, flag_of(epoch)) && has_arrived(last, flag_of(epoch));
    });
}

/* Reads and clears packets that some thread of the block has seen arrive. */
DEVICE uint4 take(const exchange_t &x, Item item)
{
    const uint64_t slot =
        x.barrier.own + inbox_offset(x, epoch_with(x, item.rank), item.rank, item.offset);
    const Halves first = load_halves(slot), second = load_halves(slot + PACKET_BYTES);
    store_halves(slot, {0, 0});
    store_halves(slot + PACKET_BYTES, {0, 0});
    return {U32(first.low), U32(first.high), U32(second.low), U32(second.high)};
}

template <bool HAS_LAYOUTS>
DEVICE void write_output(const exchange_t &x, Item item, uint4 data)
{
    const exchange_entry_t &entry = x.entries[item.rank];
    const buffer_table_t &buffer = x.tiling.buffers[SPACE_OUTPUT];
    if (HAS_LAYOUTS && buffer.table)
        scatter_vector(buffer, entry.output + item.offset, bytes_of(item, entry.expected), data);
    else
        write_vector(entry.output + item.offset, bytes_at(x, item.offset, entry.expected), data);
}

/* With layouts, equal addresses do not mean that the rank's own data is in its place already. */
template <bool HAS_LAYOUTS>
DEVICE void copy_out(const exchange_t &x, Item item)
{
    const exchange_entry_t &entry = x.entries[item.rank];
    const bool is_own = item.rank == x.rank;
    if (is_own ? HAS_LAYOUTS || entry.input != entry.output
               : packets_in(x, item, entry.expected) > 0)
        write_output<HAS_LAYOUTS>(x, item,
                                  is_own ? read_input<HAS_LAYOUTS>(x, item) : take(x, item));
}

/* Every rank that has an output combines in rank order, so all get the same bits. */
template <kernel_t K>
DEVICE void reduce_out(const exchange_t &x, Item own, uint4 own_data)
{
    if (own.offset >= x.entries[x.rank].expected && own.offset != block_start())
        return;
    write_output<false>(x, own, reduce<K>(x, [&](unsigned rank) {
                            return rank == x.rank ? own_data : take(x, {rank, own.offset});
                        }));
    /* In a scan, each later rank has sent one empty packet, which must be cleared too. */
    ROLLED
    for (unsigned rank = x.sources; rank < x.barrier.ranks && own.offset == block_start(); rank++)
        take(x, {rank, own.offset});
}

/*
 * A block writes no output until it has all its packets. So a call that some rank has failed to
 * launch can be repeated on another route.
 */
template <kernel_t K, bool HAS_LAYOUTS = false>
DEVICE Progress run_packets(const exchange_t &x, Progress progress)
{
    const Item own = {x.rank, block_start() + thread_index() * VECTOR_BYTES};
    const bool reduces = kernel_of<K>(x) != KERNEL_COPY_U8,
               has_vector = thread_index() >> x.width_shift == 0;
    const uint4 own_data = reduces && has_vector ? read_input<false>(x, own) : uint4{};
    /*
     * After a failure a stream call's input may be garbage, which a partner would accept. An MPI
     * call may have returned by now, if this kernel was held up by the default stream.
     */
    const bool has_failed = was_broken(x.barrier);
    bool ok = x.is_voted || !has_failed;
    if (ok && progress == 0)
        for_each_item(x, [&](Item item) { send<HAS_LAYOUTS>(x, item); });
    block_sync(); /* No thread may wait for a packet before all have sent theirs. */
    for_each_item(x, [&](Item item) { ok = ok && await_packets(x, item); });

    /* This also orders all threads' reads of the input before the writes of a call in place. */
    if (!block_all(ok && !has_failed))
        return 1;
    if (!reduces)
        for_each_item(x, [&](Item item) { copy_out<HAS_LAYOUTS>(x, item); });
    else if (has_vector)
        reduce_out<K>(x, own, own_data);
    if (x.is_voted)
        return 0;
    block_sync(); /* Orders all threads' loads of the epochs before the increments. */
    ROLLED
    for (unsigned rank = thread_index(); rank < x.barrier.ranks; rank += thread_count()) {
        if (block_has_partner(x, rank))
            store(epoch_address(x, rank), load<uint32_t>(epoch_address(x, rank)) + 1);
    }
    return 0;
}

#endif
