/* Checks and measures the movers on the first GPU. docs/movers.md explains the output. */
#include "movers.h"

#include "movers_rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    bool is_brief = argc == 2 && strcmp(argv[1], "brief") == 0;
    bool only_checks = is_brief || (argc == 2 && strcmp(argv[1], "check") == 0);
    if (argc > 1 && !only_checks) {
        fprintf(stderr, "usage: %s [check | brief]\n", argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    rig_open();
    check_movers(is_brief);
    if (!only_checks) {
        measure_movers();
        probe_copy_engines();
    }
    return EXIT_SUCCESS;
}
