#include "config/settings.h"

#include "base/text.h"
#include "base/util.h"
#include "unit.h"

#include <stdlib.h>

static void sizes_as_people_write_them(void)
{
    static const char *const spellings[] = {"65536", "64k", "64K", "64 KiB", "64kb", "65536 B"};
    size_t value;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        value = 0;
        CU_ASSERT(parse_bytes(spellings[i], &value) && value == 65536);
    }
    CU_ASSERT(parse_bytes("8G", &value) && value == 8192 * MIB);
    CU_ASSERT(parse_bytes("18446744073709551615", &value) && value == SIZE_MAX);
}

static void bad_sizes_are_refused(void)
{
    static const char *const texts[] = {"",    "K",    "-1",        "1.5M",
                                        "64X", "64KK", "16777216T", "18446744073709551616"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        size_t value = 7;
        CU_ASSERT(!parse_bytes(texts[i], &value) && value == 7);
    }
}

static void switches(void)
{
    static const char *const yes[] = {"on", "YES", "True", "1"},
                             *no[] = {"Off", "no", "false", "0"};
    bool value = false;
    for (size_t i = 0; i < COUNT_OF(yes); i++) {
        CU_ASSERT(parse_bool(yes[i], &value) && value);
        CU_ASSERT(parse_bool(no[i], &value) && !value);
    }
    CU_ASSERT(!parse_bool("2", &value) && !parse_bool("onn", &value));
}

static bool read_with(const char *variable, const char *text, settings_t *values)
{
    clearenv();
    setenv(variable, text, 1);
    held_warnings_t warnings;
    bool good = settings_read(values, &warnings);
    clearenv();
    return good;
}

static void defaults(void)
{
    settings_t values;
    CU_ASSERT_FATAL(read_with("SHUNT_DISABLE", "", &values));
    CU_ASSERT(!values.disable && !values.report.wanted && values.wait_default_stream);
    CU_ASSERT(values.log_level == LOG_WARN && values.mpi_cuda_aware == CHOICE_AUTO);
    CU_ASSERT(values.heap_size == 64 * MIB && values.mappings == MAPPINGS_AUTO);
}

static void variables_override_defaults(void)
{
    settings_t v;
    CU_ASSERT(read_with("SHUNT_DISABLE", "1", &v) && v.disable);
    CU_ASSERT(read_with("SHUNT_LOG_LEVEL", "Debug", &v) && v.log_level == LOG_DEBUG);
    CU_ASSERT(read_with("SHUNT_MAPPINGS", "close", &v) && v.mappings == MAPPINGS_CLOSE);
    CU_ASSERT(read_with("SHUNT_MOVER", "Cluster4", &v) && v.mover == MOVER_CLUSTER_4);
    CU_ASSERT(read_with("SHUNT_MOVER", "bulk", &v) && v.mover == MOVER_BULK);
    CU_ASSERT(read_with("SHUNT_MPI_CUDA_AWARE", "0", &v) && v.mpi_cuda_aware == CHOICE_NO);
    CU_ASSERT(read_with("SHUNT_REPORT", "1", &v) && v.report.wanted && !*v.report.path);
    CU_ASSERT(read_with("SHUNT_REPORT", "a b.json", &v) && v.report.wanted);
    CU_ASSERT_STRING_EQUAL(v.report.path, "a b.json");
}

static void routes_and_times(void)
{
    settings_t v;
    CU_ASSERT(read_with("SHUNT_ROUTES", "NCCL, peer,nccl", &v) && v.routes.count == 2 &&
              v.routes.routes[0] == ROUTE_NCCL && v.routes.routes[1] == ROUTE_PEER);
    CU_ASSERT(read_with("SHUNT_ROUTES", "auto", &v) && v.routes.count == 0);
    CU_ASSERT(read_with("SHUNT_NCCL_COMMUNICATORS", "3", &v) && v.nccl_communicators == 3);
    CU_ASSERT(!read_with("SHUNT_NCCL_COMMUNICATORS", "3K", &v));
    CU_ASSERT(!read_with("SHUNT_ROUTES", "nvls,ring", &v) && !read_with("SHUNT_ROUTES", ",", &v));
    CU_ASSERT(read_with("SHUNT_BARRIER_TIMEOUT", "2 min", &v) && v.barrier_timeout == 120000000000);
    CU_ASSERT(read_with("SHUNT_BARRIER_TIMEOUT", "5ms", &v) && v.barrier_timeout == 5000000);
    CU_ASSERT(!read_with("SHUNT_BARRIER_TIMEOUT", "0", &v) &&
              !read_with("SHUNT_BARRIER_TIMEOUT", "9999999h", &v));
}

static void bad_values_are_refused(void)
{
    settings_t values;
    CU_ASSERT(!read_with("SHUNT_DISABLE", "maybe", &values));
    CU_ASSERT(!read_with("SHUNT_HEAP_SIZE", "4K", &values));
    CU_ASSERT(!read_with("SHUNT_MPI_CUDA_AWARE", "perhaps", &values));
    CU_ASSERT(!read_with("SHUNT_LOG_LEVEL", "9", &values));
    CU_ASSERT(!read_with("SHUNT_MOVER", "cluster3", &values));
}

CU_TestInfo settings_tests[] = {
    TEST(sizes_as_people_write_them),
    TEST(bad_sizes_are_refused),
    TEST(switches),
    TEST(defaults),
    TEST(variables_override_defaults),
    TEST(bad_values_are_refused),
    TEST(routes_and_times),
    CU_TEST_INFO_NULL,
};
