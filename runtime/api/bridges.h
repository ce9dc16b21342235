/* Bridges as the node meets them: their processes, and the operation that carries them. */
#ifndef STEMMA_API_BRIDGES_H
#define STEMMA_API_BRIDGES_H

#include "api/operation.h"

/* Fills the node's list of built-in processes. Its store is open. */
int bridges_choose_processes(struct node *node, struct error *error);

/* False if the path's root could be an instance of the user's own process. */
bool bridges_may_mount(const struct node *node, struct bytes path);

/* What a near side calls over HTTP. It is for no user, so it is not in the table. */
extern const struct operation bridges_exchange;
/* As operation_begin, for that. */
uint64_t bridges_begin(struct node *node, const struct operation *operation, struct arguments *arguments,
                       answer_handler handler, void *context);

#endif
