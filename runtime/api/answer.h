/* Small helpers for writing and reading the maps and lists that operations take and give. */
#ifndef STEMMA_API_ANSWER_H
#define STEMMA_API_ANSWER_H

#include "base/limits.h"
#include "base/pack.h"
#include "base/tree.h"

/* The deepest that an answer goes: a user's value, inside a few levels of ours. */
enum { ANSWER_LEVELS = LIMITS_MAX_LEVELS + 16 };

static inline void answer_put_text(struct buffer *out, const char *key, struct bytes text) {
    pack_text(out, key);
    pack_string(out, text);
}
static inline void answer_put_integer(struct buffer *out, const char *key, int64_t number) {
    pack_text(out, key);
    pack_int64(out, number);
}

/* An empty list for NULL or another type. */
static inline msgpack_object_array answer_list(const msgpack_object *list) {
    return list && list->type == MSGPACK_OBJECT_ARRAY ? list->via.array : (msgpack_object_array){0};
}
static inline struct bytes answer_text(const msgpack_object *map, const char *key) {
    return tree_text(tree_get(map, key));
}
static inline bool answer_is(const msgpack_object *map, const char *key, const char *text) {
    return bytes_equal(answer_text(map, key), bytes_of(text));
}

/* For what we or a node have packed. Anything malformed reads as nil. The caller frees the tree. */
struct tree answer_parse(struct bytes packed);
/* STEMMA_OK if the code is none of ours. */
static inline enum error_code answer_code(struct bytes name) {
    for (enum error_code code = STEMMA_NOT_FOUND; code <= STEMMA_UNAVAILABLE; code++)
        if (bytes_equal(name, bytes_of(error_name(code)))) return code;
    return STEMMA_OK;
}

/* Whether a packed error has this code of ours, and is no instance's failure that happens to share it. */
bool answer_has_code(struct bytes packed, enum error_code code);
/* Appends a map's pairs, but for that under `except`, which may be NULL, and returns how many. */
size_t answer_copy_fields(struct buffer *out, const msgpack_object *map, const char *except);
/* Sets a field of a packed map, or removes it if `value` is NULL. */
void answer_set(struct buffer *map, const char *key, const msgpack_object *value);

#endif
