/* Checks an operation's arguments against its row, and the caller's grant. Nothing after this checks them
 * again. */
#ifndef STEMMA_API_ARGUMENTS_H
#define STEMMA_API_ARGUMENTS_H

#include "api/operation.h"

/* The arguments point into `packed`. After an error there is nothing to free. */
int arguments_read(struct arguments *arguments, struct node *node, const struct operation *operation,
                   const struct caller *caller, struct bytes packed, struct error *error);
/* Appends an id that is new, or the same again for a request with the same idempotency key. */
void arguments_add_fresh_id(struct buffer *path, const struct arguments *arguments, struct node *node);
void arguments_free(struct arguments *arguments, const struct operation *operation);
/* A message's name, from an outside client. */
int arguments_check_name(struct bytes name, struct error *error);

/* The status bits of every instance and record. */
enum { ARGUMENTS_ALL_STATUSES = (1 << (STATUS_LOST + 1)) - 1 };

#endif
