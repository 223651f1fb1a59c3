#include "pmpi/offloaded.h"

#include "core/progress.h"
#include "core/report.h"
#include "driver/pointer.h"
#include "pmpi/error.h"

#include <stdio.h>
#include <stdlib.h>

atomic_int offloaded_persistent_count;

/* It refers to none of the call's arguments, so the program may free its handles and arrays. */
struct offloaded {
    const char *function;
    function_t row; /* In the report. */
    queue_t *queue;
    MPI_Request name; /* A persistent request's handle. */

    open_call_t *open; /* That of the current start, or NULL. */
    MPI_Request current;
    bool has_told_mpi;

    call_t call;
    reason_t obstacle;
    shunt_status_t fault;
    char failure[FAILURE_BYTES];
    layout_storage_t layouts[2];
    portion_t portions[]; /* By rank. The call's partners follow them. */
};

static bool is_persistent(const offloaded_t *o)
{
    return o->row == FUNCTION_START;
}

static void copy_call(offloaded_t *o, description_t *d)
{
    const call_t *call = &d->call;
    o->call.portions = memcpy(o->portions, call->portions, (size_t)call->ranks * sizeof(portion_t));
    if (call->partners)
        o->call.partners = memcpy(o->portions + call->ranks, call->partners,
                                  (size_t)call->partner_count * sizeof(int));
    for (int i = 0; i < 2; i++) {
        if (call->layouts[i])
            o->call.layouts[i] = &o->layouts[call->layouts[i] == &d->layouts[1].list].list;
        o->layouts[i] = d->layouts[i];
        d->layouts[i] = (layout_storage_t){0};
    }
}

shunt_status_t offloaded_create(const arguments_t *a, queue_t *queue, description_t *d,
                                shunt_status_t fault, offloaded_t **result)
{
    offloaded_t *o = *result =
        calloc(1, sizeof *o + (size_t)d->call.ranks * (sizeof(portion_t) + sizeof(int)));
    if (!o)
        return log_no_memory("a request");
    o->function = a->function;
    o->row = functions[a->id].form == FORM_PERSISTENT ? FUNCTION_START : a->id;
    o->queue = queue;
    queue->references++;
    o->name = o->current = MPI_REQUEST_NULL;
    o->call = d->call;
    o->obstacle = d->obstacle;
    o->fault = fault;
    if (fault == SHUNT_OK)
        copy_call(o, d);
    else
        snprintf(o->failure, sizeof o->failure, "%s", log_last_failure());
    offloaded_persistent_count += is_persistent(o);
    return SHUNT_OK;
}

static shunt_status_t submit(offloaded_t *o, shunt_status_t fault)
{
    const shunt_status_t status = generalized_start(&o->current);
    if (status != SHUNT_OK)
        return status;
    o->has_told_mpi = false;
    if (o->fault != SHUNT_OK)
        fault = log_failure(o->fault, "%s", o->failure);
    o->open = open_call_create(o->function, o->queue, &o->call, o->obstacle, fault);
    if (!o->open)
        return log_no_memory("a request");
    progress_submit(o->open);
    return SHUNT_OK;
}

shunt_status_t offloaded_make_handle(offloaded_t *o, MPI_Request *handle)
{
    const shunt_status_t status =
        is_persistent(o) ? generalized_start(&o->name) : submit(o, SHUNT_OK);
    *handle = is_persistent(o) ? o->name : o->current;
    return status;
}

/* Between two starts the program may have freed a buffer, and allocated another at its address. */
static shunt_status_t find_memory_again(buffer_t *buffer)
{
    if (!memory_on_device(&buffer->memory) || buffer->memory.size == 0)
        return SHUNT_OK;
    const memory_t memory = pointer_query(buffer->bytes ? buffer->address : buffer->memory.base);
    if (memory_on_device(&memory) && memory.id == buffer->memory.id)
        return SHUNT_OK;
    const bool is_too_small =
        memory.kind == MEMORY_EXPORTABLE && !memory_holds(&memory, buffer->address, buffer->bytes);
    if (buffer->bytes > 0 && (!memory_on_device(&memory) || is_too_small))
        return log_failure(SHUNT_ERROR_ARGUMENT, "a buffer of the request has been freed");
    buffer->memory = memory_on_device(&memory) ? memory : (memory_t){.kind = MEMORY_NONE};
    return SHUNT_OK;
}

shunt_status_t offloaded_start(offloaded_t *o)
{
    if (o->open)
        return log_failure(SHUNT_ERROR_ARGUMENT, "the request is active already");
    shunt_status_t fault = o->fault == SHUNT_OK ? find_memory_again(&o->call.input) : o->fault;
    if (fault == SHUNT_OK)
        fault = find_memory_again(&o->call.output);
    tally_set_last((outcome_t){ROUTE_PEER, REASON_NONE});
    return submit(o, fault);
}

static void count_call(const offloaded_t *o)
{
    const open_call_t *open = o->open;
    function_count_call(o->row, open->outcome, o->call.data_bytes);
    if (settings()->report.wanted)
        tally_add_time(o->row, open->outcome, open->end_ns - open->start_ns);
}

offloaded_state_t offloaded_test(offloaded_t *o)
{
    if (!o->open)
        return OFFLOADED_INACTIVE;
    if (!o->has_told_mpi && progress_test(o->open)) {
        count_call(o);
        o->has_told_mpi = true;
        if (MPI_CALL(Grequest_complete, o->current) != SHUNT_OK)
            error_abort(MPI_COMM_SELF, log_last_failure());
    }
    return o->has_told_mpi ? OFFLOADED_COMPLETE : OFFLOADED_PENDING;
}

void offloaded_lend_handle(const offloaded_t *o, MPI_Request *place)
{
    if (is_persistent(o))
        *place = o->current;
}

void offloaded_restore_handle(offloaded_t *o, MPI_Request *place)
{
    if (*place == MPI_REQUEST_NULL) {
        open_call_release(o->open);
        o->open = NULL;
        o->current = MPI_REQUEST_NULL;
    }
    if (is_persistent(o))
        *place = o->name;
}

shunt_status_t offloaded_result(const offloaded_t *o)
{
    if (!o->open || !o->has_told_mpi)
        return SHUNT_OK;
    tally_set_last(o->open->outcome);
    return o->open->status == SHUNT_OK
               ? SHUNT_OK
               : log_failure(o->open->status, "%s: %s", o->function, o->open->failure);
}

void offloaded_leave_handle(offloaded_t *o)
{
    MPI_Request *handle = is_persistent(o) ? &o->name : &o->current;
    if (is_persistent(o) || !o->has_told_mpi)
        MPI_CALL(Grequest_complete, *handle);
    *handle = MPI_REQUEST_NULL;
}

void offloaded_destroy(offloaded_t *o)
{
    if (!o)
        return;
    if (o->current != MPI_REQUEST_NULL)
        generalized_discard(&o->current, o->has_told_mpi);
    if (o->name != MPI_REQUEST_NULL)
        generalized_discard(&o->name, false);
    offloaded_persistent_count -= is_persistent(o);
    open_call_release(o->open);
    queue_release(o->queue);
    portions_release(&o->layouts[0]);
    portions_release(&o->layouts[1]);
    free(o);
}
