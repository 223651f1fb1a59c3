/* Checks and measures the movers on the first GPU. docs/movers.md explains the output. */
#include "movers.h"

#include "base/util.h"
#include "kernels/embed.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

EMBED_FILE(spin_image, "bench/movers_spin.fatbin");
extern const char spin_image[];

rig_t rig;

void require(bool condition, const char *failure)
{
    if (!condition) {
        fprintf(stderr, "movers: %s\n", failure);
        exit(EXIT_FAILURE);
    }
}

static void load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    require(library && cuda_is_loaded(), "there is no CUDA driver");
    PFN_cuGetProcAddress_v12000 resolve;
    *(void **)&resolve = dlsym(library, "cuGetProcAddress_v2");
#define RESOLVE(name, version)                                                                     \
    require(resolve("cu" #name, (void **)&rig.name, version, 0, NULL) == CUDA_SUCCESS && rig.name, \
            "the driver lacks cu" #name);
    RIG_FUNCTIONS(RESOLVE)
#undef RESOLVE
}

static void rig_open(void)
{
    CUdevice device;
    CUcontext context;
    CUmodule spin_module;
    load_driver();
    RIG_MUST(Init, 0);
    MUST(DeviceGet, &device, 0);
    MUST(DevicePrimaryCtxRetain, &context, device);
    MUST(CtxPushCurrent, context);
    require(gpu_get(context, 0, &rig.gpu) == SHUNT_OK, "the GPU cannot be set up");
    rig.module = module_get(rig.gpu);
    require(rig.module != NULL, "the kernels cannot be loaded");
    MUST(StreamCreateWithPriority, &rig.stream, CU_STREAM_NON_BLOCKING, 0);
    MUST(MemAlloc, &rig.arena, ARENA_BYTES);
    MUST(ModuleLoadData, &spin_module, spin_image);
    MUST(ModuleGetFunction, &rig.spin, spin_module, "spin");
    rig.host_words = rig_host_memory(HOST_WORDS * sizeof(uint64_t));
}

void *rig_host_memory(size_t bytes)
{
    void *memory = NULL;
    MUST(MemHostAlloc, &memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
    return memory;
}

uint64_t rig_random(void)
{
    static uint64_t count;
    return hash_add(hash_add(0, ++count), 0);
}

void rig_fill(void *memory, size_t bytes, bool finite)
{
    const uint64_t top_exponent_bits = 0x4040404040404040U;
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word = rig_random() & ~(finite ? top_exponent_bits : 0);
        memcpy((char *)memory + at, &word, min_size(sizeof word, bytes - at));
    }
}

bool way_exists(way_t way)
{
    const kernel_variants_t *kernel = &rig.module->kernels[way.kernel];
    if (way.mover < MOVER_BULK)
        return true;
    if (way.kernel != KERNEL_COPY_U8)
        return way.mover == MOVER_BULK && kernel->bulk_reduction.function;
    return kernel->copies[way.mover].function &&
           (way.sms == 0 || way.sms >= mover_cluster_size(way.mover));
}

void way_begin(way_t way, const barrier_t *barrier, launch_t *launch)
{
    static settings_t changed;
    if (settings() != &changed)
        changed = *settings();
    changed.mover = way.mover;
    settings_adopt(&changed);
    launch_begin(launch, rig.gpu, &rig.module->kernels[way.kernel], false);
    launch_on_stream(launch, barrier, rig.stream, way.sms);
}

void capture_begin(void)
{
    RIG_MUST(StreamBeginCapture, rig.stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUgraphExec capture_end(void)
{
    CUgraph graph;
    CUgraphExec executable;
    RIG_MUST(StreamEndCapture, rig.stream, &graph);
    RIG_MUST(GraphInstantiateWithFlags, &executable, graph, 0);
    RIG_MUST(GraphDestroy, graph);
    return executable;
}

void rig_await(const volatile uint64_t *word)
{
    const uint64_t deadline = clock_ns() + 5 * SECOND;
    while (!*word)
        require(clock_ns() < deadline, "the GPU did not answer");
    atomic_thread_fence(memory_order_acquire);
}

void rig_spin(unsigned blocks, unsigned threads, uint64_t nanoseconds)
{
    require(blocks < HOST_WORDS, "the GPU has too many SMs");
    for (unsigned i = 0; i <= blocks; i++)
        rig.host_words[i] = 0;
    void *arguments[] = {&rig.host_words, &nanoseconds};
    MUST(LaunchKernel, rig.spin, blocks, 1, 1, threads, 1, 1, 0, rig.stream, arguments, NULL);
    for (unsigned i = 1; i <= blocks; i++)
        rig_await(&rig.host_words[i]);
}

int main(int argc, char **argv)
{
    bool is_brief = argc == 2 && strcmp(argv[1], "brief") == 0;
    bool only_checks = is_brief || (argc == 2 && strcmp(argv[1], "check") == 0);
    if (argc > 1 && !only_checks) {
        fprintf(stderr, "usage: %s [check | brief]\n", argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    rig_open();
    check_movers(is_brief);
    if (!only_checks) {
        measure_movers();
        probe_copy_engines();
    }
    return EXIT_SUCCESS;
}
