#include "base/text.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <time.h>

#include "base/limits.h"
#include "base/quote.h"

enum {
    PAGE_COLUMNS = 100,
    FIELD_COLUMNS = 200,
    MOST_COLUMNS = 8,
    WIDEST_CELL = 80,
    UNFOLDED_BYTES = 64 << 10
};

static bool is_harmless(gunichar character) {
    if (character == 0x200c || character == 0x200d) return true; /* Scripts and emoji need the joiners. */
    GUnicodeType type = g_unichar_type(character);
    return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT && type != G_UNICODE_LINE_SEPARATOR &&
           type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

/* Returns how many bytes the character took. */
static size_t add_character(struct buffer *out, const char *at, size_t left, bool quoted) {
    unsigned char byte = (unsigned char)*at;
    if (byte >= 0x20 && byte < 0x7f) {
        if (quoted && (byte == '"' || byte == '\\')) buffer_add(out, BYTES("\\"));
        buffer_append(out, at, 1);
        return 1;
    }
    if (byte == '\n' || byte == '\r' || byte == '\t') {
        buffer_add(out, byte == '\n' ? BYTES("\\n") : byte == '\r' ? BYTES("\\r") : BYTES("\\t"));
        return 1;
    }
    gunichar character = g_utf8_get_char_validated(at, (gssize)left);
    if (byte < 0x80 || character > 0x10ffff) {
        buffer_printf(out, "\\x%02x", byte);
        return 1;
    }
    size_t size = (size_t)g_unichar_to_utf8(character, NULL);
    if (is_harmless(character))
        buffer_append(out, at, size);
    else
        buffer_printf(out, "\\u{%x}", character);
    return size;
}

void text_safe(struct buffer *out, struct bytes text) {
    for (size_t at = 0; at < text.size;) at += add_character(out, text.data + at, text.size - at, false);
}

static void add_float(struct buffer *out, double number) {
    char digits[32];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, number);
        if (strtod(digits, NULL) == number) break;
    }
    buffer_printf(out, "%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
}

static int key_rank(const msgpack_object *key) {
    return text_is_number(key) ? 0 : key->type == MSGPACK_OBJECT_STR ? 1 : 2 + tree_flag(key);
}

static int compare_pairs(const void *left, const void *right) {
    const msgpack_object *a = &((const msgpack_object_kv *)left)->key;
    const msgpack_object *b = &((const msgpack_object_kv *)right)->key;
    if (key_rank(a) != key_rank(b)) return key_rank(a) - key_rank(b);
    if (text_is_number(a)) return (text_number(a) > text_number(b)) - (text_number(a) < text_number(b));
    return bytes_compare(tree_text(a), tree_text(b));
}

msgpack_object_kv *text_sorted_pairs(const msgpack_object *map) {
    size_t count = map->via.map.size;
    msgpack_object_kv *pairs = memory_alloc(count * sizeof *pairs);
    if (count) memcpy(pairs, map->via.map.ptr, count * sizeof *pairs);
    qsort(pairs, count, sizeof *pairs, compare_pairs);
    return pairs;
}

static size_t item_count(const msgpack_object *value) {
    if (value && value->type == MSGPACK_OBJECT_ARRAY) return value->via.array.size;
    return value && value->type == MSGPACK_OBJECT_MAP ? value->via.map.size : 0;
}

static void add_line(struct buffer *out, const msgpack_object *value, size_t end);

static void add_key(struct buffer *out, const msgpack_object *key, size_t end) {
    if (quote_is_identifier(tree_text(key))) {
        buffer_add(out, tree_text(key));
        buffer_add(out, BYTES(" = "));
        return;
    }
    buffer_add(out, BYTES("["));
    add_line(out, key, end);
    buffer_add(out, BYTES("] = "));
}

static void add_table_line(struct buffer *out, const msgpack_object *table, size_t end) {
    size_t count = item_count(table);
    msgpack_object_kv *pairs = table->type == MSGPACK_OBJECT_MAP ? text_sorted_pairs(table) : NULL;
    buffer_add(out, BYTES("{"));
    for (size_t i = 0; i < count && out->size <= end; i++) {
        buffer_add(out, i ? BYTES(", ") : BYTES(" "));
        if (pairs) add_key(out, &pairs[i].key, end);
        add_line(out, pairs ? &pairs[i].val : &table->via.array.ptr[i], end);
    }
    buffer_add(out, count ? BYTES(" }") : BYTES("}"));
    free(pairs);
}

/* Its keys can be put in order only if it is read whole. */
static void add_folded_line(struct buffer *out, struct bytes table, size_t end) {
    struct tree tree;
    if (table.size > UNFOLDED_BYTES || tree_parse(&tree, table, LIMITS_MAX_LEVELS, &(struct error){0})) {
        buffer_add(out, BYTES("{ … }"));
        return;
    }
    add_table_line(out, &tree.root, end);
    tree_free(&tree);
}

/* Gives up soon after `out` has grown past `end`. */
static void add_line(struct buffer *out, const msgpack_object *value, size_t end) {
    if (!value || value->type == MSGPACK_OBJECT_NIL) {
        buffer_add(out, BYTES("nil"));
    } else if (value->type == MSGPACK_OBJECT_BOOLEAN) {
        buffer_add(out, value->via.boolean ? BYTES("true") : BYTES("false"));
    } else if (text_is_float(value)) {
        add_float(out, value->via.f64);
    } else if (text_is_number(value)) {
        buffer_printf(out, "%" PRId64, tree_integer(value, 0));
    } else if (value->type == MSGPACK_OBJECT_STR) {
        struct bytes text = tree_text(value);
        buffer_add(out, BYTES("\""));
        for (size_t at = 0; at < text.size && out->size <= end;)
            at += add_character(out, text.data + at, text.size - at, true);
        buffer_add(out, BYTES("\""));
    } else if (value->type == PACKED_FOLDED) {
        add_folded_line(out, packed_unfold(value), end);
    } else {
        add_table_line(out, value, end);
    }
}

void text_value_line(struct buffer *out, const msgpack_object *value, size_t columns) {
    size_t end = columns == SIZE_MAX ? SIZE_MAX : out->size + columns;
    add_line(out, value, end);
    if (out->size <= end) return;
    while ((out->data[end] & 0xc0) == 0x80) end--;
    out->size = end;
    buffer_add(out, BYTES("…"));
}

void text_value(struct buffer *out, const msgpack_object *value, unsigned indent) {
    size_t start = out->size, count = item_count(value);
    size_t end = count ? start + PAGE_COLUMNS - MIN(indent + 20, PAGE_COLUMNS / 2) : SIZE_MAX;
    add_line(out, value, end);
    if (out->size <= end) return;

    out->size = start;
    msgpack_object_kv *pairs = value->type == MSGPACK_OBJECT_MAP ? text_sorted_pairs(value) : NULL;
    buffer_add(out, BYTES("{\n"));
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "%*s", (int)indent + 2, "");
        if (pairs) add_key(out, &pairs[i].key, SIZE_MAX);
        text_value(out, pairs ? &pairs[i].val : &value->via.array.ptr[i], indent + 2);
        buffer_add(out, BYTES(",\n"));
    }
    buffer_printf(out, "%*s}", (int)indent, "");
    free(pairs);
}

void text_field(struct buffer *out, const msgpack_object *map, const char *key) {
    const msgpack_object *value = tree_get(map, key);
    if (!value) return;
    if (value->type == MSGPACK_OBJECT_STR)
        text_safe(out, tree_text(value));
    else
        text_value_line(out, value, FIELD_COLUMNS);
}

void text_time(struct buffer *out, const msgpack_object *seconds) {
    long long time_ms = llround(text_number(seconds) * 1000), fraction_ms = (time_ms % 1000 + 1000) % 1000;
    time_t whole = (time_t)(time_ms / 1000 - (time_ms % 1000 < 0));
    struct tm parts = {0};
    char date[32];
    gmtime_r(&whole, &parts);
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", &parts);
    buffer_printf(out, "%s.%03lldZ", date, fraction_ms);
}

static size_t cell_width(const char *at, const char *end) {
    size_t width = 0;
    for (; at < end; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        width += g_unichar_iswide(character) ? 2 : !g_unichar_iszerowidth(character);
    }
    return width;
}

static const char *cell_end(const char *at, const char *end) {
    while (at < end && *at != '\t' && *at != '\n') at++;
    return at;
}

void text_columns(struct buffer *out, struct bytes cells) {
    const char *last = cells.data + cells.size;
    size_t widths[MOST_COLUMNS] = {0}, column = 0;
    for (const char *at = cells.data, *end; (end = cell_end(at, last)) < last; at = end + 1) {
        size_t width = cell_width(at, end);
        /* One huge cell must not pad every other row. */
        if (*end == '\t' && width <= WIDEST_CELL) widths[column] = MAX(widths[column], width);
        column = *end == '\t' ? MIN(column + 1, MOST_COLUMNS - 1) : 0;
    }
    size_t owed = 0;
    for (const char *at = cells.data, *end; (end = cell_end(at, last)) < last; at = end + 1) {
        if (end > at) {
            buffer_printf(out, "%*s%.*s", (int)owed, "", (int)(end - at), at);
            owed = 0;
        }
        if (*end == '\t') {
            owed += 2 + widths[column] - MIN(widths[column], cell_width(at, end));
            column = MIN(column + 1, MOST_COLUMNS - 1);
        } else {
            buffer_add(out, BYTES("\n"));
            owed = column = 0;
        }
    }
}
