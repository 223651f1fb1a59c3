#include "pmpi/awareness.h"

#include "base/settings.h"

/* Both MPICH and Open MPI offer it, but not in every version and build. */
static int query_cuda_support(void) __attribute__((weakref("MPIX_Query_cuda_support")));

bool mpi_is_cuda_aware(void)
{
    static _Atomic choice_t answer = CHOICE_AUTO;
    if (answer == CHOICE_AUTO) {
        choice_t choice = settings()->mpi_cuda_aware;
        if (choice == CHOICE_AUTO)
            choice = query_cuda_support && query_cuda_support() == 1 ? CHOICE_YES : CHOICE_NO;
        answer = choice;
    }
    return answer == CHOICE_YES;
}
