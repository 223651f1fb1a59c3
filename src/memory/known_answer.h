/*
 * Checks that peer access, a fabric mapping or a multicast view gives known answers, before it is
 * trusted with users' data. All are collective, and pass on all ranks or on none.
 */
#ifndef SHUNT_MEMORY_KNOWN_ANSWER_H
#define SHUNT_MEMORY_KNOWN_ANSWER_H

#include "memory/segment.h"

/* The bytes at the start of every slab that known_answer_mappings() writes. */
enum { SIGNATURE_BYTES = 8 };

shunt_status_t known_answer_mappings(const segment_t *segment, const team_t *team,
                                     const char *consequence);

/* Loads and stores between the GPUs of one host, in 16 KiB of every slab at this offset. */
enum { ACCESS_CHECK_OFFSET = 4096 };

shunt_status_t known_answer_access(const segment_t *segment, const team_t *team, gpu_t *gpu,
                                   const char *consequence);

/* Runs barriers and reductions by peer accesses, in 16 KiB at `scratch`. Ranks have a GPU each. */
shunt_status_t known_answer_peers(const segment_t *segment, const team_t *team, gpu_t *gpu,
                                  size_t scratch, const char *consequence);

/* The same through the switch. */
shunt_status_t known_answer_multicast(segment_t *segment, const team_t *team, gpu_t *gpu,
                                      size_t scratch);

#endif
