/* Queues, topics and client transactions: the built-in processes. request.h is how clients use them.
 * Threads: any. */
#ifndef STEMMA_BROKER_BROKER_H
#define STEMMA_BROKER_BROKER_H

#include "base/path.h"
#include "base/tree.h"
#include "core/built_in.h"

/* Up to a NULL. */
extern const struct built_in *const broker_processes[];
bool broker_owns_name(struct bytes process);

static inline bool broker_is_queue(struct bytes path) {
    return bytes_equal(path_process(path), BYTES("queue"));
}
static inline bool broker_is_topic(struct bytes path) {
    return bytes_equal(path_process(path), BYTES("topic"));
}

/* `bad_value` unless they are a map from text to text, numbers and booleans. An empty table becomes no
 * bytes. */
int broker_check_headers(struct bytes *headers, struct error *error);
/* `refused` if a queue's or topic's properties send its dead letters outside the prefix. */
int broker_check_dead_letter(struct bytes properties, struct bytes prefix, struct error *error);

/* Puts a one-way message into the dead letters, as one for a queue that has gone. On a worker. */
bool broker_rescue(struct core *core, const struct message *message, enum error_code code);

#endif
