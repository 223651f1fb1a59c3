/*
 * The board: a team's slots in a control block, one for each rank. A rank writes only its own slot,
 * and the notice. The ranks find the board by a key that they all know, so none waits for another.
 */
#ifndef SHUNT_TEAM_BOARD_H
#define SHUNT_TEAM_BOARD_H

#include "team/control_block.h"

/* Zeroed, it is closed. */
typedef struct {
    /* By rank. NULL if the board is closed, or the block had no room for it. */
    ballot_t *ballots;
    step_word_t *steps;
    seat_t *seats;
    atomic_int *notice; /* One more than a rank that has ended the team, or 0. */

    const gpu_t *gpu; /* That can write the step words, if any. */
    CUdeviceptr steps_on_gpu;

    control_block_t *block;
    board_entry_t *entry;
    bool owns_block;
} board_t;

/*
 * Local. Finds the board that has this key, or makes it, zeroed. It lasts until `holders` callers
 * have closed it. If the block has no room, all of them get SHUNT_ERROR_UNAVAILABLE.
 * board_close() is due in any case.
 */
shunt_status_t board_join(board_t *board, control_block_t *block, uint64_t key, int size,
                          int holders);

/* Due before this rank writes its seat or its step word. */
static inline void board_prepare_seats(const board_t *board)
{
    atomic_store_explicit(&board->entry->has_offered, true, memory_order_relaxed);
}

/* Lets the GPU, whose context is current, write the step words. */
shunt_status_t board_show(board_t *board, const gpu_t *gpu);

void board_close(board_t *board);

#endif
