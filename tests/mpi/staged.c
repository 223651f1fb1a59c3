#include "staged.h"

#include "expectation.h"

#include <stdlib.h>
#include <string.h>

int roll(uint64_t *stream, int faces)
{
    EXPECT(faces > 0);
    return (int)(scramble(++*stream) % (uint64_t)faces);
}

void check_copy_offloaded(const char *file, int line)
{
    const char *eager_size = getenv("SHUNT_EAGER_SIZE"), *route = last_route();
    const bool may_be_eager = !eager_size || strcmp(eager_size, "0") != 0;
    const bool is_right = nccl_is_forced() ? strcmp(route, "nccl") == 0
                                           : strcmp(route, "peer") == 0 ||
                                                 (nvls_is_forced() && strcmp(route, "nvls") == 0);
    const bool has_left = strcmp(last_reason(), "a sender did not wait") == 0;
    if (!is_right && (!may_be_eager || on_all_ranks(!has_left)))
        fail_at(file, line, "took route \"%s\" (%s)", route, last_reason());
}

void fill_randomly(void *memory, size_t bytes, uint64_t seed)
{
    uint64_t *words = allocate(bytes + sizeof *words);
    for (size_t i = 0; i * sizeof *words < bytes; i++)
        words[i] = scramble(scramble(seed) + i);
    copy(memory, words, bytes);
    free(words);
}

enum { MOST_PARTS = 64 };

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lb, extent;
    MPI_Type_get_extent(type, &lb, &extent);
    return extent;
}

/* The parts are in a random order, with random gaps. Returns the end of the last, in parts. */
static int shuffle(uint64_t *stream, int count, int places[])
{
    int end = 0;
    for (int i = 0; i < count; i++) {
        const int other = roll(stream, i + 1);
        end += roll(stream, 2);
        places[i] = other < i ? places[other] : 0;
        places[other] = end++;
    }
    return end;
}

/* Returns `count` items of `inner`, and sets *span to the extents that they cover. */
static MPI_Datatype repeat(uint64_t *stream, MPI_Datatype inner, int count, int *span)
{
    MPI_Datatype type;
    int places[MOST_PARTS];
    const int pair = count % 2 ? 1 : 2, rows = count / pair;
    switch (roll(stream, count > MOST_PARTS ? 4 : 5)) {
    case 0:
        MPI_Type_contiguous(*span = count, inner, &type);
        break;
    case 1:
        MPI_Type_vector(rows, pair, pair + 1, inner, &type);
        *span = rows * (pair + 1);
        break;
    case 2:
        MPI_Type_create_hvector(count, 1, 2 * extent_of(inner), inner, &type);
        *span = 2 * count;
        break;
    case 3:
        MPI_Type_create_subarray(2, (int[]){rows + 1, pair + 1}, (int[]){rows, pair}, (int[]){1, 1},
                                 roll(stream, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, inner, &type);
        *span = (rows + 1) * (pair + 1);
        break;
    default:
        *span = shuffle(stream, count, places);
        MPI_Type_create_indexed_block(count, 1, places, inner, &type);
    }
    return type;
}

static MPI_Datatype nest(uint64_t *stream, MPI_Datatype element, int count, int depth)
{
    MPI_Datatype type, parts[2], resized;
    if (count == 1) {
        MPI_Type_dup(element, &type);
        return type;
    }
    MPI_Aint extent;
    if (depth > 0 && roll(stream, 4) == 0) {
        const int first = 1 + roll(stream, count - 1);
        parts[0] = nest(stream, element, first, depth - 1);
        parts[1] = nest(stream, element, count - first, depth - 1);
        const MPI_Aint place = extent_of(parts[1]) + extent_of(element);
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){place, 0}, parts, &type);
        extent = place + extent_of(parts[0]);
        MPI_Type_free(&parts[1]);
    } else {
        int inner = depth > 0 ? 1 + roll(stream, 4) : 1, span;
        inner = count % inner || inner == count ? 1 : inner;
        parts[0] = nest(stream, element, inner, depth - 1);
        type = repeat(stream, parts[0], count / inner, &span);
        extent = span * extent_of(parts[0]);
    }
    MPI_Type_create_resized(type, 0, extent, &resized);
    MPI_Type_free(&parts[0]);
    MPI_Type_free(&type);
    return resized;
}

MPI_Datatype random_type(uint64_t *stream, MPI_Datatype element, int count)
{
    MPI_Datatype type = nest(stream, element, count, 2);
    MPI_Type_commit(&type);
    return type;
}

static int *progression(int count, int first, int step)
{
    int *values = allocate((size_t)count * sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = first + i * step;
    return values;
}

memory_t ints_new(int count, int first, int step)
{
    int *values = progression(count, first, step);
    memory_t memory = memory_with(values, (size_t)count * sizeof *values);
    free(values);
    return memory;
}

void check_ints(const void *memory, int count, int first, int step, const char *file, int line)
{
    int *values = progression(count, first, step);
    check_bytes(memory, values, (size_t)count * sizeof *values, file, line);
    free(values);
}
