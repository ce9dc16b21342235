/* The logs, or the changes, of all nodes of a cluster as one: fetched when a client reads, and numbered anew.
 * Threads: any. */
#ifndef STEMMA_API_CHRONICLE_H
#define STEMMA_API_CHRONICLE_H

#include "api/logs.h"
#include "base/error.h"

struct node;

#define HAIL_LOGS "logs"
#define HAIL_CHANGES "changes"

struct chronicle {
    pthread_mutex_t lock;
    struct buffer cursors; /* A record for each node: its run, and the last entry that has been fetched. */
    struct logs logs;
};

void chronicle_open(struct chronicle *chronicle);
void chronicle_close(struct chronicle *chronicle);

/* Each gives the entries to read. The first gives those that it can reach. */
struct logs *chronicle_logs(struct node *node);
/* Has every node watch `top`. `whole` is false if one of them was not doing so yet. */
int chronicle_changes(struct node *node, struct bytes top, struct logs **changes, bool *whole,
                      struct error *error);
/* The other side of both. */
void chronicle_answer(struct node *node, bool of_changes, struct bytes question, struct buffer *out);

#endif
