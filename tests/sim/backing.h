/* Physical GPU memory: a memfd that lasts, and counts as used, until the last process drops it. */
#ifndef SIM_BACKING_H
#define SIM_BACKING_H

#include "world.h"

#include <sys/types.h>

/* The file's first page. */
typedef struct {
    uint64_t id;
    size_t size;
    int gpu, host;
    unsigned handle_types; /* As which it may be exported. */
    _Atomic int processes;
} backing_header_t;

typedef struct {
    int fd;
    int holds;
    backing_header_t *header;
    char *data;
} backing_t;

/* Tells another process where to find a backing, for as long as this one holds it. */
typedef struct {
    pid_t pid;
    int fd;
    uint64_t id;
} backing_name_t;

/* Each returns a backing with one hold, or NULL. */
backing_t *backing_create(int gpu, size_t size);
backing_t *backing_open(backing_name_t name);
backing_t *backing_from_fd(int fd);

backing_name_t backing_name(const backing_t *backing);
void backing_drop(backing_t *backing);

#endif
