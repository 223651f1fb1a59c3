/* The parts of bench/movers. Each prints its results, and ends the program if anything fails. */
#ifndef BENCH_MOVERS_H
#define BENCH_MOVERS_H

#include <stdbool.h>

void check_movers(bool is_brief);
void measure_movers(void);

/* Finds out whether a copy within the GPU needs an SM. */
void probe_copy_engines(void);

#endif
