#include "expectation.h"

#include "tests/sim/machine.h"

#include <string.h>

bool nvls_is_forced(void)
{
    const char *routes = getenv("SHUNT_ROUTES");
    return routes && strcmp(routes, "nvls,peer") == 0 && !getenv("TEST_NO_MULTICAST");
}

static int size_of(MPI_Comm team)
{
    int size;
    MPI_Comm_size(team, &size);
    return size;
}

bool spans_hosts(MPI_Comm team)
{
    MPI_Group group, world;
    MPI_Comm_group(team, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    bool spans = false;
    for (int member = 0, in_world; member < size_of(team); member++) {
        MPI_Group_translate_ranks(group, 1, &member, world, &in_world);
        spans |= sim_host_of(in_world) != sim_host();
    }
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return spans;
}

bool is_in_lockstep(MPI_Comm team)
{
    return spans_hosts(team) || (nvls_is_forced() && size_of(team) > 1);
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

expectation_t expect_offloaded(MPI_Comm team, MPI_Datatype type, MPI_Op op, const char *reason)
{
    if (nvls_is_forced() && size_of(team) > 1 && switch_has(type_of(type), op))
        return (expectation_t){"nvls", HEAP};
    return (expectation_t){"peer", spans_hosts(team) ? HEAP : reason};
}

void check_offloaded(expectation_t expectation, const char *file, int line)
{
    if (!took_route(expectation.route, expectation.reason))
        fail_at(file, line, "took route \"%s\" (%s), not \"%s\" (%s)", last_route(), last_reason(),
                expectation.route, expectation.reason);
}
