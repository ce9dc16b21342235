/* Completion in bash and zsh. The script that `stemma completion SHELL` prints only passes the words on to
 * `stemma __complete WORD...`, which prints what the last may be. */
#ifndef STEMMA_CLI_COMPLETION_H
#define STEMMA_CLI_COMPLETION_H

#include "cli/options.h"

extern const struct command completion_command;
int completion_main(int argc, char **argv);
int completion_complete(int argc, char **argv);

#endif
