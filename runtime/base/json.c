/* JSON text to a packed value. json_write.c has the reverse. jansson reads the scalars, but not the arrays
 * and objects: its tree of them can take eighty times the memory of the text. */
#include "base/json.h"

#include <glib.h>
#include <jansson.h>

#include "base/pack.h"

enum { MOST_BYTES = 1 << 30 }; /* Above any message, and it packs into less than 4 GiB. */

struct reader {
    const char *start, *at, *end;
    unsigned levels, max_levels;
    struct buffer *out;
    struct buffer members; /* Of the objects that are open. */
    struct error *error;
};

/* Where a packed key and its value are in the output. */
struct member {
    uint32_t start, key_size, size;
    bool dropped;
};

static int read_value(struct reader *reader);

static int refuse(const struct reader *reader, const char *cause) {
    size_t line = 1, column = 1;
    for (const char *at = reader->start; at < reader->at; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + ((*at & 0xc0) != 0x80);
    }
    char *text = g_utf8_make_valid(cause, -1); /* It may quote the input. */
    for (char *at = text; *at; at++)
        if (g_ascii_iscntrl(*at)) *at = ' ';
    int rc = error_set(reader->error, STEMMA_BAD_VALUE, "bad JSON at line %zu, column %zu: %s", line, column,
                       text);
    g_free(text);
    return rc;
}

static bool is_space(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }

/* The next character that is no space, or NUL at the end. */
static char peek(struct reader *reader) {
    while (reader->at < reader->end && is_space(*reader->at)) reader->at++;
    return reader->at < reader->end ? *reader->at : '\0';
}

static bool take(struct reader *reader, char wanted) {
    bool found = peek(reader) == wanted;
    reader->at += found;
    return found;
}

static int read_scalar(struct reader *reader, const char *end) {
    struct buffer *out = reader->out;
    json_error_t fault;
    json_t *json =
        json_loadb(reader->at, (size_t)(end - reader->at), JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
    if (!json) return refuse(reader, fault.text);
    if (json_is_string(json))
        pack_string(out, (struct bytes){json_string_value(json), json_string_length(json)});
    if (json_is_integer(json)) pack_int64(out, json_integer_value(json));
    if (json_is_real(json)) pack_double(out, json_real_value(json));
    if (json_is_boolean(json)) pack_flag(out, json_is_true(json));
    if (json_is_null(json)) pack_nil(out);
    json_decref(json);
    reader->at = end;
    return 0;
}

static int read_word(struct reader *reader) {
    const char *end = reader->at;
    while (end < reader->end && !is_space(*end) && !strchr(",:[]{}\"", *end)) end++;
    return end == reader->at ? refuse(reader, "a value is expected") : read_scalar(reader, end);
}

bool json_is_plain(struct bytes text) {
    unsigned bits = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte < ' ' || byte == '"' || byte == '\\') return false;
        bits |= byte;
    }
    return bits < 0x80 || g_utf8_validate_len(text.data, text.size, NULL);
}

static int read_string(struct reader *reader) {
    const char *first = reader->at + 1, *end = first;
    while (end < reader->end && *end != '"') end += *end == '\\' && end + 1 < reader->end ? 2 : 1;
    if (end == reader->end) return refuse(reader, "this string has no end");
    struct bytes text = {first, (size_t)(end - first)};
    if (!json_is_plain(text)) return read_scalar(reader, end + 1);
    pack_string(reader->out, text);
    reader->at = end + 1;
    return 0;
}

static int read_elements(struct reader *reader, size_t *count) {
    if (take(reader, ']')) return 0;
    do {
        if (read_value(reader)) return (int)reader->error->code;
        ++*count;
    } while (take(reader, ','));
    return take(reader, ']') ? 0 : refuse(reader, "',' or ']' is expected");
}

static struct bytes key_of(const struct member *member, const struct buffer *out) {
    return (struct bytes){out->data + member->start, member->key_size};
}

static int compare_starts(const void *left, const void *right) {
    const struct member *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static int compare_keys(const void *a, const void *b, void *out) {
    int order = bytes_compare(key_of(a, out), key_of(b, out));
    return order ? order : compare_starts(a, b);
}

/* Leaves out those that are null, and of equal keys all but the last. Gives how many stay. */
static size_t sift(struct member *members, size_t count, struct buffer *out) {
    size_t kept = 0, size = members->start;
    qsort_r(members, count, sizeof *members, compare_keys, out);
    for (size_t i = 0; i < count; i++) {
        members[i].dropped |=
            i + 1 < count && bytes_equal(key_of(&members[i], out), key_of(&members[i + 1], out));
        kept += !members[i].dropped;
    }
    if (kept == count) return kept;
    qsort(members, count, sizeof *members, compare_starts);
    for (size_t i = 0; i < count; i++) {
        if (members[i].dropped) continue;
        memmove(out->data + size, out->data + members[i].start, members[i].size);
        size += members[i].size;
    }
    out->size = size;
    return kept;
}

static int read_member(struct reader *reader) {
    struct member member = {.start = (uint32_t)reader->out->size};
    if (peek(reader) != '"') return refuse(reader, "a key in double quotes is expected");
    if (read_string(reader)) return (int)reader->error->code;
    member.key_size = (uint32_t)reader->out->size - member.start;
    if (!take(reader, ':')) return refuse(reader, "':' is expected");
    member.dropped = peek(reader) == 'n';
    if (read_value(reader)) return (int)reader->error->code;
    member.size = (uint32_t)reader->out->size - member.start;
    buffer_append(&reader->members, &member, sizeof member);
    return 0;
}

static int read_members(struct reader *reader, size_t *count) {
    size_t first = reader->members.size;
    if (take(reader, '}')) return 0;
    do {
        if (read_member(reader)) return (int)reader->error->code;
    } while (take(reader, ','));
    if (!take(reader, '}')) return refuse(reader, "',' or '}' is expected");
    *count = sift((struct member *)(void *)(reader->members.data + first),
                  (reader->members.size - first) / sizeof(struct member), reader->out);
    reader->members.size = first;
    return 0;
}

/* One byte has been left at `mark`, which is enough for most heads. This one lies at `end`. */
static void move_head(struct buffer *out, size_t mark, size_t end) {
    char head[5];
    size_t size = out->size - end;
    memcpy(head, out->data + end, size);
    if (size > 1) memmove(out->data + mark + size, out->data + mark + 1, end - mark - 1);
    memcpy(out->data + mark, head, size);
    out->size--;
}

static int read_table(struct reader *reader) {
    struct buffer *out = reader->out;
    bool is_array = *reader->at++ == '[';
    size_t mark = out->size, count = 0;
    if (++reader->levels > reader->max_levels)
        return error_set(reader->error, STEMMA_LIMIT, "the JSON is nested more than %u levels deep",
                         reader->max_levels);
    pack_nil(out);
    if ((is_array ? read_elements : read_members)(reader, &count)) return (int)reader->error->code;
    size_t end = out->size;
    (is_array ? pack_array : pack_map)(out, count);
    move_head(out, mark, end);
    reader->levels--;
    return 0;
}

static int read_value(struct reader *reader) {
    char first = peek(reader);
    return (first == '[' || first == '{' ? read_table : first == '"' ? read_string : read_word)(reader);
}

int json_to_packed(struct bytes text, unsigned max_levels, struct buffer *out, struct error *error) {
    const struct bytes order_mark = BYTES("\xef\xbb\xbf");
    if (text.size >= order_mark.size && memcmp(text.data, order_mark.data, order_mark.size) == 0)
        text = (struct bytes){text.data + order_mark.size, text.size - order_mark.size};
    if (text.size == 0) return error_set(error, STEMMA_BAD_VALUE, "bad JSON: the text is empty");
    if (text.size > MOST_BYTES) return error_set(error, STEMMA_LIMIT, "the JSON has more than 1 GiB");
    if (memchr(text.data, '\0', text.size))
        return error_set(error, STEMMA_BAD_VALUE, "bad JSON: the text has a NUL byte");
    struct reader reader = {text.data,  text.data,     text.data + text.size, .max_levels = max_levels,
                            .out = out, .error = error};
    size_t start = out->size;
    int rc = read_value(&reader);
    if (rc == 0 && peek(&reader)) rc = refuse(&reader, "the end of the text is expected");
    if (rc) out->size = start;
    buffer_free(&reader.members);
    return rc;
}
