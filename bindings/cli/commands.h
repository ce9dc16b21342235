/* The list of commands. */
#ifndef STEMMA_CLI_COMMANDS_H
#define STEMMA_CLI_COMMANDS_H

/* Runs the one that argv[0] names, and returns the exit status. */
int commands_main(int argc, char **argv);

#endif
