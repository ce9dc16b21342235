/* Each operation as a command, on a running server. */
#ifndef STEMMA_CLI_OPERATE_H
#define STEMMA_CLI_OPERATE_H

#include "api/operation.h"

int operate_main(const struct operation *operation, int argc, char **argv);

#endif
