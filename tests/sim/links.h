/*
 * The bytes that kernels move over each GPU's link to the switch. A stream's thread sums them
 * during a launch, and adds them to the job's books at its end.
 */
#ifndef SIM_LINKS_H
#define SIM_LINKS_H

#include "kernel.h"
#include "world.h"

/*
 * One end of an access. A load's bytes leave the memory's GPU and enter the kernel's, and a store's
 * go the other way.
 */
void links_count_memory(int gpu, sim_direction_t direction, size_t bytes);
void links_count_kernel(int gpu, sim_direction_t direction, size_t bytes);

void links_end_launch(void);

/* control.h describes it. */
sim_link_t links_of_device(int device);

#endif
