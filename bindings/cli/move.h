/* `stemma move --all`, which works on a stopped server's folder. Any other `move` is an operation. */
#ifndef STEMMA_CLI_MOVE_H
#define STEMMA_CLI_MOVE_H

#include <stdbool.h>

bool move_is_of_all(int argc, char **argv);
int move_all_main(int argc, char **argv);

#endif
