#include "pmpi/datatype.h"

#include "base/util.h"
#include "pmpi/contents.h"
#include "pmpi/error.h"
#include "pmpi/predefined.h"

#include <pthread.h>

/* Open addressing, at most half full. A free slot has size 0. */
static datatype_t known[2 * MAX_PREDEFINED];

static datatype_t *slot_of(MPI_Datatype handle)
{
    size_t slot = hash_add(0, (uintptr_t)handle) % COUNT_OF(known);
    while (known[slot].size && known[slot].handle != handle)
        slot = (slot + 1) % COUNT_OF(known);
    return &known[slot];
}

shunt_status_t datatype_read(MPI_Datatype handle, datatype_t *type)
{
    MPI_Count lb;
    int combiner = MPI_COMBINER_DUP;
    *type = (datatype_t){.handle = handle};
    shunt_status_t status = MPI_CALL(Type_size_x, handle, &type->size);
    if (status == SHUNT_OK)
        status = MPI_CALL(Type_get_extent_x, handle, &lb, &type->extent);
    if (status == SHUNT_OK)
        status = MPI_CALL(Type_get_true_extent_x, handle, &type->true_lb, &type->true_extent);
    if (status == SHUNT_OK)
        status = contents_combiner(handle, &combiner);
    type->is_predefined = combiner_is_predefined(combiner);

    if (combiner == MPI_COMBINER_F90_INTEGER)
        predefined_classify(type, FAMILY_INTEGER, FORM_SIGNED);
    else if (combiner == MPI_COMBINER_F90_REAL)
        predefined_classify(type, FAMILY_REAL, FORM_FLOAT);
    else if (combiner == MPI_COMBINER_F90_COMPLEX)
        predefined_classify(type, FAMILY_COMPLEX, FORM_COMPLEX);
    return status;
}

static void learn_predefined(void)
{
    for (size_t i = 0; i < predefined_count; i++) {
        const predefined_t *predefined = &predefined_types[i];
        datatype_t type;
        if (!predefined->handle || predefined->handle == MPI_DATATYPE_NULL ||
            datatype_read(predefined->handle, &type) != SHUNT_OK)
            continue;
        predefined_classify(&type, predefined->family, predefined->form);
        if (type.family != FAMILY_NONE)
            *slot_of(type.handle) = type;
    }
}

const datatype_t *datatype_find(MPI_Datatype handle)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, learn_predefined);
    const datatype_t *type = slot_of(handle);
    return type->size ? type : NULL;
}

enum {
    INTEGERS = 1 << FAMILY_C_INTEGER | 1 << FAMILY_INTEGER,
    ORDERED = INTEGERS | 1 << FAMILY_REAL,
    NUMBERS = ORDERED | 1 << FAMILY_COMPLEX,
    BITS = INTEGERS | 1 << FAMILY_BYTE,
};

/*
 * Compilers differ on the bits of .TRUE., so logicals are combined bit by bit, which keeps
 * whichever form the program uses.
 */
static const struct {
    MPI_Op handle;
    unsigned families;
    op_t op;
} operations[] = {
    {MPI_SUM, NUMBERS, OP_SUM},
    {MPI_MAX, ORDERED, OP_MAX},
    {MPI_MIN, ORDERED, OP_MIN},
    {MPI_PROD, NUMBERS, OP_PROD},
    {MPI_LAND, 1 << FAMILY_C_INTEGER, OP_LAND},
    {MPI_LOR, 1 << FAMILY_C_INTEGER, OP_LOR},
    {MPI_LXOR, 1 << FAMILY_C_INTEGER, OP_LXOR},
    {MPI_LAND, 1 << FAMILY_LOGICAL, OP_BAND},
    {MPI_LOR, 1 << FAMILY_LOGICAL, OP_BOR},
    {MPI_LXOR, 1 << FAMILY_LOGICAL, OP_BXOR},
    {MPI_BAND, BITS, OP_BAND},
    {MPI_BOR, BITS, OP_BOR},
    {MPI_BXOR, BITS, OP_BXOR},
    {MPI_MINLOC, 1 << FAMILY_PAIR, OP_MINLOC},
    {MPI_MAXLOC, 1 << FAMILY_PAIR, OP_MAXLOC},
    {MPI_OP_NULL, 0, OP_COPY},
    {MPI_REPLACE, 0, OP_COPY},
    {MPI_NO_OP, 0, OP_COPY},
};

reason_t datatype_operation(const datatype_t *type, MPI_Op handle, op_t *op)
{
    reason_t reason = REASON_USER_OPERATION;
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (operations[i].handle != handle)
            continue;
        if (operations[i].families & 1U << type->family) {
            *op = operations[i].op;
            return REASON_NONE;
        }
        reason = type->family == FAMILY_NONE ? REASON_DATATYPE : REASON_ARGUMENTS;
    }
    return reason;
}
