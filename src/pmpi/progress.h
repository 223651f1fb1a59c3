/* Keeps the program's pending messages moving while Shunt waits. */
#ifndef SHUNT_PMPI_PROGRESS_H
#define SHUNT_PMPI_PROGRESS_H

void progress_drive(void *unused);

/* Due before the MPI shuts down. */
void progress_stop(void);

#endif
