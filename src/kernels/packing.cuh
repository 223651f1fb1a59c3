/* Consecutive threads take consecutive packed words, so the accesses over PCIe are coalesced. */
#ifndef SHUNT_KERNELS_PACKING_CUH
#define SHUNT_KERNELS_PACKING_CUH

#include "kernels/pack.cuh"
#include "kernels/packing.h"

#include <stddef.h>

static DEVICE uint64_t child_address(const packing_t &p, uint32_t index)
{
    return p.table + index * sizeof(layout_node_t);
}

static DEVICE uint64_t child_start(const packing_t &p, uint32_t index)
{
    return p.table ? load<uint64_t>(child_address(p, index) + offsetof(layout_node_t, start))
                   : p.children[index].start;
}

static DEVICE layout_node_t load_child(const packing_t &p, uint32_t index)
{
    if (!p.table)
        return p.children[index];
    uint64_t words[sizeof(layout_node_t) / sizeof(uint64_t)];
    UNROLLED
    for (unsigned i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = load<uint64_t>(child_address(p, index) + i * sizeof *words);
    layout_node_t node;
    memcpy(&node, words, sizeof node);
    return node;
}

/* Returns the child that holds the byte at `position` in one repeat of `parent`. */
static DEVICE layout_node_t find_child(const packing_t &p, const layout_node_t &parent,
                                       uint64_t position)
{
    uint32_t first = parent.first_child;
    for (uint32_t count = parent.child_count; count > 1;) {
        const uint32_t middle = count / 2;
        const bool is_later = child_start(p, first + middle) <= position;
        first += is_later ? middle : 0;
        count = is_later ? count - middle : middle;
    }
    return load_child(p, first);
}

/* Returns where the packed byte at `position` lies in the program's buffer. */
static DEVICE uint64_t unpacked_address(const packing_t &p, uint64_t position)
{
    layout_node_t node = p.root;
    const uint64_t item_bytes = node.count * node.bytes;
    uint64_t address = p.origin + position / item_bytes * static_cast<uint64_t>(p.extent);
    position %= item_bytes;
    while (true) {
        address += static_cast<uint64_t>(node.offset) +
                   position / node.bytes * static_cast<uint64_t>(node.stride);
        position %= node.bytes;
        if (node.child_count == 0)
            return address + position;
        node = find_child(p, node, position);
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
        const uint64_t unpacked = unpacked_address(p, position), packed = p.packed + position;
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
