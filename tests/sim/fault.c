#include "fault.h"

#include "base/util.h"
#include "world.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>

enum { NAME_BYTES = 64, MAX_SITES = 1024, SITE_FRAMES = 3 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
    char function[NAME_BYTES];
    int nth, calls, failures;
    void (*act)(void);
    bool awaits_retry; /* Of a graph's launch that has failed, by this thread. */
    pthread_t thread;

    /* Until the site is reached, and then its function is the one above. */
    sim_site_t site;
    int site_count;
    uint64_t sites[MAX_SITES];
} fault_t;

static fault_t fault;

static void inject(fault_t next, const char *function)
{
    snprintf(next.function, sizeof next.function, "%s", function ? function : "");
    pthread_mutex_lock(&lock);
    fault = next;
    pthread_mutex_unlock(&lock);
}

void fault_inject(const char *function, int nth)
{
    inject((fault_t){.nth = nth}, function);
}

void fault_inject_by(const char *function, void (*act)(void))
{
    inject((fault_t){.act = act}, function);
}

void fault_inject_at(sim_site_t site)
{
    inject((fault_t){.site = site}, NULL);
}

int fault_count(void)
{
    return fault.failures;
}

int fault_calls(void)
{
    return fault.calls;
}

const char *fault_victim(void)
{
    return fault.failures ? fault.function : "";
}

bool is_in_library(const void *code)
{
    Dl_info object;
    return dladdr(code, &object) && strstr(object.dli_fname, "libshunt");
}

static uint64_t hash_of_site(const char *function)
{
    void *frames[16];
    int depth = backtrace(frames, COUNT_OF(frames)), hashed = 0;
    uint64_t hash = hash_text(1, function);
    for (int i = 0; i < depth && hashed < SITE_FRAMES; i++) {
        if (is_in_library(frames[i])) {
            hash = hash_add(hash, (uintptr_t)frames[i]);
            hashed++;
        }
    }
    return hash;
}

static bool has_any(const char *function, const char *const words[])
{
    while (*words && !strstr(function, *words))
        words++;
    return *words != NULL;
}

static bool is_swept(const char *function)
{
    /* A pointer query fails only without a driver. The rest are no failures that can be seen. */
    static const char *const exempt[] = {"cuPointerGetAttribute", "punctuality",  "ncclSilence",
                                         "ncclLateInit",          "ncclWrongSum", NULL};
    static const char *const releases[] = {"Free",   "Release",    "Destroy", "Unmap", "Unload",
                                           "Close",  "Unregister", "Unbind",  "Pop",   "Abort",
                                           "munmap", "close",      NULL};
    return !has_any(function, exempt) && has_any(function, releases) == fault.site.releases;
}

static void look_for_site(const char *function)
{
    if (!is_swept(function))
        return;
    uint64_t hash = hash_of_site(function);
    for (int i = 0; i < fault.site_count; i++) {
        if (fault.sites[i] == hash)
            return;
    }
    require(fault.site_count < MAX_SITES, "too many call sites");
    fault.sites[fault.site_count++] = hash;
    if (fault.site_count == fault.site.number) {
        snprintf(fault.function, sizeof fault.function, "%s", function);
        fprintf(stderr, "sim[%d]: site %d is %s\n", sim_rank(), fault.site_count, function);
        fault.nth = !fault.site.lasts;
        fault.site.number = 0;
    }
}

static bool strikes(const char *symbol, const void *caller)
{
    char function[NAME_BYTES];
    snprintf(function, sizeof function, "%.*s",
             (int)(strstr(symbol, "_v") ? strcspn(symbol, "_") : strlen(symbol)), symbol);
    pthread_mutex_lock(&lock);
    bool is_wanted = (fault.site.number > 0 || strcmp(function, fault.function) == 0) &&
                     (!caller || is_in_library(caller));
    if (is_wanted && fault.awaits_retry && pthread_equal(fault.thread, pthread_self())) {
        fault.awaits_retry = false;
        pthread_mutex_unlock(&lock);
        return true;
    }
    if (is_wanted && fault.site.number > 0)
        look_for_site(function);
    bool fails =
        is_wanted && fault.site.number == 0 && (++fault.calls == fault.nth || fault.nth == 0);
    fault.failures += fails;
    if (fails && fault.act)
        fault.act();
    pthread_mutex_unlock(&lock);
    return fails;
}

bool fault_strikes(const char *function)
{
    return strikes(function, NULL);
}

bool should_fail(const char *function, const void *caller)
{
    return strikes(function, caller);
}

bool should_fail_launch(const void *caller)
{
    if (!strikes("cuLaunchKernel", caller))
        return false;
    pthread_mutex_lock(&lock);
    fault.awaits_retry = true;
    fault.thread = pthread_self();
    pthread_mutex_unlock(&lock);
    return true;
}
