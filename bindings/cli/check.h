/* `stemma check`. */
#ifndef STEMMA_CLI_CHECK_H
#define STEMMA_CLI_CHECK_H

#include "cli/options.h"

extern const struct command check_command;
int check_main(int argc, char **argv);

#endif
