/* Which of the library's calls are made to fail. control.h describes the first five. */
#ifndef SIM_FAULT_H
#define SIM_FAULT_H

#include "control.h"

void fault_inject(const char *function, int nth);
void fault_inject_by(const char *function, void (*act)(void));
void fault_inject_at(sim_site_t site);
int fault_count(void);
int fault_calls(void);
const char *fault_victim(void);

/* Whether this call, which is the library's, fails. */
bool fault_strikes(const char *function);

/* The same for a call from anywhere. */
bool should_fail(const char *function, const void *caller);

/* Whether a graph's launch fails as a cuLaunchKernel. If so, this thread's next one fails too. */
bool should_fail_launch(const void *caller);

bool is_in_library(const void *code);

#endif
