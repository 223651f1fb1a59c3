#include "links.h"

#include "device.h"

static _Thread_local sim_link_t sums[MAX_GPUS];

void links_count_memory(int gpu, sim_direction_t direction, size_t bytes)
{
    *(direction == SIM_LOAD ? &sums[gpu].out : &sums[gpu].in) += (long)bytes;
}

void links_count_kernel(int gpu, sim_direction_t direction, size_t bytes)
{
    *(direction == SIM_LOAD ? &sums[gpu].in : &sums[gpu].out) += (long)bytes;
}

void links_end_launch(void)
{
    for (int gpu = 0; gpu < MAX_GPUS; gpu++) {
        if (sums[gpu].in == 0 && sums[gpu].out == 0)
            continue;
        world->links[gpu].in += sums[gpu].in;
        world->links[gpu].out += sums[gpu].out;
        sums[gpu] = (sim_link_t){0};
    }
}

sim_link_t links_of_device(int device)
{
    require(device_is_valid(device), "a test asks for the link of no device");
    const int gpu = device_gpu(device);
    return (sim_link_t){world->links[gpu].in, world->links[gpu].out};
}
