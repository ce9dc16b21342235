/* `stemma new`. */
#ifndef STEMMA_CLI_NEW_H
#define STEMMA_CLI_NEW_H

#include "cli/options.h"

extern const struct command new_command;
int new_main(int argc, char **argv);

#endif
