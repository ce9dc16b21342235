/* Says on stderr how an operation on a server is getting on, once it has taken a while. One that can be done
 * a `page` at a time is done so, and counts what it has done; any other shows its time, and only on a
 * terminal. Ctrl-C gives the wait up. */
#ifndef STEMMA_CLI_PROGRESS_H
#define STEMMA_CLI_PROGRESS_H

#include "host/remote.h"

enum { PROGRESS_MOST_LISTS = 4 };

/* An endpoint in front of a remote one, which it closes in the end. */
struct progress {
    struct endpoint endpoint;
    struct remote *remote;
    const struct operation *operation;
    int64_t began_us, next_us;
    bool on_terminal, shown;
    /* The lists of the pages so far, joined. */
    struct tally {
        char *name;
        struct buffer items;
        size_t count;
    } lists[PROGRESS_MOST_LISTS];
    size_t list_count;
};

void progress_open(struct progress *progress, struct remote *remote);

#endif
