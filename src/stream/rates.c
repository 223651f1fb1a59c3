#include "stream/rates.h"

#include "team/rounds.h"

#include <string.h>

/* What a long GEMM reaches of the peak at the highest clock, which it cannot hold. */
#define GEMM_EFFICIENCY 0.7

/* An SM can ask for 128 bytes a cycle. Beside a GEMM a sum gets about a third of them. */
enum { SM_BYTES_PER_CYCLE = 40 };

/* Payload in MB/s. Neither a PCIe slot's nor a network's is asked for, so those are typical. */
enum { NVLINK_RATE = 20500, NVLINK_5_RATE = 41000, PCIE_RATE = 25000, NETWORK_RATE = 40000 };

/* The dense operations of an SM in a cycle, by precision_t. FP32 does not use tensor cores. */
static const uint64_t *peak_operations(int major, int minor)
{
    static const uint64_t a100[] = {2048, 128, 128}, hopper[] = {4096, 256, 256},
                          blackwell[] = {8192, 256, 128}, others[] = {1024, 256, 4};
    if (major == 8 && minor == 0)
        return a100;
    return major == 9 ? hopper : major == 10 ? blackwell : others;
}

static uint64_t link_rate(const topology_t *topology, const gpu_t *gpu, int major)
{
    if (!topology->is_one_domain)
        return NETWORK_RATE;
    const int links = topology->is_one_gpu ? 0 : nvml_count_links(nvml_bus_id(gpu).text);
    return links > 0 ? (uint64_t)links * (major >= 10 ? NVLINK_5_RATE : NVLINK_RATE) : PCIE_RATE;
}

shunt_status_t rates_find(rates_t *rates, const team_t *team, const topology_t *topology,
                          const gpu_t *gpu)
{
    enum { MAJOR, MINOR, KILOHERTZ, ATTRIBUTES };
    static const CUdevice_attribute names[] = {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                               CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                               CU_DEVICE_ATTRIBUTE_CLOCK_RATE};
    int values[ATTRIBUTES] = {0};
    shunt_status_t status = SHUNT_OK;
    for (int i = 0; i < ATTRIBUTES && status == SHUNT_OK; i++)
        status = CUDA_CALL(DeviceGetAttribute, &values[i], names[i], gpu->device);
    status = team_agree(team, status, NULL);
    if (status != SHUNT_OK)
        return status;

    enum { LINK = PRECISIONS, CLOCK, SUMS };
    uint64_t sums[SUMS] = {
        [LINK] = link_rate(topology, gpu, values[MAJOR]), [CLOCK] = (uint64_t)values[KILOHERTZ]};
    memcpy(sums, peak_operations(values[MAJOR], values[MINOR]), PRECISIONS * sizeof *sums);
    status = team_sum(team, sums, SUMS);
    const double ranks = team->size, hertz = 1e3 * (double)sums[CLOCK] / ranks;
    rates->link = 1e6 * (double)sums[LINK] / ranks;
    rates->sm_bytes = SM_BYTES_PER_CYCLE * hertz;
    for (precision_t precision = 0; precision < PRECISIONS; precision++)
        rates->sm_operations[precision] = GEMM_EFFICIENCY * hertz * (double)sums[precision] / ranks;
    return status;
}
