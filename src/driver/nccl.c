#include "driver/nccl.h"

#include "base/log.h"
#include "base/system.h"
#include "config/settings.h"
#include "driver/context.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

nccl_t nccl;

static int loaded_version;     /* 0 if NCCL could not be loaded. */
static char load_failure[200]; /* Why it could not. */

static shunt_status_t resolve(void *library, const char *path)
{
#define RESOLVE(name, result, parameters)                                                          \
    *(void **)&nccl.name = dlsym(library, "nccl" #name);                                           \
    missing = nccl.name ? missing : "nccl" #name;
    const char *missing = NULL;
    NCCL_FUNCTIONS(RESOLVE)
#undef RESOLVE
    return missing ? log_failure(SHUNT_ERROR_DRIVER, "%s has no %s; Shunt needs NCCL 2.18 or later",
                                 path, missing)
                   : SHUNT_OK;
}

/* The library is never unloaded, because it starts threads of its own. */
static shunt_status_t open_library(int *version)
{
    const char *path = settings()->nccl_library;
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        return log_failure(SHUNT_ERROR_DRIVER, "cannot load NCCL: %s", dlerror());
    shunt_status_t status = resolve(library, path);
    if (status == SHUNT_OK)
        status = NCCL_CALL(GetVersion, version);
    if (status == SHUNT_OK && *version < NCCL_OLDEST_VERSION)
        status = log_failure(SHUNT_ERROR_DRIVER, "%s is NCCL %d; Shunt needs %d or later", path,
                             *version, NCCL_OLDEST_VERSION);
    return status;
}

static void load(void)
{
    int version = 0;
    if (open_library(&version) == SHUNT_OK)
        loaded_version = version;
    else
        snprintf(load_failure, sizeof load_failure, "%s", log_last_failure());
}

shunt_status_t nccl_load(int *version)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    *version = loaded_version;
    return loaded_version ? SHUNT_OK : log_failure(SHUNT_ERROR_DRIVER, "%s", load_failure);
}

shunt_status_t nccl_check(nccl_result_t result, const char *name)
{
    if (result == NCCL_SUCCESS || result == NCCL_IN_PROGRESS)
        return SHUNT_OK;
    const char *details = nccl.GetLastError(NULL);
    return log_failure(SHUNT_ERROR_DRIVER, "%s: %s%s%s", name, nccl.GetErrorString(result),
                       details && *details ? ": " : "", details ? details : "");
}

enum { ABORT_SECONDS = 30 };

typedef struct {
    CUcontext context;
    nccl_work_t *work;
    void *argument;
    shunt_status_t status;
    char failure[FAILURE_BYTES];
} job_t;

/*
 * The thread persists, because NCCL's background work uses the thread-locals of the posting thread.
 */
static struct {
    pthread_mutex_t caller_lock; /* Admits one caller at a time, and guards the next two members. */
    pthread_t thread;
    bool is_running;
    pthread_mutex_t lock;
    pthread_cond_t change;
    job_t *job; /* NULL again once it is done. A job without work stops the thread. */
} worker = {.caller_lock = PTHREAD_MUTEX_INITIALIZER,
            .lock = PTHREAD_MUTEX_INITIALIZER,
            .change = PTHREAD_COND_INITIALIZER};

static void run_job(job_t *job)
{
    context_scope_t scope;
    job->status = context_enter(job->context, &scope);
    if (job->status == SHUNT_OK) {
        job->status = job->work(job->argument);
        context_leave(&scope);
    }
    if (job->status != SHUNT_OK)
        snprintf(job->failure, sizeof job->failure, "%s", log_last_failure());
}

static void *worker_main(void *unused)
{
    pthread_mutex_lock(&worker.lock);
    for (bool has_work = true; has_work;) {
        while (!worker.job)
            pthread_cond_wait(&worker.change, &worker.lock);
        has_work = worker.job->work != NULL;
        if (has_work)
            run_job(worker.job);
        worker.job = NULL;
        pthread_cond_signal(&worker.change);
    }
    pthread_mutex_unlock(&worker.lock);
    return unused;
}

/* The caller sleeps instead of spinning, because a rank is often bound to a single core. */
static void submit_and_wait(job_t *job)
{
    pthread_mutex_lock(&worker.lock);
    worker.job = job;
    pthread_cond_signal(&worker.change);
    while (worker.job)
        pthread_cond_wait(&worker.change, &worker.lock);
    pthread_mutex_unlock(&worker.lock);
}

shunt_status_t nccl_thread_run(CUcontext context, nccl_work_t *work, void *argument)
{
    job_t job = {context, work, .argument = argument};
    pthread_mutex_lock(&worker.caller_lock);
    shunt_status_t status =
        worker.is_running ? SHUNT_OK : system_start_thread(&worker.thread, worker_main, NULL);
    worker.is_running = status == SHUNT_OK;
    if (worker.is_running)
        submit_and_wait(&job);
    pthread_mutex_unlock(&worker.caller_lock);
    return job.status == SHUNT_OK ? status : log_failure(job.status, "%s", job.failure);
}

void nccl_thread_stop(void)
{
    pthread_mutex_lock(&worker.caller_lock);
    if (worker.is_running) {
        submit_and_wait(&(job_t){0});
        if (pthread_join(worker.thread, NULL) != 0)
            log_at(LOG_INFO, "pthread_join failed");
    }
    worker.is_running = false;
    pthread_mutex_unlock(&worker.caller_lock);
}

/* Other ranks wait for the abort, so it is attempted even if the context cannot be entered. */
static void *abort_and_free(void *argument)
{
    job_t *job = argument;
    context_scope_t scope;
    bool has_context = context_enter(job->context, &scope) == SHUNT_OK;
    NCCL_CALL(CommAbort, job->argument);
    if (has_context)
        context_leave(&scope);
    free(job);
    return NULL;
}

nccl_abort_t nccl_abort_begin(CUcontext context, nccl_comm_t comm)
{
    nccl_abort_t abort = {0};
    job_t *job = malloc(sizeof *job);
    if (job) {
        *job = (job_t){context, .argument = comm};
        abort.is_running = system_start_thread(&abort.thread, abort_and_free, job) == SHUNT_OK;
    }
    if (!abort.is_running) {
        free(job);
        if (nccl.CommAbort(comm) != NCCL_SUCCESS)
            log_at(LOG_INFO, "ncclCommAbort failed");
    }
    return abort;
}

void nccl_abort_end(nccl_abort_t *abort)
{
    if (!abort->is_running)
        return;
    abort->is_running = false;
    struct timespec deadline = {time(NULL) + ABORT_SECONDS, 0};
    if (pthread_timedjoin_np(abort->thread, NULL, &deadline) == 0)
        return;
    log_at(LOG_WARN, "an NCCL communicator outlasts its abort; a graph may still hold its calls");
    if (pthread_detach(abort->thread) != 0)
        log_at(LOG_INFO, "pthread_detach failed");
}
