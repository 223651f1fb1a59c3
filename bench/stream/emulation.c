#include "emulation.h"

#include "base/util.h"
#include "harness.h"
#include "tests/gpu/emulated.h"

#include <dlfcn.h>
#include <math.h>

enum { COPIES_TO_TIME = 4 };

static bool is_on, has_seen_copies;
static long copies;
static emulated_links_t links;
static tensor_t ends[2]; /* Of the copies that no call of Shunt's makes. */
static int traffic_sms;
static double link_rate;
static CUstream traffic;
static CUevent event;

static void *find_in_emulator(const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name);
    if (!function)
        fail("--emulate needs tests/gpu/.libs/libshunt_emulated.so in LD_PRELOAD");
    return function;
}

static void set_links(const emulated_links_t *wanted)
{
    emulate_links_t *emulate;
    *(void **)&emulate = find_in_emulator(EMULATE_LINKS);
    emulate(wanted);
}

void emulation_add_traffic(int sms)
{
    if (sms >= harness_sms())
        fail("--traffic must leave some of the GPU's %d SMs", harness_sms());
    hide_sms_t *hide;
    *(void **)&hide = find_in_emulator(HIDE_SMS);
    hide(sms);
    harness_hide_sms(sms);
    traffic_sms = sms;
}

static void pull(void *unused)
{
    (void)unused;
    CUDA(cuMemcpyAsync((CUdeviceptr)ends[0].data, links.peers, tensor_bytes(ends[0]), stream));
}

static double scale_of(work_t copy, double bytes_per_second)
{
    if (bytes_per_second == 0)
        return 1;
    const double seconds = work_time(copy, COPIES_TO_TIME, copy);
    return fmin(1, (double)tensor_bytes(ends[0]) / seconds / bytes_per_second);
}

void emulation_begin(tensor_t data, double bytes_per_second)
{
    void *pinned = NULL;
    for (int i = 0; i < 2; i++)
        ends[i] = tensor_allocate(data.count);
    tensor_copy(ends[0], data);
    CUDA(cuMemHostAlloc(&pinned, tensor_bytes(data), 0));
    CUDA(cuMemAlloc(&links.barrier, EMULATED_BARRIER_BYTES));
    CUDA(cuMemsetD8Async(links.barrier, 0, EMULATED_BARRIER_BYTES, stream));
    CUDA(cuStreamCreateWithPriority(&traffic, CU_STREAM_NON_BLOCKING, -1));
    CUDA(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    harness_drain();
    harness_rest(rank != harness_middle_rank());
    links.peers = (CUdeviceptr)pinned;
    links.inbox = (CUdeviceptr)ends[0].data;
    links.scale = scale_of((work_t){.enqueue = pull}, bytes_per_second);
    links.copies = &copies;
    copies = 0;
    link_rate = bytes_per_second;
    set_links(&links);
    is_on = true;
}

void emulation_end(void)
{
    harness_drain();
    has_seen_copies = !on_all_ranks(copies == 0);
    harness_rest(false);
    set_links(NULL);
    is_on = false;
    CUDA(cuEventDestroy(event));
    CUDA(cuStreamDestroy(traffic));
    CUDA(cuMemFree(links.barrier));
    CUDA(cuMemFreeHost((void *)links.peers));
    for (int i = 0; i < 2; i++)
        tensor_free(ends[i]);
}

bool emulation_is_on(void)
{
    return is_on;
}

bool emulation_has_seen_copies(void)
{
    return has_seen_copies;
}

void emulation_transfer(double bytes)
{
    for (size_t left = (size_t)(bytes * links.scale), part; left > 0; left -= part) {
        part = min_size(left, tensor_bytes(ends[0]));
        CUDA(cuMemcpyAsync((CUdeviceptr)ends[0].data, links.peers, part, stream));
    }
}

static void order(CUstream earlier, CUstream later)
{
    CUDA(cuEventRecord(event, earlier));
    CUDA(cuStreamWaitEvent(later, event, 0));
}

void emulation_start_traffic(double bytes)
{
    if (!is_on || traffic_sms == 0)
        return;
    order(stream, traffic);
    tensor_copy_paced(ends[1], ends[0], (size_t)bytes, link_rate, traffic_sms, traffic);
}

void emulation_join_traffic(void)
{
    if (is_on && traffic_sms > 0)
        order(traffic, stream);
}
