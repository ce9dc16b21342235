#include "fuzz.h"

#include <glib.h>
#include <math.h>

#include "base/limits.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_one((struct bytes){(const char *)data, size});
    return 0;
}

struct bytes fuzz_take_line(struct bytes *input) {
    const char *newline = memchr(input->data, '\n', input->size);
    struct bytes line = {input->data, newline ? (size_t)(newline - input->data) : input->size};
    size_t taken = line.size + (newline != NULL);
    *input = (struct bytes){input->data + taken, input->size - taken};
    return line;
}

uint64_t fuzz_take_number(struct bytes *input, size_t size) {
    uint64_t number = 0;
    for (; size && input->size; size--, input->data++, input->size--)
        number = number << 8 | (unsigned char)input->data[0];
    return number;
}

int fuzz_checked(int rc, const struct error *error) {
    if (rc == 0) return 0;
    assert(rc == (int)error->code && (rc == STEMMA_BAD_VALUE || rc == STEMMA_LIMIT));
    assert(error->message[0] && g_utf8_validate(error->message, -1, NULL));
    for (const char *at = error->message; *at; at++) assert(!g_ascii_iscntrl(*at));
    return rc;
}

static bool same(const msgpack_object *a, const msgpack_object *b);

static bool has_pair(const msgpack_object_map *map, const msgpack_object_kv *pair) {
    for (uint32_t i = 0; i < map->size; i++)
        if (same(&map->ptr[i].key, &pair->key)) return same(&map->ptr[i].val, &pair->val);
    return false;
}

static bool same(const msgpack_object *a, const msgpack_object *b) {
    if (a->type != b->type) return false;
    if (a->type == MSGPACK_OBJECT_FLOAT64 && isnan(a->via.f64)) return isnan(b->via.f64);
    if (a->type != MSGPACK_OBJECT_ARRAY && a->type != MSGPACK_OBJECT_MAP) return msgpack_object_equal(*a, *b);
    bool is_array = a->type == MSGPACK_OBJECT_ARRAY;
    uint32_t count = is_array ? a->via.array.size : a->via.map.size;
    bool alike = count == (is_array ? b->via.array.size : b->via.map.size);
    for (uint32_t i = 0; alike && i < count; i++)
        alike = is_array ? same(&a->via.array.ptr[i], &b->via.array.ptr[i])
                         : has_pair(&b->via.map, &a->via.map.ptr[i]);
    return alike;
}

bool fuzz_same_value(struct bytes a, struct bytes b) {
    struct tree left, right;
    struct error error;
    assert(tree_parse(&left, a, LIMITS_MAX_LEVELS, &error) == 0);
    assert(tree_parse(&right, b, LIMITS_MAX_LEVELS, &error) == 0);
    bool alike = same(&left.root, &right.root);
    tree_free(&left);
    tree_free(&right);
    return alike;
}
