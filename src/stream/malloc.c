/*
 * shunt_malloc() and shunt_free(): the arguments are checked on all ranks before anything is done.
 */
#include "base/log.h"
#include "memory/symmetric.h"
#include "stream/team.h"

#include <stdlib.h>

/* Far beyond any GPU, and small enough for a rack's worth not to overflow. */
#define MAX_SIZE (MIB * MIB * 1024)

static shunt_status_t check_equal(const team_t *team, uint64_t mine, const char *complaint)
{
    uint64_t *all = calloc((size_t)team->size, sizeof *all);
    shunt_status_t status = team_agree(team, all ? SHUNT_OK : log_no_memory("a comparison"), NULL);
    if (status == SHUNT_OK && all)
        status = team_allgather(team, &mine, all, sizeof mine);
    for (int rank = 0; rank < team->size && all && status == SHUNT_OK; rank++) {
        if (all[rank] != all[0])
            status = log_failure(SHUNT_ERROR_ARGUMENT, "%s on ranks 0 and %d", complaint, rank);
    }
    free(all);
    return status;
}

/* Prefers the team's own gpu_t, which lasts as long as the memory, with or without an MPI. */
static shunt_status_t current_gpu(const shunt_team_t *team, gpu_t **gpu)
{
    CUcontext context = NULL;
    CUdevice device = 0;
    shunt_status_t status = stream_current_context("shunt_malloc", &context, &device);
    *gpu = team->gpu;
    if (status != SHUNT_OK || (*gpu && (*gpu)->context == context && gpu_is_alive(*gpu)))
        return status;
    return gpu_get(context, device, gpu);
}

static shunt_status_t check_request(const shunt_team_t *team, size_t size, void **memory,
                                    gpu_t **gpu)
{
    if (!memory)
        return log_failure(SHUNT_ERROR_ARGUMENT, "shunt_malloc has nowhere to put its result");
    if (size == 0 || size > MAX_SIZE)
        return log_failure(SHUNT_ERROR_ARGUMENT, "shunt_malloc cannot allocate %zu bytes", size);
    return current_gpu(team, gpu);
}

shunt_status_t shunt_malloc(shunt_team_t *team, size_t size, void **memory)
{
    if (!team)
        return log_failure(SHUNT_ERROR_ARGUMENT, "shunt_malloc was given no team");
    gpu_t *gpu = NULL;
    CUdeviceptr address = 0;
    shunt_status_t status = team_agree(&team->team, check_request(team, size, memory, &gpu), NULL);
    if (status == SHUNT_OK)
        status = check_equal(&team->team, size, "shunt_malloc was given different sizes");
    if (status == SHUNT_OK)
        status = symmetric_allocate(&team->team, gpu, size, &address);
    status = stream_team_finish(team, status);
    if (status == SHUNT_OK && memory)
        *memory = (void *)address;
    return status;
}

shunt_status_t shunt_free(shunt_team_t *team, void *memory)
{
    if (!team)
        return log_failure(SHUNT_ERROR_ARGUMENT, "shunt_free was given no team");
    const segment_t *segment = memory ? symmetric_of_team(&team->team, (uintptr_t)memory) : NULL;
    shunt_status_t status = SHUNT_OK;
    if (memory && !segment)
        status =
            log_failure(SHUNT_ERROR_ARGUMENT, "%p is not from this team's shunt_malloc", memory);
    status = team_agree(&team->team, status, NULL);
    if (status == SHUNT_OK)
        status = check_equal(&team->team, segment ? segment->id + 1 : 0,
                             "shunt_free was given different allocations");
    if (status == SHUNT_OK && segment)
        symmetric_free(segment);
    return stream_team_finish(team, status);
}
