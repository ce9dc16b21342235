/* The operations on queues, topics and client transactions. Threads: any. */
#ifndef STEMMA_API_QUEUES_H
#define STEMMA_API_QUEUES_H

#include "api/operation.h"

/* What arguments_read cannot tell from one argument alone. */
int queues_check(const struct operation *operation, struct arguments *arguments, struct error *error);
/* As operation_begin, for a row that has a `verb`. */
uint64_t queues_begin(struct node *node, const struct operation *operation, struct arguments *arguments,
                      answer_handler handler, void *context);

/* A receipt is text that names its queue too, so that a token's prefix applies. This appends the path. */
int queues_read_receipt(struct bytes text, unsigned max_segments, struct buffer *path,
                        struct broker_receipt *receipt, struct error *error);

#endif
