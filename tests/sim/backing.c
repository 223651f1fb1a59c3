#include "backing.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEADER_BYTES = 4096, POISONED_BYTES = 65536 };

static backing_t *map(int fd, size_t size)
{
    char *file = mmap(NULL, HEADER_BYTES + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(file != MAP_FAILED, "mmap of GPU memory");
    backing_t *backing = allocate(sizeof *backing);
    *backing = (backing_t){fd, 1, (backing_header_t *)file, file + HEADER_BYTES};
    backing->header->processes++;
    return backing;
}

backing_t *backing_create(int gpu, size_t size)
{
    if (size > (size_t)(GPU_MEMORY - world->used[gpu]))
        return NULL;
    int fd = memfd_create("sim-gpu-memory", MFD_CLOEXEC);
    require(fd >= 0 && ftruncate(fd, (off_t)(HEADER_BYTES + size)) == 0, "memfd of GPU memory");
    backing_t *backing = map(fd, size);
    backing->header->id = ++world->last_id;
    backing->header->size = size;
    backing->header->gpu = gpu;
    backing->header->host = sim_host();
    world->used[gpu] += (int64_t)size;
    /* New GPU memory is not zeroed. Filling all of it would take real pages. */
    memset(backing->data, 0xcd, size < POISONED_BYTES ? size : POISONED_BYTES);
    return backing;
}

/* Takes over the descriptor. An id of 0 accepts any backing. */
static backing_t *adopt(int fd, uint64_t id)
{
    backing_header_t header;
    struct stat file;
    if (fd < 0)
        return NULL;
    if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) &&
        pread(fd, &header, sizeof header, 0) == (ssize_t)sizeof header &&
        (size_t)file.st_size == HEADER_BYTES + header.size && (id == 0 || id == header.id))
        return map(fd, header.size);
    close(fd);
    return NULL;
}

backing_t *backing_open(backing_name_t name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", name.pid, name.fd);
    return adopt(open(path, O_RDWR | O_CLOEXEC), name.id);
}

backing_t *backing_from_fd(int fd)
{
    return adopt(fcntl(fd, F_DUPFD_CLOEXEC, 0), 0);
}

backing_name_t backing_name(const backing_t *backing)
{
    return (backing_name_t){getpid(), backing->fd, backing->header->id};
}

void backing_drop(backing_t *backing)
{
    if (--backing->holds > 0)
        return;
    size_t size = backing->header->size;
    if (--backing->header->processes == 0)
        world->used[backing->header->gpu] -= (int64_t)size;
    require(munmap(backing->header, HEADER_BYTES + size) == 0 && close(backing->fd) == 0,
            "release of GPU memory");
    free(backing);
}
