#include "base/util.h"
#include "config/reader.h"
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static settings_t values;
static held_warnings_t warnings;

static void start_afresh(void)
{
    clearenv();
    CU_ASSERT(settings_read(&values, &warnings));
}

/* Returns the number of errors. */
static int read_layer(layer_t layer, const char *text)
{
    reader_t reader = {&values, &warnings, {layer, 0}, 0};
    char *copy = strdup(text);
    if (!copy)
        abort();
    read_config_text(&reader, copy);
    free(copy);
    return reader.errors;
}

static int read_alone(const char *text)
{
    start_afresh();
    return read_layer(LAYER_NAMED_FILE, text);
}

static bool routes_are(collective_t collective, int ranks, size_t bytes, const char *expected)
{
    policy_t policy = policy_for(&values, collective, ranks);
    text_t text = {0};
    route_order_print(&text, route_table_at(&policy.routes, bytes));
    return strcmp(text.chars, expected) == 0;
}

static void files_as_people_save_them(void)
{
    static const char *const files[] = {
        "[allreduce]\nmin_size = 64K\nroutes = nvls, peer, nccl\n",
        "\xEF\xBB\xBF[allreduce]\r\nmin_size = 65536\r\nroutes = nvls, peer, nccl",
        "[allreduce]\n\302\240min_size =\302\24064\302\240K\nroutes = nvls,\302\240peer, nccl",
        "[allreduce]\rmin_size=64k\rroutes=nvls,peer,nccl\r",
        "  [ AllReduce ] # why\n\tMIN_SIZE :  64 KiB ; why\n    Routes = NVLS Peer nccl\t# a=b\n",
        "[MPI_Allreduce];why\nmin-size = \"64K\"#why\nroutes = 'nvls, peer, nccl, mpi' ; 'why'\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        CU_ASSERT(read_alone(files[i]) == 0 && warnings.count == 0);
        CU_ASSERT(policy_for(&values, ALLREDUCE, 4).min_size == 65536);
        CU_ASSERT(routes_are(ALLREDUCE, 4, MIB, "nvls, peer, nccl"));
        CU_ASSERT(policy_for(&values, BCAST, 4).min_size == 0 && routes_are(BCAST, 4, MIB, "auto"));
    }
}

static void paths_are_kept_whole(void)
{
    CU_ASSERT(read_alone("report = \"/a b ;c #d.json\" # e\nnccl_library = /x#1/y=z.so") == 0);
    CU_ASSERT_STRING_EQUAL(values.report.path, "/a b ;c #d.json");
    CU_ASSERT_STRING_EQUAL(values.nccl_library, "/x#1/y=z.so");
    CU_ASSERT(read_alone("report = run[1]#2.json") == 0);
    CU_ASSERT_STRING_EQUAL(values.report.path, "run[1]#2.json");
    CU_ASSERT(read_alone("report = \"a.json") != 0 && read_alone("report = \u201con\u201d") != 0);
    for (int length = 150; length < 260; length++) {
        char text[1024];
        snprintf(text, sizeof text, "# %0400d\nnccl_library = %0*d\nverify = on", 1, length, 7);
        CU_ASSERT(read_alone(text) == 0 && values.verify);
        CU_ASSERT(strlen(values.nccl_library) == (size_t)length);
    }
}

static void bad_files_are_refused(void)
{
    static const char *const files[] = {
        "heap_size",
        "heap_size =",
        "heap_size # = 2M",
        "= 4",
        "[allreduce",
        "[allreduce] min_size = 4",
        "[allreduce ranks=0]",
        "[allreduce ranks=8-2]",
        "[allreduce 8]",
        "[general ranks=2]",
        "version = 2",
        "version = one",
        "routes = mpi, peer",
        "routes = peer | from 1M: nvls",
        "[bcast]\nroutes = peer | 1M: nvls",
        "[bcast]\nroutes = peer | from 1M: nvls | from 1K: mpi",
        "[bcast]\nroutes = staged",
        "[bcast]\nmin_size = \"64K",
        "[alltoallv]\nmin_size = 1K",
        "[alltoallv]\nroutes = mpi | from 1K: peer",
        "lockstep_blocks = 33",
        "blocks_per_multiprocessor = 0",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        CU_ASSERT(read_alone(files[i]) == 1);
}

static bool warns(const char *text, const char *words)
{
    return read_alone(text) == 0 && warnings.count == 1 && strstr(warnings.lines[0], words);
}

static void unknown_names_get_the_nearest(void)
{
    CU_ASSERT(warns("\nheapsize = 2M",
                    ":2: unknown key \"heapsize\" is ignored; did you mean heap_size?"));
    CU_ASSERT(warns("timeout = 2s", "nccl_timeout"));
    CU_ASSERT(warns("[alreduce]\nmin_size = 1K\nx = y", "did you mean [allreduce]?"));
    CU_ASSERT(values.min_size == 0 && values.section_count == 0);
    CU_ASSERT(warns("[bcast]\nheap_size = 2M", "put it under [general]"));
    CU_ASSERT(values.heap_size == 64 * MIB);
    CU_ASSERT(warns("verify = on\nverify = off", "on line 1 too") && !values.verify);
    setenv("SHUNT_ALREDUCE_ROUTES", "peer", 1);
    setenv("SHUNT_ROOT", "/opt/shunt", 1);
    CU_ASSERT(settings_read(&values, &warnings) && warnings.count == 1);
    CU_ASSERT(strstr(warnings.lines[0], "did you mean SHUNT_ALLREDUCE_ROUTES?") != NULL);
}

static void the_narrowest_scope_wins(void)
{
    CU_ASSERT(read_alone("min_size = 1K\n[bcast ranks=4]\nroutes = nvls\n"
                         "[bcast ranks = 2 - 8]\nroutes = peer | from 1M: nccl | FROM 1 GiB : mpi\n"
                         "[bcast ranks=64+]\nmin_size = 2K\n[bcast]\nroutes = mpi\n") == 0);
    CU_ASSERT(routes_are(BCAST, 4, 0, "nvls") && routes_are(BCAST, 9, 0, "mpi"));
    CU_ASSERT(routes_are(BCAST, 8, MIB - 1, "peer") && routes_are(BCAST, 2, MIB, "nccl"));
    CU_ASSERT(routes_are(BCAST, 8, SIZE_MAX, "mpi"));
    CU_ASSERT(policy_for(&values, BCAST, 63).min_size == KIB);
    CU_ASSERT(policy_for(&values, BCAST, 10000).min_size == 2 * KIB);
    CU_ASSERT(policy_for(&values, ALLTOALLV, 4).min_size == 0);
}

static void a_later_layer_wins_whatever_its_scope(void)
{
    start_afresh();
    CU_ASSERT(read_layer(LAYER_INSTALLED_FILE, "[bcast ranks=4]\nroutes = nvls\nmin_size = 1K") ==
              0);
    CU_ASSERT(read_layer(LAYER_USER_FILE, "routes = peer") == 0);
    CU_ASSERT(routes_are(BCAST, 4, 0, "peer") && policy_for(&values, BCAST, 4).min_size == KIB);
    CU_ASSERT(!policy_may_want(&values, ROUTE_NCCL));
    setenv("SHUNT_BCAST_ROUTES", " nccl ", 1);
    read_variables(&(reader_t){&values, .warnings = &warnings});
    CU_ASSERT(routes_are(BCAST, 4, 0, "nccl") && routes_are(REDUCE, 4, 0, "peer"));
    CU_ASSERT(policy_may_want(&values, ROUTE_NCCL));
}

CU_TestInfo config_tests[] = {
    TEST(files_as_people_save_them),
    TEST(paths_are_kept_whole),
    TEST(bad_files_are_refused),
    TEST(unknown_names_get_the_nearest),
    TEST(the_narrowest_scope_wins),
    TEST(a_later_layer_wins_whatever_its_scope),
    CU_TEST_INFO_NULL,
};
