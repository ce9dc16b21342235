/* A MessagePack value as a tree of msgpack_object, for C code that reads a value of known shape. It can
 * take 24 times the input's size: see packed.h for payloads and answers. */
#ifndef STEMMA_BASE_TREE_H
#define STEMMA_BASE_TREE_H

#include "base/packed.h"

struct tree {
    msgpack_object root; /* Strings point into the input; `bin` is read as MSGPACK_OBJECT_STR. */
    msgpack_zone *zone;
};

/* Refuses what packed_check does. After an error there is nothing to free. */
int tree_parse(struct tree *tree, struct bytes packed, unsigned max_levels, struct error *error);
void tree_free(struct tree *tree);

/* A map's value under this key. NULL if it is absent or nil, or if `map` is NULL or no map. */
const msgpack_object *tree_get(const msgpack_object *map, const char *key);
/* These give the fallback for NULL or another type; that of text is empty. */
struct bytes tree_text(const msgpack_object *object);
int64_t tree_integer(const msgpack_object *object, int64_t fallback);
bool tree_flag(const msgpack_object *object);

static inline bool tree_is_integer(const msgpack_object *object) {
    return object && (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER ||
                      object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER);
}
static inline msgpack_object tree_of_integer(int64_t integer) {
    return (msgpack_object){.type = integer < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER
                                                : MSGPACK_OBJECT_POSITIVE_INTEGER,
                            .via.i64 = integer};
}
static inline msgpack_object tree_of_text(struct bytes text) {
    return (msgpack_object){.type = MSGPACK_OBJECT_STR, .via.str = {(uint32_t)text.size, text.data}};
}

/* NULL is nil. */
void tree_pack(struct buffer *out, const msgpack_object *object);

#endif
