/* `stemma serve`. */
#ifndef STEMMA_CLI_SERVE_H
#define STEMMA_CLI_SERVE_H

#include "cli/options.h"

extern const struct command serve_command;
int serve_main(int argc, char **argv);

#endif
