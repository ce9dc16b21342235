/* Reads a MessagePack value where it lies, and allocates nothing. A tree takes 24 bytes for what may be one
 * byte here, so payloads and answers are read this way.
 * All but the checks are for what has passed one, or what we have packed. Given anything else they stay
 * within it, and read nil for what is wrong or missing. */
#ifndef STEMMA_BASE_PACKED_H
#define STEMMA_BASE_PACKED_H

#include "base/error.h"
#include "base/pack.h"

/* The type of an array or map that is left packed. No value of ours is an extension. */
#define PACKED_FOLDED MSGPACK_OBJECT_EXT

enum unpack_status {
    UNPACK_OK = 0,
    UNPACK_MALFORMED = MSGPACK_UNPACK_PARSE_ERROR,
    UNPACK_TOO_DEEP = MSGPACK_UNPACK_NOMEM_ERROR,
    UNPACK_CUT_SHORT = -3,
    UNPACK_BIG_INTEGER = -4,
    UNPACK_BAD_KEY = -5,
    UNPACK_EXTENSION = -6,
};
const char *packed_explain(enum unpack_status status);

/* Empty input is nil. Refuses what is no Stemma value: `ext`, integers above INT64_MAX, keys that are
 * nil, NaN or tables, trailing bytes (`bad_value`), and more than `max_levels` (`limit`). */
int packed_check(struct bytes packed, unsigned max_levels, struct error *error);
/* The same, and puts the size of each table that is a value in a map into `sizes`, at the table's offset.
 * For readers that would otherwise pass over what is deep once for each level. */
int packed_measure(struct bytes packed, unsigned max_levels, uint32_t *sizes, struct error *error);

/* These take from the front of `rest`. Strings point into it, and `bin` is read as MSGPACK_OBJECT_STR. */
/* A scalar, or just the head of a table, which has its count and no entries. */
msgpack_object packed_any_head(struct bytes *rest);
static inline __attribute__((always_inline)) msgpack_object packed_head(struct bytes *rest) {
    unsigned head = rest->size ? (unsigned char)*rest->data : PACK_NIL, size = head - PACK_SHORT_STRING;
    bool is_short_text = size < 32 && size < rest->size;
    if (!is_short_text && head >= PACK_SHORT_MAP) return packed_any_head(rest);
    const char *after = rest->data + 1;
    size_t taken = 1 + (is_short_text ? size : 0);
    *rest = (struct bytes){rest->data + taken, rest->size - taken};
    if (is_short_text) return (msgpack_object){.type = MSGPACK_OBJECT_STR, .via.str = {size, after}};
    return (msgpack_object){.type = MSGPACK_OBJECT_POSITIVE_INTEGER, .via.i64 = head};
}
/* A scalar, or a whole table, folded. */
msgpack_object packed_take(struct bytes *rest);

/* The bytes of a folded table; none for anything else. */
static inline struct bytes packed_unfold(const msgpack_object *value) {
    if (value->type != PACKED_FOLDED) return NO_BYTES;
    return (struct bytes){value->via.ext.ptr, value->via.ext.size};
}
/* How many values follow a head. */
static inline size_t packed_count(const msgpack_object *head) {
    return head->type == MSGPACK_OBJECT_ARRAY ? head->via.array.size
           : head->type == MSGPACK_OBJECT_MAP ? 2 * (size_t)head->via.map.size
                                              : 0;
}
static inline msgpack_object packed_peek(struct bytes packed) { return packed_head(&packed); }

/* The pairs of a map; any other value has none. */
struct packed_pairs {
    struct bytes rest;
    uint32_t left;
};
struct packed_pairs packed_pairs(struct bytes map);
bool packed_next_pair(struct packed_pairs *pairs, msgpack_object_kv *pair);
/* A map's value under this key, or nil. Of equal keys the last counts, as it does in a Lua table. */
msgpack_object packed_get(struct bytes map, const char *key);
/* Empty unless that is text. */
struct bytes packed_text(struct bytes map, const char *key);
static inline bool packed_has(struct bytes map, const char *key) {
    return packed_get(map, key).type != MSGPACK_OBJECT_NIL;
}

/* Appends what packed_head or packed_take gave, in our one spelling of it. */
void packed_put(struct buffer *out, const msgpack_object *value);

#endif
