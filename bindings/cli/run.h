/* `stemma run`. */
#ifndef STEMMA_CLI_RUN_H
#define STEMMA_CLI_RUN_H

#include "cli/options.h"

extern const struct command run_command;
int run_main(int argc, char **argv);

#endif
