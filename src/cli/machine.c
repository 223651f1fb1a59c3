#include "cli/machine.h"

#include "base/log.h"
#include "base/util.h"
#include "cli/diagnosis.h"
#include "cli/fail.h"
#include "cli/gpus.h"
#include "cli/linkage.h"
#include "cli/nvlink.h"
#include "cli/preload.h"
#include "driver/nvml.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void machine_name_mpi(text_t *text)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING], *rest = NULL;
    int length;
    if (PMPI_Get_library_version(version, &length) != MPI_SUCCESS)
        die("MPI_Get_library_version failed");
    version[strcspn(version, ",\n")] = '\0';
    const char *space = "";
    for (char *word = strtok_r(version, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest)) {
        if (strcmp(word, "Version:") != 0)
            text_add(text, "%s%s", space, word);
        space = " ";
    }
}

static void print_gpu(int ordinal)
{
    card_t card = gpus_describe(ordinal);
    size_t bytes = 0;
    CUDA(DeviceTotalMem, &bytes, card.device);
    printf("GPU %-6d %s, %s, sm_%d%d, %zu GiB", ordinal, card.name, card.bus_id,
           gpus_attribute(&card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
           gpus_attribute(&card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
           (bytes / MIB + KIB / 2) / KIB);
    int links = nvlink_count(card.bus_id);
    if (links >= 0)
        printf(", %d NVLinks up", links);
    printf("\n");
}

static void print_links(int gpus)
{
    for (int from = 0; from < gpus && gpus > 1; from++) {
        text_t peers = {0};
        for (int to = 0; to < gpus; to++) {
            if (to != from && gpus_reach_each_other(from, to))
                text_add(&peers, " %d", to);
        }
        printf("%-10s GPU %d maps%s\n", from == 0 ? "Links" : "", from,
               peers.length ? peers.chars : " no other");
    }
}

static void print_fabric(void)
{
    fabric_t fabric;
    const gpu_t gpu = {.device = gpus_describe(0).device};
    if (nvml_fabric(&gpu, &fabric) != SHUNT_OK)
        printf("Fabric     none, so calls across hosts need nccl: %s\n", log_last_failure());
    else
        printf("Fabric     multi-node NVLink, clique %u%s\n", fabric.clique,
               access("/dev/nvidia-caps-imex-channels", R_OK) == 0
                   ? ""
                   : "; it needs an IMEX channel in /dev/nvidia-caps-imex-channels");
}

int machine_print(void)
{
    text_t mpi = {0};
    machine_name_mpi(&mpi);
    printf("Shunt      %s, %s\n", PACKAGE_VERSION, preload_path());
    printf("MPI        %s, %s\n", mpi.chars, linkage_own_mpi());
    int gpus = gpus_count(), version = 0;
    if (gpus == 0) {
        printf("GPUs       none: %s\n", log_last_failure());
        return 0;
    }
    CUDA(DriverGetVersion, &version);
    printf("Driver     CUDA %d.%d\n", version / 1000, version / 10 % 100);
    for (int ordinal = 0; ordinal < gpus; ordinal++)
        print_gpu(ordinal);
    print_links(gpus);
    print_fabric();
    return gpus;
}
