/* shunt info: what this host offers, or what the settings are. */
#include "base/system.h"
#include "cli/commands.h"
#include "cli/diagnosis.h"
#include "cli/fail.h"
#include "cli/gpus.h"
#include "cli/listing.h"
#include "cli/machine.h"
#include "cli/options.h"
#include "config/settings.h"
#include "pmpi/awareness.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const char help[] =
    "Usage: shunt info [OPTION]\n"
    "Shows this host's GPUs, links, MPI and NCCL, and which routes they allow.\n\n"
    "  -s, --settings  check the settings, and show each with where it came from\n"
    "  -d, --defaults  print a config file that has every setting with its default\n";

static void print_route(route_id_t route, int gpus)
{
    diagnosis_t diagnosis = diagnose(route, gpus);
    printf("%-10s %s: %s\n", route_name(route),
           diagnosis.is_available ? "available" : "not available", diagnosis.detail);
    if (!diagnosis.is_available)
        printf("%-10s cure: %s\n", "", diagnosis.cure);
}

static void print_fallbacks(void)
{
    if (mpi_is_cuda_aware())
        printf("staged     not needed: the MPI is CUDA-aware\n"
               "mpi        available: for host and device buffers\n");
    else
        printf("staged     available: for device buffers that no other route takes\n"
               "mpi        available: for host buffers; the MPI is not CUDA-aware\n");
    if (settings()->disable)
        printf("\nShunt is disabled by a setting, and takes no route but mpi.\n");
}

/* Only a running MPI tells whether it is CUDA-aware. It starts last, in case it cannot. */
static int describe_host(void)
{
    bool speaks = launcher_local_rank() <= 0;
    if (!listing_load(speaks))
        return EXIT_FAILURE;
    int gpus = speaks ? machine_print() : gpus_count();
    if (speaks)
        printf("\n");
    for (route_id_t route = 0; speaks && route < ROUTE_STAGED; route++)
        print_route(route, gpus);
    fflush(stdout);
    if (MPI_Init(NULL, NULL) != MPI_SUCCESS)
        die("MPI_Init failed");
    if (speaks)
        print_fallbacks();
    return MPI_Finalize() == MPI_SUCCESS ? EXIT_SUCCESS : EXIT_FAILURE;
}

int info_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"settings", .val = 's'}, {"defaults", .val = 'd'}, {"help", .val = 'h'}, {0}};
    int topic = options_next(argc, argv, options, help);
    if (topic != OPTIONS_END && options_next(argc, argv, options, help) != OPTIONS_END)
        die_of_usage("info takes one option at most");
    options_expect_end(argc, argv);
    if (topic == OPTIONS_END)
        return describe_host();
    if (topic == 's' && !listing_load(true))
        return EXIT_FAILURE;
    if (launcher_local_rank() > 0)
        return EXIT_SUCCESS;
    if (topic == 'd')
        listing_print_defaults();
    else
        listing_print();
    return EXIT_SUCCESS;
}
