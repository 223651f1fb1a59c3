/* The hardware's limit for a blocking call: launch floor + bytes moved / copy rate. */
#ifndef BENCH_LIMIT_H
#define BENCH_LIMIT_H

typedef struct {
    double floor_seconds;    /* From an empty kernel's launch until the host sees its flag. */
    double bytes_per_second; /* Read and written by a 1 GiB device copy. */
} limit_t;

/* On the current context's GPU, which should be otherwise idle. */
limit_t limit_measure(void);

#endif
