#include "core/workplace.h"

#include "kernels/module.h"
#include "memory/symmetric.h"

/* The buffer whose context the call works in, or NULL if no one context serves both. */
static const memory_t *leading_memory(const call_t *call)
{
    const memory_t *input = &call->input.memory, *output = &call->output.memory;
    if (input->kind == MEMORY_NONE || output->kind == MEMORY_NONE)
        return input->kind == MEMORY_NONE ? output : input;
    if (input->device != output->device)
        return NULL;
    if (!input->context || !output->context)
        return input->context ? input : output;
    return input->context == output->context ? input : NULL;
}

/* shunt_malloc memory has no context for the driver, but was allocated in one. */
static shunt_status_t find_context(const call_t *call, memory_t *memory)
{
    const buffer_t *buffer = call->input.bytes ? &call->input : &call->output;
    const segment_t *segment = memory->context ? NULL : symmetric_holding(buffer);
    if (segment && gpu_is_alive(segment->slab->request.gpu))
        memory->context = segment->slab->request.gpu->context;
    return context_find(memory, buffer->address);
}

/* For a rank with no data and no pointers: that of the team's latest call, which is set up. */
static bool find_some_context(const workplace_t *workplace, memory_t *memory)
{
    const gpu_t *gpu = workplace->gpu;
    if (!gpu || !gpu_is_alive(gpu))
        return false;
    *memory = (memory_t){.device = gpu->device, .context = gpu->context};
    return true;
}

/* A context's buffers die with it, so meeting one again saves asking whether it was reset. */
static void find_gpu(workplace_t *workplace, const memory_t *memory, uint64_t witness)
{
    if (workplace->gpu && witness && witness == workplace->witness)
        return;
    workplace->witness = witness;
    if (module_get_gpu(memory->context, memory->device, &workplace->gpu) != SHUNT_OK)
        workplace->gpu = NULL;
}

reason_t workplace_enter(workplace_t *workplace, const call_t *call, context_scope_t *scope)
{
    memory_t none = {0};
    const memory_t *memory = leading_memory(call);
    if (!memory)
        return REASON_TWO_CONTEXTS;
    if (memory->kind == MEMORY_NONE && !find_some_context(workplace, &none))
        return REASON_EMPTY;
    memory = memory->kind == MEMORY_NONE ? &none : memory;
    memory_t found = *memory;
    if (find_context(call, &found) != SHUNT_OK || context_enter(found.context, scope) != SHUNT_OK)
        return REASON_FAILURE;
    find_gpu(workplace, &found, memory->context ? memory->id : 0);
    return REASON_NONE;
}
