/* Writes MessagePack onto a buffer: msgpack-c's own template, with the append inlined. */
#ifndef STEMMA_BASE_PACK_H
#define STEMMA_BASE_PACK_H

#include <msgpack.h>

#include "base/buffer.h"

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define msgpack_pack_inline_func(name) static inline void pack##name
#define msgpack_pack_user struct buffer *
#define msgpack_pack_append_buffer(user, data, size) buffer_append(user, data, size)
/* NOLINTEND(bugprone-macro-parentheses) */
#include <msgpack/pack_template.h>
/* That made pack_nil, _true, _false, _int64, _uint64, _double, _array, _map, and the heads _str and _bin. */

/* Heads of one byte, whose low bits are the size. */
enum { PACK_SHORT_MAP = 0x80, PACK_SHORT_ARRAY = 0x90, PACK_SHORT_STRING = 0xa0 };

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
    pack_close(out, mark, 0xc6, (uint32_t)(out->size - mark));
}
static inline void pack_close_array(struct buffer *out, size_t mark, size_t count) {
    pack_close(out, mark, 0xdd, (uint32_t)count);
}
static inline void pack_close_map(struct buffer *out, size_t mark, size_t count) {
    pack_close(out, mark, 0xdf, (uint32_t)count);
}

#endif
