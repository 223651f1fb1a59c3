#include "expectation.h"

#include "gpu.h"
#include "tests/sim/machine.h"

#include <string.h>

bool nvls_is_forced(void)
{
    const char *routes = getenv("SHUNT_ROUTES");
    return routes && strcmp(routes, "nvls,peer") == 0 && !getenv("TEST_NO_MULTICAST");
}

bool nccl_is_forced(void)
{
    const char *routes = getenv("SHUNT_ROUTES");
    return routes && strcmp(routes, "nccl") == 0;
}

/* Where nvls is forced on one GPU, tests/gpu/switchless.c makes it seem several. */
bool all_share_a_gpu(void)
{
    return on_all_ranks(lowest_rank_on_my_gpu() == 0) && !nvls_is_forced();
}

bool is_offloaded(const char *route)
{
    return strcmp(route, "staged") != 0 && strcmp(route, "mpi") != 0;
}

static int size_of(MPI_Comm team)
{
    int size;
    MPI_Comm_size(team, &size);
    return size;
}

/* Returns their number. */
static int world_ranks_of(MPI_Comm team, int in_world[])
{
    MPI_Group group, world;
    MPI_Comm_group(team, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    int size = size_of(team);
    for (int member = 0; member < size; member++)
        MPI_Group_translate_ranks(group, 1, &member, world, &in_world[member]);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return size;
}

bool spans_hosts(MPI_Comm team)
{
    int in_world[MAX_TEST_RANKS], size = world_ranks_of(team, in_world);
    bool spans = false;
    for (int member = 0; member < size; member++)
        spans |= sim_host_of(in_world[member]) != sim_host();
    return spans;
}

static bool even_ranks_have_moved;

void expect_even_ranks_moved(bool have)
{
    even_ranks_have_moved = have;
}

static int gpu_of(int world_rank)
{
    int gpus = sim ? sim_option("SIM_GPUS", 1) : gpu_count();
    return sim_host_of(world_rank) * gpus +
           (world_rank + (even_ranks_have_moved && world_rank % 2 == 0)) % gpus;
}

/* How many of the team's ranks have another on their GPU. */
static int count_sharers(MPI_Comm team)
{
    int in_world[MAX_TEST_RANKS], size = world_ranks_of(team, in_world), sharers = 0;
    for (int a = 0; a < size; a++) {
        bool shares = false;
        for (int b = 0; b < size; b++)
            shares |= a != b && gpu_of(in_world[a]) == gpu_of(in_world[b]);
        sharers += shares;
    }
    return sharers;
}

bool is_on_one_gpu(MPI_Comm team)
{
    int in_world[MAX_TEST_RANKS], size = world_ranks_of(team, in_world);
    bool is_one = true;
    for (int member = 1; member < size; member++)
        is_one &= gpu_of(in_world[member]) == gpu_of(in_world[0]);
    return is_one;
}

static bool are_mapped(MPI_Comm team, bool is_worth_mapping)
{
    return getenv("SHUNT_MAPPINGS") || size_of(team) == 1 ||
           (is_worth_mapping && count_sharers(team) == size_of(team) && (sim || !nvls_is_forced()));
}

bool buffers_are_mapped(MPI_Comm team)
{
    return are_mapped(team, false);
}

void offer_enough(void *buffer)
{
    for (size_t offered = 0; offered < WORTH_MAPPING; offered += SLOT_BYTES)
        MPI_Allreduce(MPI_IN_PLACE, buffer, 1, MPI_INT8_T, MPI_MAX, comm);
}

bool kernels_take_turns(MPI_Comm team)
{
    return !gpu_has_mps() && count_sharers(team) > 0;
}

/* A process outside the team counts on its GPU from its own first offer, whenever that comes. */
static bool kernels_may_take_turns(MPI_Comm team)
{
    int in_world[MAX_TEST_RANKS], size = world_ranks_of(team, in_world);
    bool shares = false;
    for (int member = 0; member < size; member++) {
        for (int other = 0; other < size_of(MPI_COMM_WORLD); other++)
            shares |= other != in_world[member] && gpu_of(other) == gpu_of(in_world[member]);
    }
    return shares && !gpu_has_mps();
}

bool fits_host_slots(MPI_Comm team, MPI_Datatype type, MPI_Op op, size_t input_bytes)
{
    const bool has_padding =
        op != MPI_OP_NULL &&
        (type == MPI_SHORT_INT || ((type == MPI_LONG_INT || type == MPI_DOUBLE_INT) &&
                                   input_bytes > (size_t)type_of(type)->extent));
    return size_of(team) > 1 && !spans_hosts(team) && !nccl_is_forced() && !has_padding &&
           input_bytes <= SLOT_BYTES;
}

/* A sender that is early leaves its data in host memory. */
static bool may_be_eager(MPI_Comm team, collective_t collective, size_t bytes)
{
    const char *limit = getenv("SHUNT_EAGER_SIZE");
    return (collective == BCAST || collective == REDUCE || scans(collective)) && bytes <= 8 * KIB &&
           size_of(team) > 1 && !spans_hosts(team) && !(limit && strcmp(limit, "0") == 0);
}

/* On mapped buffers the host slots replace a kernel that has been slow. */
expectation_t with_host_slots(expectation_t expectation, MPI_Comm team, collective_t collective,
                              MPI_Datatype type, MPI_Op op, size_t input_bytes)
{
    expectation.may_take_host_slots = may_be_eager(team, collective, input_bytes);
    if (strcmp(expectation.route, "peer") != 0 ||
        !fits_host_slots(team, type, reduces(collective) ? op : MPI_OP_NULL, input_bytes))
        return expectation;
    if (*expectation.reason && kernels_take_turns(team))
        expectation.reason = HOST_SLOTS;
    expectation.may_take_host_slots |= kernels_may_take_turns(team);
    return expectation;
}

bool kernels_wait_for_peers(MPI_Comm team)
{
    return spans_hosts(team) || nccl_is_forced() || (nvls_is_forced() && size_of(team) > 1);
}

static bool switch_has(const type_t *type, MPI_Op op)
{
    bool is_float = type->first.number == FLOAT || type->first.number == BFLOAT;
    if (op == MPI_SUM)
        return is_float ? !getenv("SHUNT_DETERMINISTIC") : type->first.bytes >= 4;
    if (op == MPI_MIN || op == MPI_MAX)
        return is_float ? type->first.bytes == 2 && !getenv("SIM_SWITCH_FAULT")
                        : type->first.bytes >= 4;
    if (op == MPI_LAND || op == MPI_LOR || op == MPI_LXOR)
        return type->first.number == TRUTH;
    return op == MPI_OP_NULL || op == MPI_BAND || op == MPI_BOR || op == MPI_BXOR;
}

static bool nccl_has(const type_t *type, MPI_Op op)
{
    bool is_float = type->first.number == FLOAT || type->first.number == BFLOAT;
    if (op == MPI_OP_NULL)
        return true;
    if (op == MPI_SUM || op == MPI_PROD)
        return is_float ? op == MPI_SUM || !type->second.bytes : type->first.bytes != 2;
    return (op == MPI_MIN || op == MPI_MAX) && (is_float || type->first.bytes != 2);
}

static expectation_t by_kernels(MPI_Comm team, collective_t collective, MPI_Datatype type,
                                MPI_Op op, const char *reason, bool is_worth_mapping)
{
    const bool spans_team = !scans(collective) || (collective == SCAN && size_of(team) == 1);
    if (nccl_is_forced() && !spans_team)
        return (expectation_t){fallback_route(), .reason = "NCCL has no scan"};
    if (nccl_is_forced() && !nccl_has(type_of(type), op))
        return (expectation_t){fallback_route(), .reason = "NCCL lacks the type or operation"};
    if (nccl_is_forced() && getenv("SHUNT_DETERMINISTIC") && (op == MPI_SUM || op == MPI_PROD) &&
        type_of(type)->first.number >= FLOAT)
        return (expectation_t){fallback_route(), .reason = "deterministic rules out NCCL"};
    if (nccl_is_forced())
        return (expectation_t){"nccl", .reason = count_sharers(team) ? HEAP : ""};
    if (nvls_is_forced() && size_of(team) > 1 && !exchanges(collective) && spans_team &&
        switch_has(type_of(type), op))
        return (expectation_t){"nvls", .reason = HEAP};
    const bool is_direct = !spans_hosts(team) && are_mapped(team, is_worth_mapping);
    return (expectation_t){"peer", .reason = is_direct ? reason : HEAP};
}

expectation_t expect_with_volume(MPI_Comm team, collective_t collective, MPI_Datatype type,
                                 MPI_Op op, const char *reason, volume_t volume)
{
    op = reduces(collective) ? op : MPI_OP_NULL;
    return with_host_slots(by_kernels(team, collective, type, op, reason, volume.is_worth_mapping),
                           team, collective, type, op, volume.input_bytes);
}

expectation_t expect_collective(MPI_Comm team, collective_t collective, MPI_Datatype type,
                                MPI_Op op, const char *reason)
{
    return expect_with_volume(team, collective, type, op, reason, (volume_t){.input_bytes = 1});
}

expectation_t expect_offloaded(MPI_Comm team, MPI_Datatype type, MPI_Op op, const char *reason)
{
    return expect_collective(team, op == MPI_OP_NULL ? ALLGATHERV : ALLREDUCE, type, op, reason);
}

void check_offloaded(expectation_t expectation, const char *file, int line)
{
    if (!took_route(expectation.route, expectation.reason) &&
        !(expectation.may_take_host_slots && took_route("peer", HOST_SLOTS)))
        fail_at(file, line, "took route \"%s\" (%s), not \"%s\" (%s)", last_route(), last_reason(),
                expectation.route, expectation.reason);
}
