#include "pmpi/contents.h"

#include "base/log.h"
#include "pmpi/error.h"

#include <stdlib.h>

typedef struct {
    int combiner;
    MPI_Count int_count, address_count, large_count, type_count;
    int *ints;
    MPI_Aint *addresses;
    MPI_Count *large;
} envelope_t;

/* The int forms of these two fail on a type that was made with large counts. */
#if MPI_VERSION >= 4
static shunt_status_t get_envelope(MPI_Datatype type, envelope_t *e)
{
    return MPI_CALL(Type_get_envelope_c, type, &e->int_count, &e->address_count, &e->large_count,
                    &e->type_count, &e->combiner);
}

static shunt_status_t get_contents(MPI_Datatype type, const envelope_t *e, MPI_Datatype *types)
{
    return MPI_CALL(Type_get_contents_c, type, e->int_count, e->address_count, e->large_count,
                    e->type_count, e->ints, e->addresses, e->large, types);
}
#else
static shunt_status_t get_envelope(MPI_Datatype type, envelope_t *e)
{
    int ints = 0, addresses = 0, types = 0;
    shunt_status_t status =
        MPI_CALL(Type_get_envelope, type, &ints, &addresses, &types, &e->combiner);
    e->int_count = ints;
    e->address_count = addresses;
    e->type_count = types;
    return status;
}

static shunt_status_t get_contents(MPI_Datatype type, const envelope_t *e, MPI_Datatype *types)
{
    return MPI_CALL(Type_get_contents, type, (int)e->int_count, (int)e->address_count,
                    (int)e->type_count, e->ints, e->addresses, types);
}
#endif

shunt_status_t contents_combiner(MPI_Datatype type, int *combiner)
{
    envelope_t envelope = {0};
    shunt_status_t status = get_envelope(type, &envelope);
    if (status == SHUNT_OK)
        *combiner = envelope.combiner;
    return status;
}

bool combiner_is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
           combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
}

/* Large counts follow the ints, except that an array's sizes come in the middle of them. */
static void merge(const envelope_t *e, MPI_Count *numbers)
{
    MPI_Count before = e->combiner == MPI_COMBINER_SUBARRAY ? 1
                       : e->combiner == MPI_COMBINER_DARRAY ? 3
                                                            : e->int_count;
    for (MPI_Count i = 0; i < before; i++)
        *numbers++ = e->ints[i];
    for (MPI_Count i = 0; i < e->large_count; i++)
        *numbers++ = e->large[i];
    for (MPI_Count i = before; i < e->int_count; i++)
        *numbers++ = e->ints[i];
    for (MPI_Count i = 0; i < e->address_count; i++)
        *numbers++ = e->addresses[i];
}

static void *array_of(MPI_Count count, size_t size)
{
    return calloc((size_t)count + 1, size);
}

shunt_status_t contents_read(MPI_Datatype type, contents_t *contents)
{
    envelope_t e = {0};
    *contents = (contents_t){0};
    shunt_status_t status = get_envelope(type, &e);
    if (status != SHUNT_OK)
        return status;

    e.ints = array_of(e.int_count, sizeof(int));
    e.addresses = array_of(e.address_count, sizeof(MPI_Aint));
    e.large = array_of(e.large_count, sizeof(MPI_Count));
    contents->numbers = array_of(e.int_count + e.address_count + e.large_count, sizeof(MPI_Count));
    contents->types = array_of(e.type_count, sizeof(MPI_Datatype));
    if (e.ints && e.addresses && e.large && contents->numbers && contents->types) {
        status = get_contents(type, &e, contents->types);
        merge(&e, contents->numbers);
    } else {
        status = log_no_memory("a datatype's description");
    }
    contents->combiner = e.combiner;
    contents->type_count = status == SHUNT_OK ? e.type_count : 0;
    free(e.ints);
    free(e.addresses);
    free(e.large);
    return status;
}

void contents_free(contents_t *contents)
{
    for (MPI_Count i = 0; i < contents->type_count; i++) {
        int combiner = MPI_COMBINER_NAMED;
        if (contents_combiner(contents->types[i], &combiner) == SHUNT_OK &&
            !combiner_is_predefined(combiner))
            MPI_CALL(Type_free, &contents->types[i]);
    }
    free(contents->numbers);
    free(contents->types);
}
