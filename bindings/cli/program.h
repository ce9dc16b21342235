/* A program on a node of its own, as `run`, `check` and `repl` open one. */
#ifndef STEMMA_CLI_PROGRAM_H
#define STEMMA_CLI_PROGRAM_H

#include "host/endpoint.h"

/* Performs an operation that takes one text. `out` is emptied first. */
bool program_perform(struct endpoint *endpoint, const char *operation, const char *argument,
                     struct bytes text, struct buffer *out);
/* Deploys a file or folder, and leaves the answer in `out`. Returns the exit status, after saying what is
 * wrong. */
int program_deploy(struct endpoint *endpoint, const char *path, struct buffer *out);

#endif
