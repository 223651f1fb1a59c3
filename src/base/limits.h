/* Bounds that host code and kernels share. */
#ifndef SHUNT_BASE_LIMITS_H
#define SHUNT_BASE_LIMITS_H

/* The most ranks whose buffers one move can name: the GPUs of an NVL72 rack. */
enum { MAX_RANKS = 72 };

#endif
