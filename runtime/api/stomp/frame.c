#include "api/stomp/frame.h"

#include <glib.h>

#include "base/quote.h"

/* Each character, and the letter that stands for it after a backslash. Only 1.2 has the last. */
static const char plain[] = "\\:\n\r", letters[] = "\\cnr";

static size_t escape_count(enum stomp_version version) { return version == STOMP_1_2 ? 4 : 3; }

struct bytes frame_trim(struct bytes text) {
    while (text.size && text.data[0] == ' ') text.data++, text.size--;
    while (text.size && text.data[text.size - 1] == ' ') text.size--;
    return text;
}

bool frame_take(struct bytes *text, const char *prefix) {
    size_t size = strlen(prefix);
    if (text->size < size || memcmp(text->data, prefix, size) != 0) return false;
    *text = (struct bytes){text->data + size, text->size - size};
    return true;
}

bool frame_take_number(struct bytes *text, uint64_t *number) {
    const char *start = text->data;
    for (*number = 0; text->size && g_ascii_isdigit(text->data[0]); text->data++, text->size--)
        *number = *number * 10 + (uint64_t)(text->data[0] - '0');
    return text->data != start;
}

bool frame_number(struct bytes text, int64_t *number) {
    uint64_t found = 0;
    text = frame_trim(text);
    bool valid = text.size <= 18 && frame_take_number(&text, &found) && text.size == 0;
    *number = (int64_t)found;
    return valid;
}

int frame_flag(const struct frame *frame, const char *name, bool *flag, struct error *error) {
    struct bytes text = frame_find(frame, bytes_of(name));
    if (!text.data) return 0;
    *flag = text.size == 4 && g_ascii_strncasecmp(text.data, "true", 4) == 0; /* Python writes True. */
    if (*flag || (text.size == 5 && g_ascii_strncasecmp(text.data, "false", 5) == 0)) return 0;
    return error_set(error, STEMMA_BAD_VALUE, "%s: expected true or false, got %s", name,
                     quote_text(text).text);
}

static struct bytes line_between(const char *start, const char *newline) {
    return (struct bytes){start, (size_t)(newline - start) - (newline > start && newline[-1] == '\r')};
}

static int refuse_size(size_t most_body_bytes, struct error *error) {
    return error_set(error, STEMMA_LIMIT, "the frame's body is over %zu bytes", most_body_bytes);
}

static int measure_declared(struct frame_progress *progress, const char *head, size_t most_body_bytes,
                            struct error *error) {
    const struct bytes name = BYTES("\ncontent-length:");
    const char *found = memmem(head, progress->head_size, name.data, name.size);
    if (!found) return 0;
    struct bytes text = line_between(found + name.size, rawmemchr(found + name.size, '\n'));
    int64_t size;
    if (!frame_number(text, &size))
        return error_set(error, STEMMA_BAD_VALUE, "content-length: expected a number, got %s",
                         quote_text(text).text);
    if ((size_t)size > most_body_bytes) return refuse_size(most_body_bytes, error);
    progress->total_size = progress->head_size + (size_t)size + 1;
    return 0;
}

static int measure_head(struct frame_progress *progress, struct bytes input, struct error *error) {
    size_t from = progress->searched;
    size_t end = input.size < FRAME_MAX_HEAD_BYTES ? input.size : FRAME_MAX_HEAD_BYTES;
    while (!progress->head_size && progress->searched < end) {
        const char *newline = memchr(input.data + progress->searched, '\n', end - progress->searched);
        progress->searched = newline ? (size_t)(newline - input.data) + 1 : end;
        if (!newline) break;
        if (line_between(input.data + progress->line_start, newline).size == 0)
            progress->head_size = progress->searched;
        progress->line_start = progress->searched;
    }
    if (memchr(input.data + from, 0, progress->searched - from))
        return error_set(error, STEMMA_BAD_VALUE, "the frame ends before the blank line after its headers");
    if (progress->head_size || end < FRAME_MAX_HEAD_BYTES) return 0;
    return error_set(error, STEMMA_LIMIT, "the frame's headers are over %d bytes", FRAME_MAX_HEAD_BYTES);
}

int frame_measure(struct frame_progress *progress, struct bytes input, size_t most_body_bytes, bool *whole,
                  struct error *error) {
    *whole = false;
    if (!progress->head_size) {
        int rc = measure_head(progress, input, error);
        if (rc || !progress->head_size) return rc;
        if ((rc = measure_declared(progress, input.data, most_body_bytes, error))) return rc;
    }
    if (!progress->total_size) {
        const char *end = memchr(input.data + progress->searched, 0, input.size - progress->searched);
        progress->searched = end ? (size_t)(end - input.data) : input.size;
        if (progress->searched - progress->head_size > most_body_bytes)
            return refuse_size(most_body_bytes, error);
        if (!end) return 0;
        progress->total_size = progress->searched + 1;
    }
    *whole = input.size >= progress->total_size;
    if (!*whole || input.data[progress->total_size - 1] == 0) return 0;
    return error_set(error, STEMMA_BAD_VALUE, "the frame does not end where its content-length says");
}

static int unescape(struct bytes *text, enum stomp_version version, struct error *error) {
    char *to = memchr(text->data, '\\', text->size);
    if (!to) return 0;
    for (const char *from = to, *end = text->data + text->size; from < end; from++) {
        if (*from != '\\') {
            *to++ = *from;
            continue;
        }
        const char *letter = from + 1 < end ? memchr(letters, from[1], escape_count(version)) : NULL;
        if (!letter)
            return error_set(error, STEMMA_BAD_VALUE,
                             "a header has an escape that STOMP does not define, at %s",
                             quote_text((struct bytes){from, (size_t)(end - from)}).text);
        *to++ = plain[letter - letters];
        from++;
    }
    text->size = (size_t)(to - text->data);
    return 0;
}

static int read_header(struct frame *frame, struct bytes line, enum stomp_version version,
                       struct error *error) {
    const char *colon = memchr(line.data, ':', line.size);
    if (!colon || colon == line.data)
        return error_set(error, STEMMA_BAD_VALUE, "expected a header, NAME:VALUE, got %s",
                         quote_text(line).text);
    size_t name_size = (size_t)(colon - line.data);
    struct header header = {{line.data, name_size}, {colon + 1, line.size - name_size - 1}};
    if (version == STOMP_1_0)
        header.value = frame_trim(header.value);
    else if (unescape(&header.name, version, error) || unescape(&header.value, version, error))
        return (int)error->code;
    if (frame_find(frame, header.name).data) return 0;
    if (frame->header_count == FRAME_MAX_HEADERS)
        return error_set(error, STEMMA_LIMIT, "the frame has more than %d headers", FRAME_MAX_HEADERS);
    frame->headers[frame->header_count++] = header;
    return 0;
}

int frame_read(struct frame *frame, char *input, const struct frame_progress *progress,
               enum stomp_version version, struct error *error) {
    const char *newline = rawmemchr(input, '\n');
    frame->command = line_between(input, newline);
    frame->body = (struct bytes){input + progress->head_size, progress->total_size - progress->head_size - 1};
    frame->header_count = 0;
    for (;;) {
        const char *start = newline + 1;
        newline = rawmemchr(start, '\n');
        if (newline + 1 == frame->body.data) return 0;
        int rc = read_header(frame, line_between(start, newline), version, error);
        if (rc) return rc;
    }
}

struct bytes frame_find(const struct frame *frame, struct bytes name) {
    for (unsigned i = 0; i < frame->header_count; i++)
        if (bytes_equal(frame->headers[i].name, name)) return frame->headers[i].value;
    return (struct bytes){0};
}

/* What a version cannot write becomes a space, or a user's text could end the header or the frame. */
static void add_escaped(struct buffer *out, enum stomp_version version, struct bytes text, bool is_name) {
    char *to = buffer_reserve(out, 2 * text.size);
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        bool breaks = c == 0 || c == '\n' || c == '\r';
        const char *special = NULL;
        if (UNLIKELY(breaks || c == ':' || c == '\\') && version != STOMP_1_0)
            special = memchr(plain, c, escape_count(version));
        if (special) *to++ = '\\';
        *to++ = (char)(special ? letters[special - plain] : breaks || (is_name && c == ':') ? ' ' : c);
    }
    out->size = (size_t)(to - out->data);
}

void frame_put(struct buffer *out, enum stomp_version version, struct bytes name, struct bytes value) {
    add_escaped(out, version, name, true);
    buffer_add(out, BYTES(":"));
    add_escaped(out, version, value, false);
    buffer_add(out, BYTES("\n"));
}

void frame_add_number(struct buffer *out, uint64_t number) {
    char digits[20], *first = digits + sizeof digits;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    buffer_append(out, first, (size_t)(digits + sizeof digits - first));
}

void frame_put_number(struct buffer *out, struct bytes name, uint64_t number) {
    buffer_add(out, name);
    buffer_add(out, BYTES(":"));
    frame_add_number(out, number);
    buffer_add(out, BYTES("\n"));
}

void frame_finish(struct buffer *out, struct bytes body) {
    if (body.size) frame_put_number(out, BYTES("content-length"), body.size);
    buffer_add(out, BYTES("\n"));
    buffer_add(out, body);
    buffer_add(out, BYTES("\0"));
}
