/*
 * Small messages that wait in the control block, each under a tag that is unique on the host. A
 * message never changes, and any number of ranks may read it. Its sender takes it back once none
 * can still do so.
 */
#ifndef SHUNT_TEAM_MESSAGES_H
#define SHUNT_TEAM_MESSAGES_H

#include "team/control_block.h"

/* `bytes` is at most MAX_EAGER_BYTES. Returns NULL if the block has no room. */
const eager_message_t *message_post(control_block_t *block, uint64_t tag, const void *data,
                                    size_t bytes);

/* Returns NULL if there is none with that tag. */
const eager_message_t *message_find(const control_block_t *block, uint64_t tag);

/* Does nothing with NULL. */
void message_withdraw(control_block_t *block, const eager_message_t *message);

#endif
