/* What `shunt bench` has measured, as a table, CSV, JSON or a plot. */
#ifndef SHUNT_CLI_RESULTS_H
#define SHUNT_CLI_RESULTS_H

#include "cli/trial.h"

typedef struct {
    collective_t collective;
    type_t type;
    size_t bytes;
    route_option_t asked;
    trial_t trial;
    double bus_rate;      /* Bytes a second, as nccl-tests counts them. */
    double limit_seconds; /* The least time that the hardware allows, or 0 if it is unknown. */
    double speedup;       /* The time of route `mpi` over this one, or 0 if that was not timed. */
} row_t;

/* The rows of one collective and type lie together, and their sizes ascend. */
typedef struct {
    const char *title, *machine;
    allocator_t allocator;
    double
        launch_seconds; /* The time from an empty kernel's launch until the host sees its flag. */
    double copy_rate;   /* Bytes that a device copy reads and writes in a second. */
    int count;
    row_t *rows;
} results_t;

/* The table is printed as it grows, so that a run that is cut short keeps what it has measured. */
void results_print_heading(const results_t *results);
void results_print_row(const row_t *row);

/* Their subject is a results_t. */
writer_t results_write_csv, results_write_json, results_write_plot;

#endif
