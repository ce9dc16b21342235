/* What the files behind render.h share. All of these append. */
#ifndef STEMMA_API_RENDER_PARTS_H
#define STEMMA_API_RENDER_PARTS_H

#include <inttypes.h>

#include "api/answer.h"
#include "api/render.h"
#include "base/text.h"

enum { BRIEF_COLUMNS = 60 };

static inline void add(struct buffer *out, const char *text) { buffer_add(out, bytes_of(text)); }

/* Adds nothing if the field is absent. */
static inline void add_field(struct buffer *out, const char *before, const msgpack_object *map,
                             const char *key) {
    if (!tree_get(map, key)) return;
    add(out, before);
    text_field(out, map, key);
}

static inline void add_brief(struct buffer *out, const char *before, const msgpack_object *map,
                             const char *key) {
    if (!tree_get(map, key)) return;
    add(out, before);
    text_value_line(out, tree_get(map, key), BRIEF_COLUMNS);
}

static inline void add_time(struct buffer *out, const char *before, const msgpack_object *map,
                            const char *key) {
    if (!tree_get(map, key)) return;
    add(out, before);
    text_time(out, tree_get(map, key));
}

static inline void add_cause(struct buffer *out, const char *before, const msgpack_object *error) {
    if (!error) return;
    add(out, before);
    text_field(out, error, "code");
    add_field(out, ": ", error, "message");
}

/* With all its fields, on one line. Its source is left out if that is the `subject`, a path. */
void render_add_error(struct buffer *out, const msgpack_object *error, struct bytes subject);
/* `add_row` appends one row's cells, without the line's end. */
void render_add_table(struct buffer *out, const msgpack_object *answer, const char *head,
                      const char *if_empty, renderer *add_row);

#endif
