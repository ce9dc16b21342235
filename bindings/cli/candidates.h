/* What a word that is partly typed may be, for the REPL and the shell. Each appends whole words, one a line.
 * One that asks an endpoint appends nothing if that fails. */
#ifndef STEMMA_CLI_CANDIDATES_H
#define STEMMA_CLI_CANDIDATES_H

#include "host/endpoint.h"

void candidates_word(struct buffer *out, struct bytes typed, struct bytes word);
/* The paths that end the segment which is being typed. */
void candidates_paths(struct buffer *out, struct bytes typed, struct endpoint *endpoint);
void candidates_processes(struct buffer *out, struct bytes typed, struct endpoint *endpoint);

#endif
