/* Gives a rank one of its host's GPUs, and binds it to the cores and memory near that GPU. */
#include "base/system.h"
#include "cli/command.h"
#include "cli/machine.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#if __has_include(<hwloc.h>)

#include <hwloc.h>

#define HWLOC_FUNCTIONS(X)                                                                         \
    X(topology_init)                                                                               \
    X(topology_set_io_types_filter)                                                                \
    X(topology_load)                                                                               \
    X(topology_destroy)                                                                            \
    X(get_obj_by_depth)                                                                            \
    X(get_cpubind)                                                                                 \
    X(set_cpubind)                                                                                 \
    X(get_membind)                                                                                 \
    X(set_membind)                                                                                 \
    X(bitmap_alloc)                                                                                \
    X(bitmap_free)                                                                                 \
    X(bitmap_and)                                                                                  \
    X(bitmap_iszero)                                                                               \
    X(bitmap_list_snprintf)

static struct {
#define DECLARE(name) __typeof__(hwloc_##name) *name; // NOLINT(bugprone-macro-parentheses)
    HWLOC_FUNCTIONS(DECLARE)
#undef DECLARE
} hwloc;

static void check_hwloc(int result, const char *name)
{
    if (result < 0)
        die("hwloc_%s: %s", name, strerror(errno));
}

#define HWLOC(name, ...) check_hwloc(hwloc.name(__VA_ARGS__), #name)

/* hwloc is loaded at run time, so that only --bind needs it. Every hwloc 2 has this soname. */
static void load_hwloc(void)
{
    void *handle = dlopen("libhwloc.so.15", RTLD_NOW);
    bool is_complete = handle != NULL;
#define RESOLVE(name)                                                                              \
    *(void **)&hwloc.name = is_complete ? dlsym(handle, "hwloc_" #name) : NULL;                    \
    is_complete = hwloc.name != NULL;
    HWLOC_FUNCTIONS(RESOLVE)
#undef RESOLVE
    if (!is_complete)
        die("--bind needs hwloc 2: %s", dlerror());
}

static bool has_bus_id(const struct hwloc_pcidev_attr_s *device, const char *bus_id)
{
    char id[32];
    snprintf(id, sizeof id, "%04x:%02x:%02x.%x", device->domain, device->bus, device->dev,
             device->func);
    return strcasecmp(id, bus_id) == 0;
}

/* Returns the GPU's nearest ancestor that has cores, or NULL if hwloc does not see the GPU. */
static hwloc_obj_t find_gpu_parent(hwloc_topology_t topology, const char *bus_id)
{
    hwloc_obj_t object = hwloc.get_obj_by_depth(topology, HWLOC_TYPE_DEPTH_PCI_DEVICE, 0);
    while (object && !has_bus_id(&object->attr->pcidev, bus_id))
        object = object->next_cousin;
    while (object && !object->cpuset)
        object = object->parent;
    return object;
}

static void add_set(text_t *summary, const char *what, hwloc_const_bitmap_t set)
{
    char list[256];
    HWLOC(bitmap_list_snprintf, list, sizeof list, set);
    text_add(summary, ", %s %s", what, list);
}

static bool bind_cores(hwloc_topology_t topology, hwloc_obj_t parent, hwloc_bitmap_t cores)
{
    HWLOC(get_cpubind, topology, cores, HWLOC_CPUBIND_THREAD);
    HWLOC(bitmap_and, cores, cores, parent->cpuset);
    if (hwloc.bitmap_iszero(cores))
        return false;
    HWLOC(set_cpubind, topology, cores, HWLOC_CPUBIND_THREAD);
    return true;
}

/*
 * The binding is not strict, since a full NUMA node must not end the job. It never replaces the
 * launcher's policy. A failure is no error, because containers often forbid memory policies.
 */
static void bind_memory(hwloc_topology_t topology, hwloc_obj_t parent, hwloc_bitmap_t scratch,
                        text_t *summary)
{
    const int flags = HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET;
    hwloc_membind_policy_t policy;
    bool is_known = hwloc.get_membind(topology, scratch, &policy, flags) == 0;
    if (is_known && policy != HWLOC_MEMBIND_DEFAULT && policy != HWLOC_MEMBIND_FIRSTTOUCH)
        text_add(summary, ", memory as the launcher set it");
    else if (is_known &&
             hwloc.set_membind(topology, parent->nodeset, HWLOC_MEMBIND_BIND, flags) == 0)
        add_set(summary, "NUMA node", parent->nodeset);
    else
        text_add(summary, ", memory not bound (%s)", strerror(errno));
}

/* Both bindings survive an exec. */
static void bind_to_gpu(const char *bus_id, text_t *summary)
{
    load_hwloc();
    hwloc_topology_t topology;
    HWLOC(topology_init, &topology);
    HWLOC(topology_set_io_types_filter, topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    HWLOC(topology_load, topology);
    hwloc_obj_t parent = find_gpu_parent(topology, bus_id);
    hwloc_bitmap_t set = hwloc.bitmap_alloc();
    check_hwloc(set ? 0 : -1, "bitmap_alloc");
    if (!parent) {
        complain("warning: hwloc does not see GPU %s, so this rank is not bound", bus_id);
    } else if (!bind_cores(topology, parent, set)) {
        complain("warning: the launcher allows this rank no core near GPU %s, so it is not moved",
                 bus_id);
    } else {
        add_set(summary, "cores", set);
        bind_memory(topology, parent, set, summary);
    }
    hwloc.bitmap_free(set);
    hwloc.topology_destroy(topology);
}

#else

static void bind_to_gpu(const char *bus_id, text_t *summary)
{
    (void)bus_id, (void)summary;
    die("--bind needs a Shunt that was built with hwloc's headers");
}

#endif

/* If the launcher has listed the GPUs, by number or by UUID, the ordinal counts within its list. */
static void show_only(int ordinal)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    text_t entry = {0};
    for (int i = 0; list && i < ordinal; i++) {
        list += strcspn(list, ",");
        list += *list == ',';
    }
    if (list)
        text_add(&entry, "%.*s", (int)strcspn(list, ","), list);
    else
        text_add(&entry, "%d", ordinal);
    set_variable("CUDA_VISIBLE_DEVICES", entry.chars, true);
}

void give_gpu(bool binds, text_t *summary)
{
    int local_rank = launcher_local_rank();
    if (local_rank < 0)
        die("--gpu and --bind need a rank's number on its host; start this under mpiexec or srun");
    int ordinal = local_rank % devices_require();
    device_t device = device_get(ordinal);
    show_only(ordinal);
    text_add(summary, "local rank %d: GPU %s", local_rank, device.bus_id);
    if (binds)
        bind_to_gpu(device.bus_id, summary);
    text_add(summary, "; ");
}
