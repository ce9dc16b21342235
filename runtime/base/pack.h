/* Writes MessagePack onto a buffer: msgpack-c's own template, with the append inlined. */
#ifndef STEMMA_BASE_PACK_H
#define STEMMA_BASE_PACK_H

#include <endian.h>
#include <msgpack.h>

#include "base/buffer.h"

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define msgpack_pack_inline_func(name) static inline void pack##name
#define msgpack_pack_user struct buffer *
#define msgpack_pack_append_buffer(user, data, size) buffer_append(user, data, size)
/* NOLINTEND(bugprone-macro-parentheses) */
#include <msgpack/pack_template.h>
/* That made pack_nil, _true, _false, _int64, _uint64, _double, _array, _map, and the heads _str and _bin. */

/* The first byte of a value. The first three have the size in their low bits, and widths double within a
 * kind. */
enum pack_head {
    PACK_SHORT_MAP = 0x80,
    PACK_SHORT_ARRAY = 0x90,
    PACK_SHORT_STRING = 0xa0,
    PACK_NIL = 0xc0,
    PACK_FALSE = 0xc2,
    PACK_TRUE,
    PACK_BIN8,
    PACK_BIN16,
    PACK_BIN32,
    PACK_FLOAT = 0xca,
    PACK_DOUBLE,
    PACK_UINT8,
    PACK_UINT16,
    PACK_UINT32,
    PACK_UINT64,
    PACK_INT8,
    PACK_INT64 = 0xd3,
    PACK_STR8 = 0xd9,
    PACK_STR16,
    PACK_STR32,
    PACK_ARRAY16,
    PACK_ARRAY32,
};

#define PACKED_NIL BYTES("\xc0")
#define PACKED_FALSE BYTES("\xc2")
#define PACKED_TRUE BYTES("\xc3")

static inline void pack_flag(struct buffer *out, bool flag) {
    if (flag) pack_true(out);
    if (!flag) pack_false(out);
}
/* Inside the runtime every Lua string is a `str`, whatever its bytes. */
static inline void pack_string(struct buffer *out, struct bytes string) {
    if (string.size >= 32) {
        pack_str(out, string.size);
        buffer_add(out, string);
        return;
    }
    char *at = buffer_reserve(out, 1 + string.size);
    out->size += 1 + string.size;
    *at = (char)(PACK_SHORT_STRING | string.size);
    bytes_put_short(at + 1, string);
}
static inline void pack_text(struct buffer *out, const char *text) { pack_string(out, bytes_of(text)); }
static inline void pack_blob(struct buffer *out, struct bytes blob) {
    pack_bin(out, blob.size);
    buffer_add(out, blob);
}
/* A value that is packed already. No bytes stand for nil. */
static inline void pack_packed(struct buffer *out, struct bytes packed) {
    if (packed.size == 0) pack_nil(out);
    buffer_add(out, packed);
}

/* What pack_uint64 appends, for a run of them, with one check for room. */
static inline __attribute__((always_inline)) void pack_numbers(struct buffer *out, const uint64_t *numbers,
                                                               size_t count) {
    char *at = buffer_reserve(out, count * (1 + sizeof *numbers));
#pragma GCC unroll 12
    for (size_t i = 0; i < count; i++) {
        uint64_t number = numbers[i];
        if (number < 128) {
            *at++ = (char)number;
            continue;
        }
        unsigned order = (number > UINT8_MAX) + (number > UINT16_MAX) + (number > UINT32_MAX),
                 width = 1U << order;
        uint64_t word = htobe64(number << (64 - 8 * width));
        *at = (char)(PACK_UINT8 + order);
        memcpy(at + 1, &word, sizeof word);
        at += 1 + width;
    }
    out->size = (size_t)(at - out->data);
}
#define PACK_NUMBERS(out, ...)                                                                               \
    pack_numbers(out, (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))

/* For a blob, array or map whose size is known only afterwards: pack_open leaves room for the widest
 * head and returns a mark, and one of the others fills it in. */
static inline size_t pack_open(struct buffer *out) {
    buffer_reserve(out, 5);
    out->size += 5;
    return out->size;
}
static inline void pack_close(struct buffer *out, size_t mark, unsigned char type, uint32_t count) {
    out->data[mark - 5] = (char)type;
    _msgpack_store32(out->data + mark - 4, count);
}
static inline void pack_close_blob(struct buffer *out, size_t mark) {
    pack_close(out, mark, PACK_BIN32, (uint32_t)(out->size - mark));
}
static inline void pack_close_array(struct buffer *out, size_t mark, size_t count) {
    pack_close(out, mark, PACK_ARRAY32, (uint32_t)count);
}
static inline void pack_close_map(struct buffer *out, size_t mark, size_t count) {
    pack_close(out, mark, 0xdf, (uint32_t)count);
}

#endif
