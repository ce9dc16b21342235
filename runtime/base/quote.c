#include "base/quote.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    TEXT_BYTES = 120, /* Shown of a text, and of a key. */
    KEY_BYTES = 48,
    END_KEYS = 5, /* Shown at either end of a long key path. */
};

size_t quote_printable(struct bytes text) {
    gunichar character = g_utf8_get_char_validated(text.data, (gssize)text.size);
    if (!g_unichar_validate(character) || g_unichar_iscntrl(character)) return 0;
    return (size_t)g_unichar_to_utf8(character, NULL);
}

static void add_quoted(struct buffer *out, struct bytes text, size_t most_bytes) {
    size_t at = 0, end = out->size + most_bytes;
    buffer_add(out, BYTES("\""));
    while (at < text.size && out->size < end) {
        size_t size = quote_printable((struct bytes){text.data + at, text.size - at});
        if (text.data[at] == '"' || text.data[at] == '\\') buffer_add(out, BYTES("\\"));
        if (size == 0) buffer_printf(out, "\\x%02X", (unsigned char)text.data[at]);
        buffer_append(out, text.data + at, size);
        at += size ? size : 1;
    }
    buffer_add(out, at < text.size ? BYTES("...\"") : BYTES("\""));
}

bool quote_is_identifier(struct bytes text) {
    if (text.size == 0 || g_ascii_isdigit(text.data[0])) return false;
    for (size_t i = 0; i < text.size; i++)
        if (!g_ascii_isalnum(text.data[i]) && text.data[i] != '_') return false;
    return true;
}

static void add_key(struct buffer *out, const msgpack_object *key) {
    if (key->type == MSGPACK_OBJECT_BOOLEAN) {
        buffer_printf(out, "[%s]", key->via.boolean ? "true" : "false");
    } else if (key->type == MSGPACK_OBJECT_FLOAT64) {
        buffer_printf(out, "[%.14g]", key->via.f64);
    } else if (key->type != MSGPACK_OBJECT_STR) {
        buffer_printf(out, "[%" PRId64 "]", key->via.i64);
    } else if (key->via.str.size <= KEY_BYTES &&
               quote_is_identifier((struct bytes){key->via.str.ptr, key->via.str.size})) {
        buffer_printf(out, ".%.*s", (int)key->via.str.size, key->via.str.ptr);
    } else {
        buffer_add(out, BYTES("["));
        add_quoted(out, (struct bytes){key->via.str.ptr, key->via.str.size}, KEY_BYTES);
        buffer_add(out, BYTES("]"));
    }
}

/* Takes `text`. */
static struct quote finish(struct buffer *text) {
    struct quote quote;
    struct bytes whole = buffer_bytes(text);
    const char *end = whole.data;
    g_utf8_validate_len(whole.data, MIN(whole.size, sizeof quote.text - 1), &end);
    snprintf(quote.text, sizeof quote.text, "%.*s", (int)(end - whole.data), whole.data);
    buffer_free(text);
    return quote;
}

struct quote quote_text(struct bytes text) {
    struct buffer out = {0};
    add_quoted(&out, text, TEXT_BYTES);
    return finish(&out);
}

struct quote quote_key_path(const char *root, const msgpack_object *keys, size_t count) {
    struct buffer out = {0};
    buffer_add(&out, bytes_of(root));
    for (size_t i = 0; i < count; i++) {
        if (i == END_KEYS && count - END_KEYS > END_KEYS + 1) {
            buffer_printf(&out, ".(%zu more)", count - END_KEYS - END_KEYS);
            i = count - END_KEYS;
        }
        add_key(&out, &keys[i]);
    }
    return finish(&out);
}
