#include "trace.h"

#include "base/util.h"
#include "harness.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if __has_include(<cupti_activity.h>)

#include <cupti_activity.h>

#define BUFFER_BYTES (4 * MIB)

#define CUPTI_FUNCTIONS(X)                                                                         \
    X(GetResultString)                                                                             \
    X(ActivityRegisterCallbacks)                                                                   \
    X(ActivityEnable)                                                                              \
    X(ActivityDisable)                                                                             \
    X(ActivityFlushAll)                                                                            \
    X(ActivityGetNextRecord)

static struct {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a member's name.
#define DECLARE(name) __typeof__(cupti##name) *name;
    CUPTI_FUNCTIONS(DECLARE)
#undef DECLARE
} cupti;

/* CUPTI_ACTIVITY_KIND_KERNEL would make the kernels run one at a time. */
static const CUpti_ActivityKind kinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
};

/* CUPTI may deliver records on a thread of its own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static trace_t recorded;

static void check_cupti(CUptiResult result, const char *name)
{
    const char *text = "an unknown error";
    if (result == CUPTI_SUCCESS)
        return;
    cupti.GetResultString(result, &text);
    fail("cupti%s: %s", name, text);
}

#define CUPTI(name, ...) check_cupti(cupti.name(__VA_ARGS__), #name)

/* The records' layout is that of the toolkit whose header this was compiled with. */
void trace_load_cupti(void)
{
    char file[32];
    snprintf(file, sizeof file, "libcupti.so.%d", CUDA_VERSION / 1000);
    void *library = dlopen(file, RTLD_NOW);
    if (!library)
        fail("a timeline needs CUPTI's folder in LD_LIBRARY_PATH: %s", dlerror());
#define FIND(name) *(void **)&cupti.name = find_function(library, "cupti" #name);
    CUPTI_FUNCTIONS(FIND)
#undef FIND
}

static void add_span(span_t span, const char *name)
{
    if (recorded.count == MAX_SPANS)
        fail("a timeline has room for %d kernels; use fewer chunks", MAX_SPANS);
    snprintf(span.name, sizeof span.name, "%s", name);
    recorded.spans[recorded.count++] = span;
}

/* This is a macro because each kind of record has these members at different offsets. */
#define SPAN_OF(record, span_kind)                                                                 \
    ((span_t){.kind = (span_kind),                                                                 \
              .start = (record)->start,                                                            \
              .end = (record)->end,                                                                \
              .call = (record)->correlationId,                                                     \
              .node = (record)->graphNodeId})

/* cuBLASLt's kernels have names of many forms, so every unknown kernel counts as a GEMM. */
static span_kind_t kind_of(const char *name)
{
    bool communicates = strncmp(name, "shunt_", strlen("shunt_")) == 0 || strstr(name, "nccl");
    return communicates ? SPAN_COMMUNICATION : SPAN_GEMM;
}

/* These are CUDA 12's records. CUDA 13's have the members that are used in the same places. */
static void add_record(const CUpti_Activity *record)
{
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        const CUpti_ActivityKernel9 *kernel = (const void *)record;
        const char *name = kernel->name ? kernel->name : "unnamed";
        add_span(SPAN_OF(kernel, kind_of(name)), name);
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
        const CUpti_ActivityMemcpy5 *copy = (const void *)record;
        add_span(SPAN_OF(copy, SPAN_COMMUNICATION), "copy");
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
        const CUpti_ActivityMemcpyPtoP4 *copy = (const void *)record;
        add_span(SPAN_OF(copy, SPAN_COMMUNICATION), "copy between GPUs");
    }
}

static void CUPTIAPI lend_buffer(uint8_t **buffer, size_t *bytes, size_t *most_records)
{
    *buffer = allocate(BUFFER_BYTES);
    *bytes = BUFFER_BYTES;
    *most_records = 0; /* As many as fit. */
}

static void CUPTIAPI read_buffer(CUcontext context, uint32_t stream_id, uint8_t *buffer,
                                 size_t bytes, size_t used_bytes)
{
    (void)context, (void)stream_id, (void)bytes;
    CUpti_Activity *record = NULL;
    CUptiResult result = CUPTI_SUCCESS;
    pthread_mutex_lock(&lock);
    while (used_bytes > 0 &&
           (result = cupti.ActivityGetNextRecord(buffer, used_bytes, &record)) == CUPTI_SUCCESS)
        add_record(record);
    pthread_mutex_unlock(&lock);
    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) /* The buffer's end. */
        check_cupti(result, "ActivityGetNextRecord");
    free(buffer);
}

void trace_start(void)
{
    CUPTI(ActivityRegisterCallbacks, lend_buffer, read_buffer);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        CUPTI(ActivityEnable, kinds[i]);
}

void trace_stop(void)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        CUPTI(ActivityDisable, kinds[i]);
}

static void take_records(trace_t *trace)
{
    CUDA(cuCtxSynchronize());
    CUPTI(ActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    pthread_mutex_lock(&lock);
    *trace = recorded;
    recorded.count = 0;
    pthread_mutex_unlock(&lock);
}

#else

void trace_load_cupti(void)
{
    fail("a timeline needs CUPTI, whose headers were missing when this program was built");
}

void trace_start(void)
{
}

void trace_stop(void)
{
}

static void take_records(trace_t *trace)
{
    trace->count = 0;
}

#endif

static int compare(uint64_t a, uint64_t b)
{
    return a < b ? -1 : a > b;
}

static int by_enqueuing(const void *left, const void *right)
{
    const span_t *a = left, *b = right;
    return a->call != b->call ? compare(a->call, b->call) : compare(a->node, b->node);
}

/* Returns 0 if no span has that name. */
static uint64_t last_start_of(const trace_t *trace, const char *name)
{
    uint64_t last = 0;
    for (int i = 0; i < trace->count; i++) {
        if (strcmp(trace->spans[i].name, name) == 0 && trace->spans[i].start > last)
            last = trace->spans[i].start;
    }
    return last;
}

static void start_from_zero(trace_t *trace)
{
    uint64_t first = UINT64_MAX;
    for (int i = 0; i < trace->count; i++)
        first = trace->spans[i].start < first ? trace->spans[i].start : first;
    for (int i = 0; i < trace->count; i++) {
        trace->spans[i].start -= first;
        trace->spans[i].end -= first;
    }
}

bool trace_take(trace_t *trace, const char *marker)
{
    take_records(trace);
    uint64_t cut = last_start_of(trace, marker);
    int kept = 0;
    for (int i = 0; i < trace->count; i++) {
        if (trace->spans[i].start > cut)
            trace->spans[kept++] = trace->spans[i];
    }
    trace->count = kept;
    qsort(trace->spans, (size_t)kept, sizeof *trace->spans, by_enqueuing);
    start_from_zero(trace);
    return cut > 0 && kept > 0;
}

uint64_t trace_end(const trace_t *trace)
{
    uint64_t end = 0;
    for (int i = 0; i < trace->count; i++)
        end = trace->spans[i].end > end ? trace->spans[i].end : end;
    return end;
}

static void print_verdict(const trace_t *trace)
{
    uint64_t last = 0;
    bool in_order = true;
    for (int i = 0; i < trace->count; i++) {
        const span_t *span = &trace->spans[i];
        if (span->kind != SPAN_GEMM)
            continue;
        in_order &= span->end >= last;
        last = span->end > last ? span->end : last;
    }
    printf("%s: the GEMM chunks finished %s, the last %.1f us before the end\n", trace->name,
           in_order ? "in order" : "OUT OF ORDER", 1e-3 * (double)(trace_end(trace) - last));
}

void trace_print(const trace_t *trace)
{
    int chunks = 0;
    printf("\n%s, in the order of enqueuing\n%9s %9s  %5s  %s\n", trace->name, "start us", "end us",
           "chunk", "name");
    for (int i = 0; i < trace->count; i++) {
        const span_t *span = &trace->spans[i];
        char chunk[16] = "";
        if (span->kind == SPAN_GEMM)
            snprintf(chunk, sizeof chunk, "%d", ++chunks);
        printf("%9.1f %9.1f  %5s  %.56s\n", 1e-3 * (double)span->start, 1e-3 * (double)span->end,
               chunk, span->name);
    }
    print_verdict(trace);
}
