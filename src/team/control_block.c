#include "team/control_block.h"

#include "base/system.h"
#include "team/descriptors.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A team that finds no free slots still needs an entry, from which all its ranks learn that. */
enum { ENTRIES_PER_SLOT = 8 };

static SLIST_HEAD(, control_block) kept = SLIST_HEAD_INITIALIZER(kept);
static pthread_mutex_t kept_lock = PTHREAD_MUTEX_INITIALIZER;

static size_t whole_pages(size_t bytes)
{
    return round_up(bytes, (size_t)getpagesize());
}

static void *carve(uintptr_t *cursor, size_t bytes)
{
    void *part = (void *)*cursor;
    *cursor += whole_pages(bytes);
    return part;
}

/* Returns the block's size. */
static size_t lay_out(control_block_t *block, void *base)
{
    uintptr_t cursor = (uintptr_t)base;
    block->flags = carve(&cursor, block->slot_count * sizeof *block->flags);
    block->ballots = carve(&cursor, block->slot_count * sizeof *block->ballots);
    block->data = carve(&cursor, block->slot_count * sizeof *block->data);
    block->entries = carve(&cursor, (block->entry_count + 1) * sizeof *block->entries);
    block->header = carve(&cursor, sizeof *block->header);
    block->is_taken = carve(&cursor, block->slot_count * sizeof *block->is_taken);
    return cursor - (uintptr_t)base;
}

static shunt_status_t create_file(size_t bytes, int *fd)
{
    *fd = memfd_create("shunt-control-block", MFD_CLOEXEC);
    if (*fd < 0)
        return log_system_failure("memfd_create");
    if (fchmod(*fd, S_IRUSR | S_IWUSR) != 0)
        return log_system_failure("fchmod");
    return ftruncate(*fd, (off_t)bytes) == 0 ? SHUNT_OK : log_system_failure("ftruncate");
}

static shunt_status_t map_file(control_block_t *block, int fd)
{
    void *base = mmap(NULL, block->bytes, PROT_READ | PROT_WRITE,
                      MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    if (base == MAP_FAILED)
        return log_system_failure("mmap");
    lay_out(block, base);
    /* A forked child could outlive the job, and a core dump would touch every page. */
    return madvise(base, block->bytes, MADV_DONTFORK) == 0 &&
                   madvise(base, block->bytes, MADV_DONTDUMP) == 0
               ? SHUNT_OK
               : log_system_failure("madvise");
}

static shunt_status_t share(control_block_t *block, const team_t *team, const char *consequence)
{
    int mine = -1, *received = calloc((size_t)team->size, sizeof *received);
    shunt_status_t status = received ? SHUNT_OK : log_no_memory("a control block");
    if (status == SHUNT_OK && team->rank == 0)
        status = create_file(block->bytes, &mine);
    status = team_agree(team, status, consequence);
    if (status == SHUNT_OK && received)
        status = descriptors_exchange(team, mine, true, received, consequence);
    if (status == SHUNT_OK && received) {
        status = map_file(block, team->rank == 0 ? mine : received[0]);
        descriptors_close(team, received);
        status = team_agree(team, status, consequence);
    }
    system_close(&mine);
    free(received);
    return status;
}

shunt_status_t control_block_open(control_block_t **result, const team_t *team, size_t slot_count,
                                  const char *consequence)
{
    control_block_t *block = malloc(sizeof *block);
    shunt_status_t status =
        team_agree(team, block ? SHUNT_OK : log_no_memory("a control block"), consequence);
    if (status != SHUNT_OK || !block) {
        free(block);
        return status;
    }
    *block = (control_block_t){.slot_count = slot_count,
                               .entry_count = slot_count * ENTRIES_PER_SLOT,
                               .lock = PTHREAD_MUTEX_INITIALIZER};
    block->bytes = lay_out(block, NULL);
    status = team->spans_hosts || team->size == 1
                 ? team_agree(team, map_file(block, -1), consequence)
                 : share(block, team, consequence);
    if (status == SHUNT_OK)
        *result = block;
    else
        control_block_close(block);
    return status;
}

static void unregister(control_block_t *block)
{
    const gpu_t *gpu = block->gpu;
    context_scope_t scope;
    if (gpu && gpu_enter(gpu, &scope)) {
        CUresult result = cuda.MemHostUnregister(block->flags);
        cuda_check_release(result, "cuMemHostUnregister");
        block->is_stuck |= result != CUDA_SUCCESS;
        context_leave(&scope);
    } else if (gpu) {
        block->is_stuck |= gpu_is_alive(gpu);
    }
    block->gpu = NULL;
}

void control_block_close(control_block_t *block)
{
    if (!block)
        return;
    unregister(block);
    /* The driver would take later memory at a registered address for the block's pages. */
    if (block->flags && !block->is_stuck)
        system_unmap(block->flags, block->bytes);
    free(block);
}

/* A portable registration serves every context, until the one that made it is reset. */
static shunt_status_t ensure_registered(control_block_t *block, const gpu_t *gpu)
{
    if (block->gpu && gpu_is_alive(block->gpu))
        return SHUNT_OK;
    CUresult result =
        cuda.MemHostRegister(block->flags, whole_pages(block->slot_count * sizeof *block->flags),
                             CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    block->gpu = result == CUDA_SUCCESS ? gpu : NULL;
    return cuda_check(result, "cuMemHostRegister");
}

shunt_status_t control_block_register(control_block_t *block, const gpu_t *gpu, CUdeviceptr *flags)
{
    pthread_mutex_lock(&block->lock);
    shunt_status_t status = ensure_registered(block, gpu);
    pthread_mutex_unlock(&block->lock);
    return status == SHUNT_OK ? CUDA_CALL(MemHostGetDevicePointer, flags, block->flags, 0) : status;
}

void control_block_keep(control_block_t *block)
{
    pthread_mutex_lock(&kept_lock);
    SLIST_INSERT_HEAD(&kept, block, link);
    pthread_mutex_unlock(&kept_lock);
}

control_block_t *control_block_of_host(void)
{
    pthread_mutex_lock(&kept_lock);
    control_block_t *block = SLIST_FIRST(&kept);
    pthread_mutex_unlock(&kept_lock);
    return block;
}

void control_blocks_list(uint64_t ids[], int most)
{
    pthread_mutex_lock(&kept_lock);
    control_block_t *block = SLIST_FIRST(&kept);
    for (int i = 0; i < most && block; i++, block = SLIST_NEXT(block, link))
        ids[i] = block->id;
    pthread_mutex_unlock(&kept_lock);
}

control_block_t *control_block_find(uint64_t id)
{
    pthread_mutex_lock(&kept_lock);
    control_block_t *block = SLIST_FIRST(&kept);
    while (block && block->id != id)
        block = SLIST_NEXT(block, link);
    pthread_mutex_unlock(&kept_lock);
    return block;
}

void control_blocks_unregister_all(void)
{
    control_block_t *block;
    SLIST_FOREACH (block, &kept, link)
        unregister(block);
}

void control_blocks_close_all(void)
{
    for (control_block_t *block; (block = SLIST_FIRST(&kept));) {
        SLIST_REMOVE_HEAD(&kept, link);
        control_block_close(block);
    }
}

bool control_block_claim_warning(warning_t warning)
{
    static _Atomic uint32_t of_this_process;
    const uint32_t bit = 1U << warning;
    if (!log_wants(LOG_WARN) || atomic_fetch_or(&of_this_process, bit) & bit)
        return false;
    control_block_t *block = control_block_of_host();
    return !block || !(atomic_fetch_or(&block->header->warnings, bit) & bit);
}
