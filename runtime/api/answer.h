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

/* Whether a packed error has this code of ours, and is no instance's failure that happens to share it. */
static inline bool answer_has_code(struct bytes packed, enum error_code code) {
    struct tree tree;
    struct error unread;
    if (tree_parse(&tree, packed, ANSWER_LEVELS, &unread)) return false;
    bool has = answer_is(&tree.root, "code", error_name(code)) && !tree_get(&tree.root, "source");
    tree_free(&tree);
    return has;
}

#endif
