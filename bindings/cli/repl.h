/* `stemma repl`. */
#ifndef STEMMA_CLI_REPL_H
#define STEMMA_CLI_REPL_H

#include "cli/options.h"

extern const struct command repl_command;
int repl_main(int argc, char **argv);

#endif
