/* JSON text to and from packed values. Errors are `bad_value`, with the key path, or `limit`. */
#ifndef STEMMA_BASE_JSON_H
#define STEMMA_BASE_JSON_H

#include "base/error.h"

enum json_style {
    JSON_EXACT = 0,    /* Compact, with sorted keys; refuses what JSON cannot hold. */
    JSON_LENIENT = 1,  /* Shows that as text instead, for `inspect` and `history`. */
    JSON_INDENTED = 2, /* May be combined with either. */
};

/* Both append to `out`, and leave it as it was on an error. */
int json_to_packed(struct bytes text, unsigned max_levels, struct buffer *out, struct error *error);
int json_from_packed(struct bytes packed, unsigned style, struct buffer *out, struct error *error);
/* Whether the text is UTF-8 that stands between quotes as it is. Nearly all does, and needs no parser. */
bool json_is_plain(struct bytes text);

#endif
