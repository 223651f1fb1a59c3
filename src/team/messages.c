#include "team/messages.h"

#include <string.h>

/* A place's word is one of these, or a tag with the last bit set. */
enum { FREE = 0, BEING_WRITTEN = 2 };

/* The lowest free place is taken, so that few pages are touched and searches are short. */
const eager_message_t *message_post(control_block_t *block, uint64_t tag, const void *data,
                                    size_t bytes)
{
    _Atomic uint32_t *end = &block->header->messages_end;
    for (uint32_t i = 0; i < block->message_count; i++) {
        uint64_t word = FREE;
        if (block->message_tags[i] != FREE ||
            !atomic_compare_exchange_strong(&block->message_tags[i], &word, BEING_WRITTEN))
            continue;
        for (uint32_t seen = *end; seen <= i && !atomic_compare_exchange_weak(end, &seen, i + 1);)
            continue;
        eager_message_t *message = &block->messages[i];
        message->bytes = bytes;
        memcpy(message->data, data, bytes);
        /* Release: pairs with message_find(). */
        atomic_store_explicit(&block->message_tags[i], tag | 1, memory_order_release);
        return message;
    }
    return NULL;
}

const eager_message_t *message_find(const control_block_t *block, uint64_t tag)
{
    const uint32_t end = block->header->messages_end;
    for (uint32_t i = 0; i < end; i++) {
        if (atomic_load_explicit(&block->message_tags[i], memory_order_acquire) == (tag | 1))
            return &block->messages[i];
    }
    return NULL;
}

void message_withdraw(control_block_t *block, const eager_message_t *message)
{
    if (message)
        block->message_tags[message - block->messages] = FREE;
}
