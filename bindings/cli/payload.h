/* A value on the command line: JSON, "@FILE" for that in a file, or "-" for that on standard input. */
#ifndef STEMMA_CLI_PAYLOAD_H
#define STEMMA_CLI_PAYLOAD_H

#include "base/error.h"

/* Appends it, packed. */
int payload_read(const char *word, unsigned max_levels, struct buffer *out, struct error *error);

#endif
