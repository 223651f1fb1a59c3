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

bool buffers_are_mapped(MPI_Comm team)
{
    return getenv("SHUNT_MAPPINGS") || size_of(team) == 1 ||
           (count_sharers(team) == size_of(team) && (sim || !nvls_is_forced()));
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
        return is_float ? !getenv("SHUNT_DETERMINISTIC") && (op == MPI_SUM || !type->second.bytes)
                        : type->first.bytes != 2;
    return (op == MPI_MIN || op == MPI_MAX) && (is_float || type->first.bytes != 2);
}

expectation_t expect_collective(MPI_Comm team, collective_t collective, MPI_Datatype type,
                                MPI_Op op, const char *reason)
{
    op = reduces(collective) ? op : MPI_OP_NULL;
    if (nccl_is_forced() && !nccl_has(type_of(type), op))
        return (expectation_t){fallback_route(), "NCCL lacks the type or operation"};
    if (nccl_is_forced())
        return (expectation_t){"nccl", count_sharers(team) ? HEAP : ""};
    if (nvls_is_forced() && size_of(team) > 1 && !exchanges(collective) &&
        switch_has(type_of(type), op))
        return (expectation_t){"nvls", HEAP};
    return (expectation_t){"peer", spans_hosts(team) || !buffers_are_mapped(team) ? HEAP : reason};
}

expectation_t expect_offloaded(MPI_Comm team, MPI_Datatype type, MPI_Op op, const char *reason)
{
    return expect_collective(team, op == MPI_OP_NULL ? ALLGATHERV : ALLREDUCE, type, op, reason);
}

void check_offloaded(expectation_t expectation, const char *file, int line)
{
    if (!took_route(expectation.route, expectation.reason))
        fail_at(file, line, "took route \"%s\" (%s), not \"%s\" (%s)", last_route(), last_reason(),
                expectation.route, expectation.reason);
}
