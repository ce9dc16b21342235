/* Stemma inside another program. Settings, arguments, answers and errors are all MessagePack; the names are
 * those that `stemma --help` gives, and an error is a map with at least `code` and `message`.
 * Signals: it takes SIGVTALRM; with a data folder it sees SIGSEGV, SIGBUS and SIGABRT before passing them on.
 * Threads: any number may call stemma_operate at once; only one if the node's time is virtual. */
#ifndef STEMMA_H
#define STEMMA_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct stemma;
struct behaviour;

/* The caller gives `data` to free(). */
struct stemma_value {
    void *data;
    size_t size;
};

/* Of the library that is loaded, such as "0.1.0". */
const char *stemma_version(void);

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

/* For programs without a MessagePack library. The first sets `value`, which is an error if it returns false.
 * The second gives text to free(), in which what JSON cannot hold is a string; NULL if the bytes are no
 * value. */
bool stemma_from_json(const char *text, struct stemma_value *value);
char *stemma_to_json(const void *data, size_t size);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
