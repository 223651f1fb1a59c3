#include "trial.h"

#include "base/util.h"
#include "elements.h"
#include "tests/mpi/values.h"

#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = 256, GUARD = 0xa5 };

static const form_t *const forms[CALLS] = {
    [ALLREDUCE] = &allreduce_form,
    [ALLGATHERV] = &allgatherv_form,
    [REDUCE_SCATTER] = &reduce_scatter_form,
    [ALLTOALLV] = &alltoallv_form,
    [PIPELINED] = &pipelined_form,
    [RING] = &sendrecv_form,
    [PAIRS] = &sendrecv_form,
    [CHAIN] = &sendrecv_form,
    [ALLGATHER_GEMM] = &allgather_gemm_form,
    [GEMM_REDUCE_SCATTER] = &gemm_reduce_scatter_form,
    [GEMM_ALLREDUCE] = &gemm_allreduce_form,
    [GEMM_OVERLAP] = &gemm_overlap_form,
};

/* It differs between buffers, and between ranks where the call allows that. */
static size_t misalignment(const trial_t *trial, buffer_t buffer)
{
    size_t skew = case_is_symmetric(&trial->c) ? 0 : (size_t)trial->rig->rank;
    return trial->c.is_misaligned ? (1 + (buffer + skew) % 3) * element_size(trial->c.type) : 0;
}

void trial_place(trial_t *trial, buffer_t buffer, size_t count)
{
    span_t span = {trial->bytes + misalignment(trial, buffer), count * element_size(trial->c.type)};
    trial->buffers[buffer] = span;
    trial->bytes = round_up(span.offset + span.bytes + GUARD_BYTES, GUARD_BYTES);
}

void trial_place_within(trial_t *trial, buffer_t buffer, size_t count, buffer_t host, size_t first)
{
    size_t size = element_size(trial->c.type);
    trial->buffers[buffer] = (span_t){trial->buffers[host].offset + first * size, count * size};
}

char *trial_element(const trial_t *trial, char *image, buffer_t buffer, size_t index)
{
    return image + trial->buffers[buffer].offset + index * element_size(trial->c.type);
}

/* Allocators give NULL for no bytes. */
void *trial_address(const trial_t *trial, buffer_t buffer)
{
    bool is_null = trial->buffers[buffer].bytes == 0 && !case_is_symmetric(&trial->c);
    return is_null ? NULL : trial_element(trial, trial->memory, buffer, 0);
}

static image_t image_new(const trial_t *trial, uint64_t seed)
{
    const form_t *form = forms[trial->c.call];
    image_t image = {rig_lend(trial->rig, IN_PINNED, trial->bytes), allocate(trial->bytes),
                     rig_lend(trial->rig, IN_PINNED, trial->bytes)};
    memset(image.before, GUARD, trial->bytes);
    form->write_inputs(trial, image.before, seed);
    memcpy(image.after, image.before, trial->bytes);
    form->write_outputs(trial, image.after, seed);
    return image;
}

trial_t trial_new(rig_t *rig, case_t c, int variants)
{
    trial_t trial = {rig, c, .bytes = GUARD_BYTES};
    forms[c.call]->lay_out(&trial);
    trial.memory = rig_lend(rig, c.arena, trial.bytes);
    for (int variant = 0; variant < variants; variant++)
        trial.images[variant] = image_new(&trial, scramble(rig->seed++));
    return trial;
}

void trial_free(trial_t *trial)
{
    for (int variant = 0; variant < VARIANTS; variant++)
        free(trial->images[variant].after);
}

void trial_upload(const trial_t *trial, int variant, CUstream stream)
{
    CUDA(cuMemcpyHtoDAsync((CUdeviceptr)trial->memory, trial->images[variant].before, trial->bytes,
                           stream));
}

shunt_status_t trial_call(const trial_t *trial, CUstream stream)
{
    shunt_status_t status = forms[trial->c.call]->call(trial, stream);
    if (status == SHUNT_OK &&
        !case_allows_route(&trial->c, trial->rig->ranks, shunt_team_route(trial->rig->team)))
        FAIL("%s: took route \"%s\"", case_text(&trial->c), shunt_team_route(trial->rig->team));
    return status;
}

void trial_download(const trial_t *trial, int variant, CUstream stream)
{
    CUDA(cuMemcpyDtoHAsync(trial->images[variant].found, (CUdeviceptr)trial->memory, trial->bytes,
                           stream));
}

static _Noreturn void report(const trial_t *trial, const image_t *image, const char *when)
{
    static const char *const names[BUFFERS] = {"send", "recv", "workspace", "A", "B", "C"};
    size_t byte = 0, nearest = 0;
    while (image->found[byte] == image->after[byte])
        byte++;
    for (size_t i = 1; i < BUFFERS; i++) {
        if (byte - trial->buffers[i].offset < byte - trial->buffers[nearest].offset)
            nearest = i;
    }
    FAIL("%s: %s: byte %td of %s's %zu is %#hhx, not %#hhx", case_text(&trial->c), when,
         (ptrdiff_t)(byte - trial->buffers[nearest].offset), names[nearest],
         trial->buffers[nearest].bytes, image->found[byte], image->after[byte]);
}

void trial_verify(const trial_t *trial, int variant, const char *when)
{
    const image_t *image = &trial->images[variant];
    size_t gap = trial->undefined.offset, rest = gap + trial->undefined.bytes;
    if (memcmp(image->found, image->after, gap) == 0 &&
        memcmp(image->found + rest, image->after + rest, trial->bytes - rest) == 0)
        return;
    memcpy(image->found + gap, image->after + gap, rest - gap);
    report(trial, image, when);
}
