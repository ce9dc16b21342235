/* The figures of many queues and topics at once, for `queues`, the portal and /metrics. It blocks. */
#ifndef STEMMA_API_QUEUE_FIGURES_H
#define STEMMA_API_QUEUE_FIGURES_H

#include "api/operation.h"

/* Appends [{path, process, status, and the fields of its state}], by path and beyond `after`. With no `top`,
 * they are the roots that are queues or topics, and what is under those; finding the rest would take a look
 * at every instance. */
int queue_figures_pack(struct node *node, struct bytes top, struct bytes after, size_t limit,
                       struct buffer *out, struct error *error);

#endif
