/* Users' text and key paths, made fit for a message: short, on one line and valid UTF-8. */
#ifndef STEMMA_BASE_QUOTE_H
#define STEMMA_BASE_QUOTE_H

#include <msgpack.h>

#include "base/buffer.h"

struct quote {
    char text[640];
};

/* The size of the first character, or 0 if that is a control character or is not UTF-8. */
size_t quote_printable(struct bytes text);
/* Whether a key needs no quotes. */
bool quote_is_identifier(struct bytes text);
/* In double quotes, with \xNN for what is not printable. */
struct quote quote_text(struct bytes text);
/* As Lua would write it: `order.items[2]["unit price"]`. The middle of a long one is left out. */
struct quote quote_key_path(const char *root, const msgpack_object *keys, size_t count);

#endif
