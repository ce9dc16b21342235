/* Idempotency keys, from a client's text to what the engine keeps. Each token has keys of its own.
 * Threads: any. */
#ifndef STEMMA_API_KEY_H
#define STEMMA_API_KEY_H

#include "api/operation.h"

/* Fills in the arguments' key, if the caller gave one and the operation changes anything. It comes before
 * the arguments are read, since a fresh id depends on it. */
int key_take(struct arguments *arguments, const struct operation *operation, struct error *error);
/* Afterwards: gives the ask that key, and the request's fingerprint. The ask points into the arguments. */
void key_attach(struct ask *ask, struct arguments *arguments, const struct operation *operation);

/* Runs an operation with `run` and a key, unless that has been done. Appends the answer or, if it returns
 * false, the error. A failure is not kept. */
bool key_run_once(struct node *node, const struct operation *operation, struct arguments *arguments,
                  struct buffer *out);

/* Off HTTP, a key comes among the arguments, under this name. */
#define KEY_ARGUMENT "idempotency_key"
/* operation_perform, for arguments that may hold one. */
bool key_perform(struct node *node, const struct operation *operation, struct caller caller,
                 struct bytes arguments, struct buffer *out);

#endif
