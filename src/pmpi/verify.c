#include "pmpi/verify.h"

#include "base/log.h"
#include "core/comparison.h"
#include "pmpi/error.h"

static const char consequence[] = "the call is not verified";

static shunt_status_t copy_input(const verification_t *v, staged_call_t *staged)
{
    shunt_status_t status =
        staged_open(staged, v->arguments, &v->description->buffers, STAGE_PAGEABLE);
    return status == SHUNT_OK ? staged_copy(&staged->input, TO_STAGING) : status;
}

static void take_magnitudes(void *context, uintptr_t address, size_t bytes)
{
    const verification_t *v = context;
    comparison_take_magnitudes(&v->description->call, (void *)(address + v->magnitudes.input.shift),
                               bytes);
}

void verify_begin(verification_t *v, const arguments_t *a, const description_t *d)
{
    *v = (verification_t){a, .description = d};
    v->status = copy_input(v, &v->reference);
    if (v->status != SHUNT_OK || !comparison_needs_magnitudes(&d->call))
        return;
    v->status = copy_input(v, &v->magnitudes);
    if (v->status == SHUNT_OK)
        v->status = operand_visit(&d->buffers.input, take_magnitudes, v);
}

/* Collective. Returns whether every rank has all its copies. */
static bool copy_result(verification_t *v)
{
    if (v->status == SHUNT_OK)
        v->status = staged_open(&v->result, v->arguments, &v->description->buffers, STAGE_PAGEABLE);
    if (v->status == SHUNT_OK)
        v->status = staged_copy(&v->result.output, TO_STAGING);
    if (v->status != SHUNT_OK)
        log_fallback(consequence);
    int is_ready = v->status == SHUNT_OK;
    MPI_Comm comm = v->arguments->comm;
    return MPI_CALL(Allreduce, MPI_IN_PLACE, &is_ready, 1, MPI_INT, MPI_LAND, comm) == SHUNT_OK &&
           is_ready;
}

static bool repeat_call(const verification_t *v)
{
    int code = staged_forward(&v->reference, v->arguments);
    if (code == MPI_SUCCESS && comparison_needs_magnitudes(&v->description->call))
        code = staged_forward(&v->magnitudes, v->arguments);
    if (error_check(code, v->arguments->function) != SHUNT_OK)
        log_fallback(consequence);
    return code == MPI_SUCCESS;
}

typedef struct {
    const verification_t *verification;
    int ranks;
    size_t bytes;
    uintptr_t first;
} differences_t;

static void compare_run(void *context, uintptr_t address, size_t bytes)
{
    differences_t *differences = context;
    const verification_t *v = differences->verification;
    const comparison_t comparison = {
        &v->description->call,
        differences->ranks,
        .result = (const char *)(address + v->result.output.shift),
        .reference = (const char *)(address + v->reference.output.shift),
        .magnitudes = (const char *)(address + v->magnitudes.output.shift),
    };
    size_t offset, differing = comparison_count(&comparison, bytes, &offset);
    if (differing > 0 && differences->bytes == 0)
        differences->first = address + offset;
    differences->bytes += differing;
}

static bool result_differs(verification_t *v, route_id_t route)
{
    const description_t *d = v->description;
    differences_t differences = {.verification = v};
    if (!comparison_is_possible(&d->call)) {
        log_once(LOG_INFO, "reductions of 16-bit floats are not verified");
        return false;
    }
    if (!copy_result(v) || !repeat_call(v))
        return false;
    if (d->buffers.neighbors && d->buffers.neighbors->has_repeats) {
        log_once(LOG_INFO,
                 "a rank that has a neighbour twice is not verified, since MPIs differ there");
        return false;
    }
    if (MPI_CALL(Comm_size, v->arguments->comm, &differences.ranks) != SHUNT_OK ||
        operand_visit(&d->buffers.output, compare_run, &differences) != SHUNT_OK)
        log_fallback(consequence);
    if (differences.bytes > 0)
        log_at(LOG_ERROR,
               "verify: %s by %s differs from the MPI's result in %zu of %zu bytes, first at byte "
               "%td of the buffer",
               v->arguments->function, route_name(route), differences.bytes,
               d->buffers.output.data_bytes,
               (ptrdiff_t)(differences.first - (uintptr_t)d->buffers.output.base));
    return differences.bytes > 0;
}

void verify_end(verification_t *v, shunt_status_t status, outcome_t *outcome)
{
    if (status == SHUNT_OK && outcome->route != ROUTE_MPI && result_differs(v, outcome->route))
        outcome->reason = REASON_DIFFERS;
    staged_close(&v->reference);
    staged_close(&v->magnitudes);
    staged_close(&v->result);
}
