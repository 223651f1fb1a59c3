/* Consecutive threads take consecutive packed words, so the accesses over PCIe are coalesced. */
#ifndef SHUNT_KERNELS_PACKING_CUH
#define SHUNT_KERNELS_PACKING_CUH

#include "kernels/pack.cuh"
#include "kernels/packing.h"

#include <stddef.h>

template <class Struct>
DEVICE Struct load_struct(uint64_t address)
{
    uint64_t words[sizeof(Struct) / sizeof(uint64_t)];
    UNROLLED
    for (unsigned i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = load<uint64_t>(address + i * sizeof *words);
    Struct result;
    memcpy(&result, words, sizeof result);
    return result;
}

/* Returns the last index of `count` whose start(index) is not after `position`. */
template <class Start>
DEVICE uint32_t find_by_start(uint32_t first, uint32_t count, uint64_t position, const Start &start)
{
    while (count > 1) {
        const uint32_t middle = count / 2;
        const bool is_later = start(first + middle) <= position;
        first += is_later ? middle : 0;
        count = is_later ? count - middle : middle;
    }
    return first;
}

/* A layout's children: in memory at `table`, or if that is 0 in the kernel's argument. */
struct Children {
    uint64_t table;
    const layout_node_t *nodes;

    DEVICE uint64_t start(uint32_t index) const
    {
        return nodes && !table ? nodes[index].start
                               : load<uint64_t>(table + index * sizeof(layout_node_t) +
                                                offsetof(layout_node_t, start));
    }

    DEVICE layout_node_t at(uint32_t index) const
    {
        return nodes && !table ? nodes[index]
                               : load_struct<layout_node_t>(table + index * sizeof(layout_node_t));
    }
};

/* Returns how far from the first item's origin the packed byte at `position` lies. */
static DEVICE uint64_t unpacked_offset(layout_node_t node, const Children &children, int64_t extent,
                                       uint64_t position)
{
    const uint64_t item_bytes = node.count * node.bytes;
    uint64_t offset = position / item_bytes * static_cast<uint64_t>(extent);
    position %= item_bytes;
    while (true) {
        offset += static_cast<uint64_t>(node.offset) +
                  position / node.bytes * static_cast<uint64_t>(node.stride);
        position %= node.bytes;
        if (node.child_count == 0)
            return offset + position;
        node = children.at(find_by_start(node.first_child, node.child_count, position,
                                         [&](uint32_t index) { return children.start(index); }));
        position -= node.start;
    }
}

template <unsigned BYTES>
static DEVICE void copy_word(uint64_t to, uint64_t from)
{
    store(to, load<Word<BYTES>>(from));
}

static DEVICE void run_packing(const packing_t &p)
{
    const uint64_t step = uint64_t{block_count()} * thread_count() * p.word_bytes;
    uint64_t position = (uint64_t{block_index()} * thread_count() + thread_index()) * p.word_bytes;
    for (; position < p.bytes; position += step) {
        const uint64_t unpacked =
            p.origin + unpacked_offset(p.root, {p.table, p.children}, p.extent, position);
        const uint64_t packed = p.packed + position;
        const uint64_t to = p.unpacks ? unpacked : packed, from = p.unpacks ? packed : unpacked;
        if (p.word_bytes == 16)
            copy_word<16>(to, from);
        else if (p.word_bytes == 8)
            copy_word<8>(to, from);
        else if (p.word_bytes == 4)
            copy_word<4>(to, from);
        else if (p.word_bytes == 2)
            copy_word<2>(to, from);
        else
            copy_word<1>(to, from);
    }
}

#endif
