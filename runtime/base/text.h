/* Values as text for people. Whatever bytes come in, what goes out is valid UTF-8 with no control
 * character but our own line ends, so a user's text can neither forge a line nor steer a terminal.
 * All of these append, and take NULL for nil. */
#ifndef STEMMA_BASE_TEXT_H
#define STEMMA_BASE_TEXT_H

#include "base/tree.h"

static inline bool text_is_float(const msgpack_object *value) {
    return value->type == MSGPACK_OBJECT_FLOAT64 || value->type == MSGPACK_OBJECT_FLOAT32;
}
static inline bool text_is_number(const msgpack_object *value) {
    return text_is_float(value) || value->type == MSGPACK_OBJECT_POSITIVE_INTEGER ||
           value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER;
}
static inline double text_number(const msgpack_object *value) {
    return value && text_is_float(value) ? value->via.f64 : (double)tree_integer(value, 0);
}

/* On one line, with escapes for what is not safe. */
void text_safe(struct buffer *out, struct bytes text);
/* A map's field: text without quotes, any other value on one line, nothing if it is absent. */
void text_field(struct buffer *out, const msgpack_object *map, const char *key);
/* As Lua would write it, with sorted keys. The first is cut with "…" past `columns`; the second takes as
 * many lines as it needs, indented from `indent`. */
void text_value_line(struct buffer *out, const msgpack_object *value, size_t columns);
void text_value(struct buffer *out, const msgpack_object *value, unsigned indent);
/* A map's pairs in key order. The caller frees them. */
msgpack_object_kv *text_sorted_pairs(const msgpack_object *map);
/* Unix seconds, in UTC. */
void text_time(struct buffer *out, const msgpack_object *seconds);

/* Lines up safe text whose cells end in tabs, and whose rows end in newlines. */
void text_columns(struct buffer *out, struct bytes cells);

#endif
