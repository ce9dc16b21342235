/* Stemma inside another program. Settings, arguments, answers and errors are all MessagePack; the names are
 * those of docs/operations.md, and an error is a map with at least `code` and `message`.
 * Threads: any number may call stemma_operate at once; only one if the node's time is virtual. */
#ifndef STEMMA_H
#define STEMMA_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stemma;
struct behaviour;

/* The caller gives `data` to free(). */
struct stemma_value {
    void *data;
    size_t size;
};

/* Lua, as the language of processes. */
const struct behaviour *stemma_lua(void);

/* Opens a node, and lets what its store holds go on. `settings` is a map; no bytes mean the defaults.
 * Returns NULL after setting `error`. */
struct stemma *stemma_open(const struct behaviour *language, const void *settings, size_t size,
                           struct stemma_value *error);

/* Blocks until the operation is answered. `arguments` is a map by name. Sets `answer`, which is an error if
 * it returns false. */
bool stemma_operate(struct stemma *node, const char *operation, const void *arguments, size_t size,
                    struct stemma_value *answer);

/* Stores what has run, and frees the node. No other thread may still be in a call. */
void stemma_close(struct stemma *node);

#ifdef __cplusplus
}
#endif

#endif
