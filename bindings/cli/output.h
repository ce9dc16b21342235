/* What the program prints: answers on stdout, and all else on stderr. Threads: any. */
#ifndef STEMMA_CLI_OUTPUT_H
#define STEMMA_CLI_OUTPUT_H

#include "api/render.h"
#include "core/notice.h"

/* Both take the text, and leave the buffer empty. Those that write to stdout return the exit status, which
 * is 1 if the write failed. */
int output_answer(struct buffer *text);
void output_aside(struct buffer *text);

/* A packed value, as one line of JSON in an enum json_style, or for people. */
int output_json(struct bytes packed, unsigned style);
int output_rendered(renderer *render, struct bytes packed);

/* "stemma: code: message", of an error or a packed one. */
void output_error(const struct error *error);
void output_packed_error(struct bytes packed);
/* A listener that prints each log entry on stderr. It needs no context. */
void output_log(void *context, const struct notice *notice, struct bytes entry);

#endif
