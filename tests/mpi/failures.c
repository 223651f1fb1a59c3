/* Driver calls that fail, on the simulated driver: a step down or a clean error, never a hang. */
#include "trial.h"

#include <string.h>

/* On a new team in a new context, so that the whole set-up happens again. */
static MPI_Comm start_afresh(void)
{
    MPI_Comm team;
    MPI_Barrier(comm);
    gpu_reset();
    gpu_open();
    MPI_Comm_dup(comm, &team);
    MPI_Comm_set_errhandler(team, MPI_ERRORS_RETURN);
    return team;
}

/* Returns whether the failure happened. */
static bool survive(const char *function, int nth, bool everywhere)
{
    MPI_Comm team = start_afresh();
    sim->fail(everywhere || rank == 1 ? function : NULL, nth);
    for (kind_t kind = DEVICE; kind <= POOL; kind++) {
        trial_t trial = {ALLREDUCE, .count = 999, .in_place = true, .comm = &team,
                         .output_kind = kind};
        if (trial_try(trial) != MPI_SUCCESS)
            FAIL("call %d of %s failed, and so did the collective", nth, function);
        bool offloaded = strcmp(last_route(), "peer") == 0;
        EXPECT(on_all_ranks(offloaded) == offloaded);
    }
    bool happened = !on_all_ranks(sim->failures() == 0);
    sim->fail(NULL, 0);
    MPI_Comm_free(&team);
    return happened;
}

static void set_up_failures(void)
{
    static const char *const functions[] = {
        "cuDeviceGetUuid",
        "cuDeviceGetAttribute",
        "cuCtxGetStreamPriorityRange",
        "cuStreamCreateWithPriority",
        "cuMemAlloc",
        "cuMemsetD8Async",
        "cuModuleLoadData",
        "cuModuleGetFunction",
        "cuMemHostRegister",
        "cuMemHostGetDevicePointer",
        "cuIpcGetMemHandle",
        "cuIpcOpenMemHandle",
        "cuMemGetAllocationGranularity",
        "cuMemCreate",
        "cuMemExportToShareableHandle",
        "cuMemImportFromShareableHandle",
        "cuMemAddressReserve",
        "cuMemMap",
        "cuMemSetAccess",
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (!survive(functions[i], 1, false) || !survive(functions[i], 0, true))
            FAIL("%s was never called", functions[i]);
        survive(functions[i], 2, false);
    }
}

static void expect_step_down(const char *function, const char *mapped, const char *private)
{
    MPI_Comm team = start_afresh();
    sim->fail(function, 0);
    trial_run((trial_t){ALLREDUCE, .count = 99, .comm = &team}, mapped);
    trial_run((trial_t){ALLREDUCE, .count = 99, .comm = &team, .input_kind = POOL}, private);
    sim->fail(NULL, 0);
    MPI_Comm_free(&team);
}

static void steps_down_no_further_than_needed(void)
{
    expect_step_down("cuIpcOpenMemHandle", HEAP, HEAP);
    expect_step_down("cuIpcGetMemHandle", HEAP, HEAP);
    /* Without heaps, access between the GPUs cannot be checked. */
    expect_step_down("cuMemCreate", "set-up failed", "set-up failed");
    expect_step_down("cuLaunchKernel", "set-up failed", "set-up failed");
    expect_step_down("cuModuleLoadData", "set-up failed", "set-up failed");
}

static void failed_kernel_is_an_error_everywhere(void)
{
    static const char *const functions[] = {"cuLaunchKernel", "kernel"};
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        MPI_Comm team = start_afresh();
        memory_t buffer = memory_new(DEVICE, MIB);
        trial_run((trial_t){ALLREDUCE, .count = 99, .comm = &team}, ""); /* Set-up has a kernel. */
        sim->fail(rank == 1 ? functions[i] : NULL, 1);
        EXPECT(MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 9999, MPI_INT, MPI_SUM, team) !=
               MPI_SUCCESS);
        sim->fail(NULL, 0);
        MPI_Comm fresh = start_afresh(); /* The reset frees the buffer. */
        trial_run((trial_t){ALLREDUCE, .count = 99, .comm = &team}, "set-up failed");
        trial_run((trial_t){ALLREDUCE, .count = 99, .comm = &fresh}, "");
        MPI_Comm_free(&team);
        MPI_Comm_free(&fresh);
    }
}

/* The fault ends the rank's context, so a step down would leave it alone in a failing MPI call. */
static void fault_in_set_up_is_an_error_everywhere(void)
{
    int faults = 0;
    for (bool has_faulted = true; has_faulted; faults += has_faulted) {
        MPI_Comm team = start_afresh();
        memory_t buffer = memory_new(DEVICE, MIB); /* The next reset frees it. */
        sim->fail(rank == 0 ? "kernel" : NULL, faults + 1);
        int code = MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 999, MPI_INT, MPI_SUM, team);
        has_faulted = !on_all_ranks(sim->failures() == 0);
        EXPECT((code != MPI_SUCCESS) == has_faulted);
        sim->fail(NULL, 0);
        MPI_Comm_free(&team);
        if (!has_faulted)
            memory_free(buffer);
    }
    EXPECT(faults >= 3); /* Peer access and multicast are checked before the call's own kernel. */
}

static void staging_without_pinned_memory(void)
{
    MPI_Comm team = start_afresh();
    sim->fail("cuMemHostAlloc", 0);
    trial_run((trial_t){ALLREDUCE, .count = 99999, .comm = &team, .input_kind = PAGEABLE},
              "host buffer");
    EXPECT(sim->failures() == 1);
    sim->fail(NULL, 0);
    MPI_Comm_free(&team);
}

/* Each rank needs a simulated GPU of its own. */
const test_t failure_tests[] = {
    {"set_up_failures", .run = set_up_failures},
    {"steps_down_no_further_than_needed", .run = steps_down_no_further_than_needed},
    {"failed_kernel_is_an_error_everywhere", .run = failed_kernel_is_an_error_everywhere},
    {"fault_in_set_up_is_an_error_everywhere", fault_in_set_up_is_an_error_everywhere,
     .by_name = true},
    {"staging_without_pinned_memory", .run = staging_without_pinned_memory},
    {0},
};
