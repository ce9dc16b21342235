/* A node among others: what it tells the engine of itself, and what they ask of it. */
#ifndef STEMMA_API_NODES_H
#define STEMMA_API_NODES_H

#include "api/node.h"

/* Appends what the other nodes' settings must agree with; see roll_check_terms. */
void nodes_write_terms(const struct node *node, struct buffer *out);
/* The engine's callbacks, whose context is the node. */
int nodes_on_news(void *context, struct error *error);
void nodes_on_loss(void *context);
int nodes_on_hail(void *context, struct bytes name, struct bytes question, struct buffer *out,
                  struct error *error);

#endif
