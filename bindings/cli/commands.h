/* The list of commands. */
#ifndef STEMMA_CLI_COMMANDS_H
#define STEMMA_CLI_COMMANDS_H

#include "cli/options.h"

/* Runs the one that argv[0] names, and returns the exit status. */
int commands_main(int argc, char **argv);
/* NULL if there is none, as for an operation. */
const struct command *commands_find(const char *name);
/* Appends the commands and operations that begin so, one a line. */
void commands_offer(struct buffer *out, struct bytes typed);

#endif
