/* What a benchmark can ask of libshunt_emulated.so. */
#ifndef TESTS_GPU_EMULATED_H
#define TESTS_GPU_EMULATED_H

#include <cuda.h>

enum { EMULATED_BARRIER_BYTES = 4096 };

typedef struct {
    CUdeviceptr peers;   /* Pinned host memory that holds the longest scaled copy. */
    CUdeviceptr inbox;   /* As much device memory. */
    CUdeviceptr barrier; /* EMULATED_BARRIER_BYTES of zeroed device memory. */
    double scale;        /* The part of a copy's bytes that is moved. */
    long *copies;        /* Counts those that it redirects. */
} emulated_links_t;

/*
 * Until it is called with NULL, this rank's pulls read host memory, and its barriers wait for
 * nobody. So its calls need no other rank, and their results mean nothing. In place of a push it
 * makes the one that another rank would make to it, so that pushes and pulls share one direction of
 * the link, as they do when every rank makes both.
 */
typedef void emulate_links_t(const emulated_links_t *links);
#define EMULATE_LINKS "shunt_emulate_links"

/* The GPU has so many SMs fewer, if this is called before Shunt first uses it. */
typedef void hide_sms_t(int sms);
#define HIDE_SMS "shunt_hide_sms"

#endif
