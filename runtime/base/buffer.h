/* Borrowed bytes, and a growing buffer that owns them. A zeroed one of either is empty. */
#ifndef STEMMA_BASE_BUFFER_H
#define STEMMA_BASE_BUFFER_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"

struct bytes {
    const char *data; /* Not terminated. */
    size_t size;
};

struct buffer {
    char *data;
    size_t size, capacity;
};

#define BYTES(literal) ((struct bytes){literal, sizeof(literal) - 1})
#define NO_BYTES ((struct bytes){"", 0})
/* The two arguments of a "%.*s". */
#define BYTES_ARGS(b) (int)(b).size, (b).data

static inline struct bytes bytes_of(const char *text) { return (struct bytes){text, strlen(text)}; }
/* Names and most paths are so short that calling memcmp would take longer than comparing them. */
static inline bool bytes_match(const char *a, const char *b, size_t size) {
#define BOTH_ENDS_MATCH(width)                                                                               \
    (!memcmp(a, b, width) && !memcmp(a + size - (width), b + size - (width), width))
    if (__builtin_constant_p(size) || size > 32) return size == 0 || memcmp(a, b, size) == 0;
    if (size >= 8) return size >= 16 ? BOTH_ENDS_MATCH(16) : BOTH_ENDS_MATCH(8);
    if (size >= 2) return size >= 4 ? BOTH_ENDS_MATCH(4) : BOTH_ENDS_MATCH(2);
    return size == 0 || *a == *b;
#undef BOTH_ENDS_MATCH
}
static inline bool bytes_equal(struct bytes a, struct bytes b) {
    return a.size == b.size && bytes_match(a.data, b.data, b.size);
}
/* memcpy for at most 32 bytes, as two moves that may overlap: less than the call would take. */
static inline __attribute__((always_inline)) void bytes_put_short(char *to, struct bytes from) {
#define PUT_BOTH_ENDS(width)                                                                                 \
    (memcpy(to, from.data, width), memcpy(to + from.size - (width), from.data + from.size - (width), width))
    if (from.size >= 8) {
        from.size >= 16 ? PUT_BOTH_ENDS(16) : PUT_BOTH_ENDS(8);
    } else if (from.size >= 2) {
        from.size >= 4 ? PUT_BOTH_ENDS(4) : PUT_BOTH_ENDS(2);
    } else if (from.size) {
        *to = *from.data;
    }
#undef PUT_BOTH_ENDS
}
int bytes_compare(struct bytes a, struct bytes b);
/* A terminated copy, which the caller frees. */
char *bytes_copy(struct bytes bytes);
/* The same with its size. */
static inline struct bytes bytes_own(struct bytes bytes) {
    return (struct bytes){bytes_copy(bytes), bytes.size};
}
/* Takes what comes before the first `separator` off the front, and that too; without one, all of it. */
static inline struct bytes bytes_cut(struct bytes *rest, char separator) {
    const char *found = memchr(rest->data, separator, rest->size);
    struct bytes part = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    size_t taken = part.size + (found != NULL);
    *rest = (struct bytes){rest->data + taken, rest->size - taken};
    return part;
}

void buffer_grow(struct buffer *buffer, size_t more);
/* Room for `more` bytes at the end, not yet counted in the size. */
static inline char *buffer_reserve(struct buffer *buffer, size_t more) {
    if (UNLIKELY(buffer->capacity - buffer->size < more || !buffer->data)) buffer_grow(buffer, more);
    return buffer->data + buffer->size;
}
static inline void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    if (size == 0) return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}
static inline void buffer_add(struct buffer *buffer, struct bytes bytes) {
    buffer_append(buffer, bytes.data, bytes.size);
}
static inline struct bytes buffer_bytes(const struct buffer *buffer) {
    return (struct bytes){buffer->data ? buffer->data : "", buffer->size};
}
/* Appends, and leaves a terminator behind the end. */
__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *buffer, const char *format, ...);
void buffer_add_decimal(struct buffer *buffer, uint64_t number);
void buffer_free(struct buffer *buffer);
static inline void buffer_swap(struct buffer *a, struct buffer *b) {
    struct buffer first = *a;
    *a = *b;
    *b = first;
}
/* Empties a buffer that is reused, and gives back what one large use made it hold. */
static inline void buffer_recycle(struct buffer *buffer) {
    if (UNLIKELY(buffer->capacity > (4 << 20))) buffer_free(buffer);
    buffer->size = 0;
}

#endif
