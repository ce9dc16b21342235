#include "base/path.h"

#include <glib.h>

#include "base/limits.h"
#include "base/quote.h"

static inline bool starts_name(char c) { return g_ascii_isalpha(c) || c == '_'; }
static inline bool continues_name(char c) { return g_ascii_isalnum(c) || c == '_' || c == '-' || c == '.'; }
/* ASCII that an id holds as it is. */
static inline bool is_plain(char c) {
    return g_ascii_isgraph(c) && c != '%' && c != '/' && c != ':' && c != '?' && c != '#';
}

static inline struct bytes after(struct bytes text, size_t skipped) {
    return (struct bytes){text.data + skipped, text.size - skipped};
}

/* Each gives the size of the longest prefix of its kind. */
static inline size_t name_prefix(struct bytes text) {
    if (text.size == 0 || !starts_name(text.data[0])) return 0;
    size_t size = 1;
    while (size < text.size && continues_name(text.data[size])) size++;
    return size;
}

static inline size_t plain_prefix(struct bytes text) {
    size_t size = 0;
    while (size < text.size && is_plain(text.data[size])) size++;
    return size;
}

static inline size_t prefix_before(struct bytes text, char stop) {
    const char *found = text.size ? memchr(text.data, stop, text.size) : NULL;
    return found ? (size_t)(found - text.data) : text.size;
}

int path_check_name(struct bytes name, struct error *error) {
    if (name.size == 0) return error_set(error, STEMMA_BAD_VALUE, "the process name is empty");
    if (name.size > LIMITS_NAME_BYTES)
        return error_set(error, STEMMA_LIMIT, "a process name is longer than %d bytes", LIMITS_NAME_BYTES);
    if (name_prefix(name) == name.size) return 0;
    return error_set(
        error, STEMMA_BAD_VALUE,
        "%s is not a process name, which is a letter or \"_\", then letters, digits, \"_\", \"-\" "
        "and \".\"",
        quote_text(name).text);
}

void path_escape(struct bytes text, struct buffer *out) {
    static const char digits[] = "0123456789ABCDEF";
    if (text.size == 0) buffer_add(out, BYTES("%"));
    while (text.size) {
        unsigned char first = (unsigned char)text.data[0];
        size_t kept = first < 0x80 ? plain_prefix(text) : quote_printable(text);
        buffer_append(out, text.data, kept);
        if (kept == 0) buffer_append(out, (char[]){'%', digits[first >> 4], digits[first & 15]}, 3);
        text = after(text, kept ? kept : 1);
    }
}

void path_unescape(struct bytes id, struct buffer *out) {
    while (id.size) {
        size_t kept = prefix_before(id, '%');
        buffer_append(out, id.data, kept);
        id = after(id, kept);
        if (id.size < 3) return;
        char byte = (char)(g_ascii_xdigit_value(id.data[1]) * 16 + g_ascii_xdigit_value(id.data[2]));
        buffer_append(out, &byte, 1);
        id = after(id, 3);
    }
}

static int check_id(struct bytes id, struct error *error) {
    if (id.size == 0) return error_set(error, STEMMA_BAD_VALUE, "the id after \":\" is empty");
    if (bytes_equal(id, BYTES("%"))) return 0;
    for (size_t i = 0; i < id.size; i++) {
        gunichar character = g_utf8_get_char_validated(id.data + i, (gssize)(id.size - i));
        if (id.data[i] == '\0' || (g_unichar_validate(character) && g_unichar_iscntrl(character)))
            return error_set(error, STEMMA_BAD_VALUE,
                             "an id has a control character; stemma.path escapes it");
        if (id.data[i] != '%') continue;
        if (id.size - i < 3 || !g_ascii_isxdigit(id.data[i + 1]) || !g_ascii_isxdigit(id.data[i + 2]))
            return error_set(error, STEMMA_BAD_VALUE,
                             "an id has a bad escape: \"%%\" takes two hex digits, and is itself \"%%25\"");
    }
    return 0;
}

/* Appends the one spelling of a segment, with its slash. */
static int respell_segment(struct bytes segment, struct buffer *out, struct error *error) {
    if (segment.size == 0) return error_set(error, STEMMA_BAD_VALUE, "it has an empty segment");
    struct bytes name = {segment.data, prefix_before(segment, ':')};
    if (path_check_name(name, error)) return (int)error->code;
    buffer_add(out, BYTES("/"));
    buffer_add(out, name);
    if (name.size == segment.size) return 0;
    struct bytes id = after(segment, name.size + 1);
    if (check_id(id, error)) return (int)error->code;
    struct buffer text = {0};
    path_unescape(id, &text);
    buffer_add(out, BYTES(":"));
    path_escape(buffer_bytes(&text), out);
    buffer_free(&text);
    return 0;
}

static int respell(struct bytes text, unsigned max_segments, struct buffer *out, struct error *error) {
    if (text.size == 0) return error_set(error, STEMMA_BAD_VALUE, "it is empty");
    if (text.data[0] != '/')
        return error_set(error, STEMMA_BAD_VALUE, "it is relative, and must start with \"/\"");
    if (text.size == 1) return error_set(error, STEMMA_BAD_VALUE, "\"/\" alone names no instance");
    if (text.data[text.size - 1] == '/') return error_set(error, STEMMA_BAD_VALUE, "it has a trailing slash");
    size_t start = out->size;
    bool hopeless = text.size / 3 > LIMITS_PATH_BYTES; /* Even if it were nothing but needless escapes. */
    for (unsigned segments = 0; text.size && !hopeless; segments++) {
        if (segments == max_segments)
            return error_set(error, STEMMA_LIMIT, "it has more than %u segments", max_segments);
        struct bytes segment = {text.data + 1, prefix_before(after(text, 1), '/')};
        if (respell_segment(segment, out, error)) return (int)error->code;
        text = after(text, segment.size + 1);
    }
    if (hopeless || out->size - start > LIMITS_PATH_BYTES)
        return error_set(error, STEMMA_LIMIT, "it is longer than %d bytes", LIMITS_PATH_BYTES);
    return 0;
}

/* Whether this is a good path with nothing to escape, as nearly all are. */
static inline bool is_plain_path(struct bytes text, unsigned max_segments) {
    if (text.size == 0 || text.size > LIMITS_PATH_BYTES) return false;
    for (unsigned segments = 0; text.size; segments++) {
        if (segments == max_segments || text.data[0] != '/') return false;
        size_t name_size = name_prefix(after(text, 1));
        if (name_size == 0 || name_size > LIMITS_NAME_BYTES) return false;
        text = after(text, name_size + 1);
        if (text.size == 0 || text.data[0] != ':') continue;
        size_t id_size = plain_prefix(after(text, 1));
        if (id_size == 0) return false;
        text = after(text, id_size + 1);
    }
    return true;
}

int path_parse(struct bytes text, unsigned max_segments, struct buffer *out, struct error *error) {
    if (LIKELY(is_plain_path(text, max_segments))) {
        buffer_add(out, text);
        return 0;
    }
    size_t start = out->size;
    if (respell(text, max_segments, out, error) == 0) return 0;
    out->size = start;
    return error_prefix(error, "bad path %s", quote_text(text).text);
}

struct bytes path_parent(struct bytes path) {
    const char *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
    return (struct bytes){path.data, slash ? (size_t)(slash - path.data) : 0};
}

struct bytes path_segment(struct bytes path) {
    const char *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
    return slash ? after(path, (size_t)(slash - path.data) + 1) : path;
}

struct bytes path_process(struct bytes path) {
    struct bytes segment = path_segment(path);
    return (struct bytes){segment.data, prefix_before(segment, ':')};
}

struct bytes path_id(struct bytes path) {
    struct bytes segment = path_segment(path);
    size_t name_size = prefix_before(segment, ':');
    return name_size < segment.size ? after(segment, name_size + 1) : NO_BYTES;
}

size_t path_descend(struct bytes path, size_t prefix_size) {
    if (prefix_size >= path.size) return path.size;
    return prefix_size + 1 + prefix_before(after(path, prefix_size + 1), '/');
}

unsigned path_depth(struct bytes path) {
    unsigned depth = 0;
    for (size_t i = 0; i < path.size; i++) depth += path.data[i] == '/';
    return depth;
}

struct bytes path_beyond_bridges(struct bytes path) {
    for (;;) {
        struct bytes root = {path.data, path_descend(path, 0)}, process = path_process(root);
        bool is_bridge =
            bytes_equal(process, BYTES(PATH_NEAR_BRIDGE)) || bytes_equal(process, BYTES(PATH_FAR_BRIDGE));
        if (!is_bridge || root.size == path.size) return path;
        path = after(path, root.size);
    }
}
