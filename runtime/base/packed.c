#include "base/packed.h"

#include <math.h>

#include "base/tree.h"

#define INLINE static inline __attribute__((always_inline))

const char *packed_explain(enum unpack_status status) {
    switch (status) {
    case UNPACK_TOO_DEEP: return "is nested too deeply";
    case UNPACK_CUT_SHORT: return "is cut short";
    case UNPACK_BIG_INTEGER: return "has an integer that does not fit in 64 signed bits";
    case UNPACK_BAD_KEY: return "has a key that is nil, NaN, an array or a map";
    case UNPACK_EXTENSION: return "has an extension type";
    default: return "is malformed";
    }
}

INLINE enum unpack_status read_text(struct bytes *rest, size_t size, msgpack_object *made) {
    if (size > rest->size) return UNPACK_CUT_SHORT;
    made->type = MSGPACK_OBJECT_STR;
    made->via.str = (msgpack_object_str){(uint32_t)size, rest->data};
    *rest = (struct bytes){rest->data + size, rest->size - size};
    return UNPACK_OK;
}

/* Every value takes a byte, so a count must fit in what is left. */
INLINE enum unpack_status read_table(const struct bytes *rest, bool is_map, size_t count,
                                     msgpack_object *made) {
    made->type = is_map ? MSGPACK_OBJECT_MAP : MSGPACK_OBJECT_ARRAY;
    if (is_map) made->via.map = (msgpack_object_map){(uint32_t)count, NULL};
    if (!is_map) made->via.array = (msgpack_object_array){(uint32_t)count, NULL};
    return count << is_map > rest->size ? UNPACK_CUT_SHORT : UNPACK_OK;
}

/* For the heads that a big-endian number follows: its width. */
INLINE unsigned width_after(uint8_t head) {
    if (head >= PACK_ARRAY16) return 2U << (head & 1);
    if (head >= PACK_STR8) return 1U << (head - PACK_STR8);
    if (head >= PACK_FLOAT) return head <= PACK_INT64 ? 1U << (head & 3) : 0;
    return head >= PACK_BIN8 && head <= PACK_BIN32 ? 1U << (head - PACK_BIN8) : 0;
}

INLINE enum unpack_status read_wide(struct bytes *rest, uint8_t head, msgpack_object *made) {
    unsigned width = width_after(head), unused = 64 - 8 * width;
    if (!width) return head < PACK_BIN8 ? UNPACK_MALFORMED : UNPACK_EXTENSION;
    if (width > rest->size) return UNPACK_CUT_SHORT;
    uint64_t word = 0;
    if (LIKELY(rest->size >= sizeof word)) memcpy(&word, rest->data, sizeof word);
    word = be64toh(word);
    for (unsigned i = 0; UNLIKELY(rest->size < sizeof word) && i < width; i++)
        word |= (uint64_t)(uint8_t)rest->data[i] << (56 - 8 * i);
    *rest = (struct bytes){rest->data + width, rest->size - width};
    uint64_t number = word >> unused;
    if (head >= PACK_ARRAY16) return read_table(rest, head > PACK_ARRAY32, number, made);
    if (head >= PACK_STR8 || head <= PACK_BIN32) return read_text(rest, number, made);
    if (head >= PACK_UINT8) {
        *made = tree_of_integer(head >= PACK_INT8 ? (int64_t)word >> unused : (int64_t)number);
        return head == PACK_UINT64 && number > INT64_MAX ? UNPACK_BIG_INTEGER : UNPACK_OK;
    }
    union {
        uint32_t bits;
        float number;
    } single = {(uint32_t)number};
    made->type = MSGPACK_OBJECT_FLOAT64;
    made->via.u64 = number;
    if (head == PACK_FLOAT) made->via.f64 = single.number;
    return UNPACK_OK;
}

INLINE enum unpack_status read_head(struct bytes *rest, msgpack_object *made) {
    if (rest->size == 0) return UNPACK_CUT_SHORT;
    uint8_t head = (uint8_t)*rest->data++;
    rest->size--;
    if (head >= PACK_SHORT_STRING && head < PACK_NIL) return read_text(rest, head & 31, made);
    if ((int8_t)head >= -32) {
        *made = tree_of_integer((int8_t)head);
        return UNPACK_OK;
    }
    if (head < PACK_SHORT_STRING) return read_table(rest, head < PACK_SHORT_ARRAY, head & 15, made);
    if (head != PACK_NIL && head != PACK_FALSE && head != PACK_TRUE) return read_wide(rest, head, made);
    made->type = head == PACK_NIL ? MSGPACK_OBJECT_NIL : MSGPACK_OBJECT_BOOLEAN;
    made->via.boolean = head == PACK_TRUE;
    return UNPACK_OK;
}

struct checker {
    struct bytes rest;
    const char *start;
    uint32_t *sizes;
};

static enum unpack_status check_values(struct checker *checker, size_t count, bool in_map, unsigned levels) {
    struct bytes rest = checker->rest;
    while (count--) {
        const char *start = rest.data;
        bool is_key = in_map & count;
        msgpack_object head;
        enum unpack_status status = read_head(&rest, &head);
        if (status) return status;
        if (head.type != MSGPACK_OBJECT_ARRAY && head.type != MSGPACK_OBJECT_MAP) {
            bool is_nan = head.type == MSGPACK_OBJECT_FLOAT64 && isnan(head.via.f64);
            if (is_key && (is_nan || head.type == MSGPACK_OBJECT_NIL)) return UNPACK_BAD_KEY;
            continue;
        }
        if (levels == 0) return UNPACK_TOO_DEEP;
        checker->rest = rest;
        status = check_values(checker, packed_count(&head), head.type == MSGPACK_OBJECT_MAP, levels - 1);
        if (status || is_key) return status ? status : UNPACK_BAD_KEY;
        rest = checker->rest;
        if (in_map && checker->sizes) checker->sizes[start - checker->start] = (uint32_t)(rest.data - start);
    }
    checker->rest = rest;
    return UNPACK_OK;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the checker writes through it. */
int packed_measure(struct bytes packed, unsigned max_levels, uint32_t *sizes, struct error *error) {
    if (packed.size > UINT32_MAX) return error_set(error, STEMMA_LIMIT, "the value has more than 4 GiB");
    struct checker checker = {packed, packed.data, sizes};
    enum unpack_status status = check_values(&checker, packed.size > 0, false, max_levels);
    if (status == UNPACK_OK && checker.rest.size == 0) return 0;
    if (status == UNPACK_TOO_DEEP)
        return error_set(error, STEMMA_LIMIT, "the value is nested more than %u levels deep", max_levels);
    return error_set(error, STEMMA_BAD_VALUE, "the MessagePack %s",
                     status == UNPACK_OK ? "has bytes after its value" : packed_explain(status));
}

int packed_check(struct bytes packed, unsigned max_levels, struct error *error) {
    return packed_measure(packed, max_levels, NULL, error);
}

msgpack_object packed_any_head(struct bytes *rest) {
    msgpack_object head = {0};
    struct bytes at = *rest;
    if (UNLIKELY(read_head(&at, &head))) {
        head.type = MSGPACK_OBJECT_NIL;
        at.size = 0;
    }
    *rest = at;
    return head;
}

msgpack_object packed_take(struct bytes *rest) {
    const char *start = rest->data;
    msgpack_object head = packed_head(rest);
    if (head.type != MSGPACK_OBJECT_ARRAY && head.type != MSGPACK_OBJECT_MAP) return head;
    struct bytes at = *rest;
    size_t left = packed_count(&head);
    while (left && read_head(&at, &head) == UNPACK_OK) left += packed_count(&head) - 1;
    *rest = (struct bytes){at.data, left ? 0 : at.size};
    if (left) return (msgpack_object){.type = MSGPACK_OBJECT_NIL};
    return (msgpack_object){.type = PACKED_FOLDED,
                            .via.ext = {.size = (uint32_t)(at.data - start), .ptr = start}};
}

struct packed_pairs packed_pairs(struct bytes map) {
    msgpack_object head = packed_head(&map);
    return (struct packed_pairs){map, head.type == MSGPACK_OBJECT_MAP ? head.via.map.size : 0};
}

bool packed_next_pair(struct packed_pairs *pairs, msgpack_object_kv *pair) {
    if (pairs->left == 0) return false;
    pairs->left--;
    pair->key = packed_take(&pairs->rest);
    pair->val = packed_take(&pairs->rest);
    return true;
}

msgpack_object packed_get(struct bytes map, const char *key) {
    struct bytes wanted = bytes_of(key);
    msgpack_object found = {.type = MSGPACK_OBJECT_NIL};
    msgpack_object_kv pair;
    for (struct packed_pairs pairs = packed_pairs(map); packed_next_pair(&pairs, &pair);)
        if (pair.key.type == MSGPACK_OBJECT_STR && bytes_equal(tree_text(&pair.key), wanted))
            found = pair.val;
    return found;
}

struct bytes packed_text(struct bytes map, const char *key) {
    msgpack_object found = packed_get(map, key);
    return tree_text(&found);
}

INLINE void put_head(struct buffer *out, const msgpack_object *head) {
    switch (head->type) {
    case MSGPACK_OBJECT_STR: pack_string(out, (struct bytes){head->via.str.ptr, head->via.str.size}); break;
    case MSGPACK_OBJECT_ARRAY: pack_array(out, head->via.array.size); break;
    case MSGPACK_OBJECT_MAP: pack_map(out, head->via.map.size); break;
    case MSGPACK_OBJECT_FLOAT64: pack_double(out, head->via.f64); break;
    case MSGPACK_OBJECT_BOOLEAN: pack_flag(out, head->via.boolean); break;
    case MSGPACK_OBJECT_NIL: pack_nil(out); break;
    default: pack_int64(out, head->via.i64);
    }
}

void packed_put(struct buffer *out, const msgpack_object *value) {
    if (value->type != PACKED_FOLDED) {
        put_head(out, value);
        return;
    }
    struct bytes rest = packed_unfold(value);
    buffer_reserve(out, rest.size);
    for (msgpack_object head; read_head(&rest, &head) == UNPACK_OK;) put_head(out, &head);
}
