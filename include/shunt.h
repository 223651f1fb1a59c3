/**
 * Shunt makes MPI collectives on GPU buffers fast. A program needs this header only to ask Shunt
 * something: the MPI calls themselves are intercepted without it.
 */
#ifndef SHUNT_H
#define SHUNT_H

#ifdef __cplusplus
extern "C" {
#endif

/**
 * The route of the calling thread's latest intercepted collective: "peer", "staged" or "mpi", and
 * "" before the first. The string is static.
 */
const char *shunt_last_route(void);

/**
 * Why that call took its route, in the words of the report ("host buffer", "user operation"), or
 * "" if it was offloaded on the buffers where they lie. The string is static.
 */
const char *shunt_last_reason(void);

#ifdef __cplusplus
}
#endif

#endif
