/* Paths: "/order:42/ship". Only path_parse and path_check_name take unchecked text.
 * An id has one spelling: "%XX" for "%", "/", ":", "?", "#", spaces, control characters and bytes that
 * are not UTF-8, and everything else as it is. The empty id is a lone "%". */
#ifndef STEMMA_BASE_PATH_H
#define STEMMA_BASE_PATH_H

#include "base/error.h"

/* Checks a process's name: a letter or "_", then letters, digits, "_", "-" and ".". */
int path_check_name(struct bytes name, struct error *error);
/* Appends the one spelling of an absolute path. `bad_value` if it is none, `limit` if too long. */
int path_parse(struct bytes text, unsigned max_segments, struct buffer *out, struct error *error);
/* Appends any text as an id, and the reverse. */
void path_escape(struct bytes text, struct buffer *out);
void path_unescape(struct bytes id, struct buffer *out);

/* Empty for a root. */
struct bytes path_parent(struct bytes path);
/* The parts of the last segment. The id is still escaped, and empty if there is none. */
struct bytes path_segment(struct bytes path);
struct bytes path_process(struct bytes path);
struct bytes path_id(struct bytes path);
/* The size of the prefix that is one segment longer than the prefix of this size, which may be 0. */
size_t path_descend(struct bytes path, size_t prefix_size);
unsigned path_depth(struct bytes path);

/* The processes at which another system's paths are mounted. */
#define PATH_NEAR_BRIDGE "bridge"
#define PATH_FAR_BRIDGE "_bridge"
/* The path as the last of those systems spells it. */
struct bytes path_beyond_bridges(struct bytes path);

/* Whether `path` is `top` or below it. Everything is below the empty path. */
static inline bool path_within(struct bytes path, struct bytes top) {
    return path.size >= top.size && (path.size == top.size || path.data[top.size] == '/') &&
           bytes_match(path.data, top.data, top.size);
}

#endif
