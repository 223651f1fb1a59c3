#include "core/report.h"

#if __has_include(<nvtx3/nvToolsExt.h>)

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>

static nvtxDomainHandle_t domain; /* NULL if no tool is listening. */

static void create_domain(void)
{
    domain = nvtxDomainCreateA("Shunt");
}

bool trace_is_on(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_domain);
    return domain != NULL;
}

static nvtxEventAttributes_t event_named(const char *name)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = name};
}

void trace_begin(const char *name)
{
    nvtxEventAttributes_t event = event_named(name);
    if (trace_is_on())
        nvtxDomainRangePushEx(domain, &event);
}

void trace_end(outcome_t outcome, size_t bytes)
{
    if (!trace_is_on())
        return;
    char name[96];
    snprintf(name, sizeof name, "%s%s%s", route_name(outcome.route),
             outcome.reason == REASON_NONE ? "" : ": ", reason_name(outcome.reason));
    nvtxEventAttributes_t event = event_named(name);
    event.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
    event.payload.ullValue = bytes;
    nvtxDomainMarkEx(domain, &event);
    nvtxDomainRangePop(domain);
}

#else /* The toolkit lacks NVTX, and configure has warned of that. */

bool trace_is_on(void)
{
    return false;
}

void trace_begin(const char *name)
{
    (void)name;
}

void trace_end(outcome_t outcome, size_t bytes)
{
    (void)outcome, (void)bytes;
}

#endif
