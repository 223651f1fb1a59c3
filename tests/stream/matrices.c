#include "matrices.h"

#include "elements.h"
#include "tests/mpi/values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Columns repeat, which makes wide products cheap. A prime that divides no shard or chunk. */
enum { PERIOD = 37 };

size_t matrix_extent(const matrix_t *matrix)
{
    size_t lines = matrix->is_transposed ? matrix->rows : matrix->columns;
    size_t length = matrix->is_transposed ? matrix->columns : matrix->rows;
    return lines && length ? (lines - 1) * matrix->leading + length : 0;
}

static char *element_at(const matrix_t *matrix, size_t row, size_t column)
{
    size_t index =
        matrix->is_transposed ? row * matrix->leading + column : column * matrix->leading + row;
    return matrix->memory + index * element_size(matrix->type);
}

/* `values` has the first PERIOD columns of the whole problem, and is freed. */
static void write_periodic(const matrix_t *matrix, double *values)
{
    for (size_t j = 0; j < matrix->columns; j++) {
        const double *column = values + (matrix->first_column + j) % PERIOD * matrix->rows;
        if (j >= PERIOD && !matrix->is_transposed) {
            memcpy(element_at(matrix, 0, j), element_at(matrix, 0, j - PERIOD),
                   matrix->rows * element_size(matrix->type));
            continue;
        }
        for (size_t i = 0; i < matrix->rows; i++)
            write_number(element_at(matrix, i, j), matrix->type, column[i]);
    }
    free(values);
}

static double *entries(uint64_t seed, size_t rows)
{
    double *values = allocate(rows * PERIOD * sizeof *values);
    uint64_t key = scramble(seed);
    for (size_t i = 0; i < rows * PERIOD; i++)
        values[i] = (double)(scramble(key + i) % 3) - 1;
    return values;
}

void write_matrix(const matrix_t *matrix, uint64_t seed)
{
    write_periodic(matrix, entries(seed, matrix->rows));
}

void write_nans(const matrix_t *matrix)
{
    double *values = allocate(matrix->rows * PERIOD * sizeof *values);
    for (size_t i = 0; i < matrix->rows * PERIOD; i++)
        values[i] = NAN;
    write_periodic(matrix, values);
}

static void add_term(double *sum, size_t m, term_t term, double alpha)
{
    double *a = entries(term.a_seed, m), *b = entries(term.b_seed, term.k);
    for (size_t j = 0; j < PERIOD; j++) {
        for (size_t l = 0; l < term.k; l++) {
            for (size_t i = 0; i < m; i++)
                sum[j * m + i] += alpha * a[l % PERIOD * m + i] * b[j * term.k + l];
        }
    }
    free(a);
    free(b);
}

void write_formula(const matrix_t *matrix, const formula_t *formula)
{
    double *sum = entries(formula->c_seed, matrix->rows);
    for (size_t i = 0; i < matrix->rows * PERIOD; i++)
        sum[i] = formula->beta == 0 ? 0 : formula->beta * sum[i];
    for (int t = 0; t < formula->count; t++)
        add_term(sum, matrix->rows, formula->terms[t], formula->alpha);
    write_periodic(matrix, sum);
}
