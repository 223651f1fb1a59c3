#include "pmpi/fallback.h"

#include "config/settings.h"
#include "kernels/module.h"
#include "pmpi/awareness.h"
#include "pmpi/error.h"
#include "pmpi/request.h"

/* CUDA-aware Open MPI reduces on the CPU, and fetches the data only for most blocking calls. */
static bool mpi_crashes_on(const function_info_t *function)
{
    return function->buffers->reduces &&
           (function->form != FORM_BLOCKING || function->kind == KIND_LOCAL ||
            function->buffers == &collectives[REDUCE_SCATTER]) &&
           is_open_mpi();
}

/* A CUDA-aware MPI may copy each run on its own, which takes as long as 64 KiB take over PCIe. */
static bool mpi_crawls_on(const function_info_t *function, const operand_t *operand)
{
    enum { RUNS_PER_BLOCK = 4 };
    if (function->kind != KIND_COLLECTIVE)
        return false;
    const size_t runs = operand_count_runs(operand);
    return runs > RUNS_PER_BLOCK * (size_t)operand->block_count &&
           operand->data_bytes / runs < 64 * KIB;
}

bool fallback_may_be_needed(const function_info_t *function)
{
    return !mpi_is_cuda_aware() || function->kind == KIND_COLLECTIVE || mpi_crashes_on(function);
}

/*
 * Any MPI can take managed memory. Staging it would move its pages to the GPU, and a program that
 * uses them on the host would have to fetch them again after every call.
 */
static bool needs_staging(const arguments_t *a, const operand_t *operand, bool must_stage)
{
    const function_info_t *function = &functions[a->id];
    return operand_on_device(operand) && !operand_is_managed(operand) &&
           (must_stage || !mpi_is_cuda_aware() || mpi_crashes_on(function) ||
            mpi_crawls_on(function, operand));
}

bool fallback_is_needed(const arguments_t *a, const operand_t *operand)
{
    return needs_staging(a, operand, false);
}

static int stage_blocking(const arguments_t *a, const buffers_t *b)
{
    staged_call_t staged;
    MPI_Status status = {0};
    arguments_t with_status = *a;
    if (a->status == MPI_STATUS_IGNORE)
        with_status.status = &status;

    shunt_status_t loaded = staged_open(&staged, a, b, STAGE_PACKED), stored = SHUNT_OK;
    if (loaded == SHUNT_OK)
        loaded = staged_await(&staged, staged_load(&staged));
    const int code = loaded == SHUNT_OK ? staged_forward(&staged, &with_status) : MPI_ERR_OTHER;
    if (staged_has_output(&staged, code))
        stored = staged_await(&staged, staged_store(&staged, with_status.status));
    staged_close(&staged);

    if (loaded != SHUNT_OK)
        return error_raise_unmade(a->comm, a->function, functions[a->id].kind == KIND_COLLECTIVE,
                                  loaded);
    return stored == SHUNT_OK ? code : error_raise(a->comm, a->function, stored);
}

int fallback(const arguments_t *a, buffers_t *b, bool must_stage, route_id_t *route)
{
    const bool stages_input = needs_staging(a, &b->input, must_stage);
    const bool stages_output = needs_staging(a, &b->output, must_stage);
    *route = stages_input || stages_output ? ROUTE_STAGED : ROUTE_MPI;
    if (*route == ROUTE_MPI)
        return a->forward(a);
    /* Staging must take the other operand for host memory, since the MPI gets it as it is. */
    if (!stages_input || !stages_output)
        (stages_input ? &b->output : &b->input)->span.memory = (memory_t){.kind = MEMORY_HOST};
    return functions[a->id].form == FORM_BLOCKING ? stage_blocking(a, b) : request_stage(a, b);
}

static shunt_status_t await_default_stream(const operand_t *operand)
{
    static const progress_t progress = {.drive = bootstrap_drive_mpi};
    memory_t memory = operand->span.memory;
    gpu_t *gpu;
    context_scope_t scope;
    shunt_status_t status = context_find(&memory, operand->span.address);
    if (status == SHUNT_OK)
        status = context_enter(memory.context, &scope);
    if (status != SHUNT_OK)
        return status;
    if (module_get_gpu(memory.context, memory.device, &gpu) != SHUNT_OK)
        gpu = NULL;
    if (settings()->wait_default_stream)
        status = gpu_await_default_stream(gpu, &progress);
    context_leave(&scope);
    return status;
}

/* Only an operand that is not staged needs a wait: transfers follow the default stream. */
shunt_status_t fallback_await_default_stream(const arguments_t *a, const buffers_t *b,
                                             bool must_stage)
{
    const operand_t *const operands[] = {&b->input, &b->output};
    for (int i = 0; i < 2; i++) {
        if (operand_on_device(operands[i]) && !needs_staging(a, operands[i], must_stage))
            return await_default_stream(operands[i]);
    }
    return SHUNT_OK;
}

shunt_status_t leave_migrated_on_host(buffers_t *b)
{
    operand_t *const operands[] = {&b->input, &b->output};
    bool has_migrated[2];
    for (int i = 0; i < 2; i++)
        has_migrated[i] = operands[i]->data_bytes > 0 && operand_has_migrated_to_host(operands[i]);
    shunt_status_t status = SHUNT_OK;
    for (int i = 0; i < 2 && status == SHUNT_OK; i++) {
        if (!has_migrated[i])
            continue;
        status = await_default_stream(operands[i]);
        operands[i]->span.memory = (memory_t){.kind = MEMORY_HOST};
    }
    return status;
}
