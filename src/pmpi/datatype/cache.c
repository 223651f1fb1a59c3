#include "pmpi/datatype/cache.h"

#include "pmpi/error.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

/* The lock keeps two threads from both setting the attribute, which would free the first entry. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int key = MPI_KEYVAL_INVALID;

void type_cache_release(cached_type_t *cached)
{
    if (!cached || --cached->references > 0)
        return;
    if (cached->packed != MPI_DATATYPE_NULL)
        MPI_CALL(Type_free, &cached->packed);
    layout_free(&cached->layout);
    free(cached);
}

static int on_type_free(MPI_Datatype type, int keyval, void *cached, void *unused)
{
    (void)type, (void)keyval, (void)unused;
    type_cache_release(cached);
    return MPI_SUCCESS;
}

static shunt_status_t make_packed_type(const datatype_t *type, MPI_Datatype *packed)
{
    if (type->is_predefined || type->size > INT_MAX)
        return SHUNT_OK;
    shunt_status_t status = MPI_CALL(Type_contiguous, (int)type->size, MPI_BYTE, packed);
    return status == SHUNT_OK ? MPI_CALL(Type_commit, packed) : status;
}

static shunt_status_t create(const datatype_t *type, cached_type_t **result)
{
    cached_type_t *cached = malloc(sizeof *cached);
    if (!cached)
        return log_no_memory("a datatype's layout");
    *cached = (cached_type_t){.packed = MPI_DATATYPE_NULL, .references = 1};
    shunt_status_t status = datatype_build_layout(type, &cached->layout);
    if (status == SHUNT_OK)
        status = make_packed_type(type, &cached->packed);
    if (status == SHUNT_OK)
        *result = cached;
    else
        type_cache_release(cached);
    return status;
}

static shunt_status_t find_or_add(const datatype_t *type, cached_type_t **cached)
{
    int is_found = 0;
    shunt_status_t status = SHUNT_OK;
    if (key == MPI_KEYVAL_INVALID)
        status = MPI_CALL(Type_create_keyval, MPI_TYPE_NULL_COPY_FN, on_type_free, &key, NULL);
    if (status == SHUNT_OK)
        status = MPI_CALL(Type_get_attr, type->handle, key, cached, &is_found);
    if (status != SHUNT_OK || is_found)
        return status;
    status = create(type, cached);
    if (status != SHUNT_OK)
        return status;
    status = MPI_CALL(Type_set_attr, type->handle, key, *cached);
    if (status != SHUNT_OK)
        type_cache_release(*cached);
    return status;
}

shunt_status_t type_cache_get(const datatype_t *type, cached_type_t **result)
{
    /* A predefined type is never freed, so it would keep its entry. Its layout costs little. */
    if (type->is_predefined)
        return create(type, result);
    cached_type_t *cached = NULL;
    pthread_mutex_lock(&lock);
    shunt_status_t status = find_or_add(type, &cached);
    if (status == SHUNT_OK)
        *result = type_cache_retain(cached);
    pthread_mutex_unlock(&lock);
    return status;
}

void type_cache_note_reduction(const datatype_t *type)
{
    cached_type_t *cached;
    const datatype_t *repeated = type->is_predefined ? NULL : datatype_find_repeated(type);
    if (!repeated || type_cache_get(type, &cached) != SHUNT_OK)
        return;
    cached->reduced_as = repeated;
    type_cache_release(cached);
}

const datatype_t *type_cache_reduced_as(const datatype_t *type)
{
    cached_type_t *cached;
    if (type->is_predefined || type_cache_get(type, &cached) != SHUNT_OK)
        return type;
    const datatype_t *repeated = cached->reduced_as;
    type_cache_release(cached);
    return repeated ? repeated : type;
}

void type_cache_close(void)
{
    pthread_mutex_lock(&lock);
    if (key != MPI_KEYVAL_INVALID)
        MPI_CALL(Type_free_keyval, &key);
    key = MPI_KEYVAL_INVALID;
    pthread_mutex_unlock(&lock);
}
