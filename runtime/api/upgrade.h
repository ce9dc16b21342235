/* Moves a process's live instances to one version, many asks at a time, while they go on working.
 * Threads: any but the engine's; it blocks. */
#ifndef STEMMA_API_UPGRADE_H
#define STEMMA_API_UPGRADE_H

#include <stdatomic.h>

#include "api/node.h"

struct upgrade {
    struct bytes process, top, after;
    uint32_t target;
    bool dry_run;
    /* Each goes to what is current when its turn comes, or it could undo the work of another node's deploy.
     */
    bool automatic;
    size_t most_moved, most_seen; /* 0 for no bound. */
    const atomic_bool *give_up;   /* If it is given and comes to be set, the upgrade ends early. */

    /* Packed back to back: paths, and {path, reason}. */
    struct buffer moved, stayed;
    size_t moved_count, stayed_count, seen;
    struct buffer last; /* The path to go on after, if `more` may be left. */
    bool more;
};

/* Free it also after an error. */
int upgrade_run(struct node *node, struct upgrade *upgrade, struct error *error);
void upgrade_free(struct upgrade *upgrade);

#endif
