#include "api/answer.h"

struct tree answer_parse(struct bytes packed) {
    struct tree tree;
    struct error malformed;
    if (tree_parse(&tree, packed, ANSWER_LEVELS, &malformed)) tree_parse(&tree, NO_BYTES, 1, &malformed);
    return tree;
}

bool answer_has_code(struct bytes packed, enum error_code code) {
    return bytes_equal(packed_text(packed, "code"), bytes_of(error_name(code))) &&
           !packed_has(packed, "source");
}

size_t answer_copy_fields(struct buffer *out, const msgpack_object *map, const char *except) {
    size_t count = 0;
    for (uint32_t i = 0; map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (except && bytes_equal(tree_text(&pair->key), bytes_of(except))) continue;
        tree_pack(out, &pair->key);
        tree_pack(out, &pair->val);
        count++;
    }
    return count;
}

void answer_set(struct buffer *map, const char *key, const msgpack_object *value) {
    struct buffer out = {0};
    size_t mark = pack_open(&out), count = 0;
    msgpack_object_kv pair;
    for (struct packed_pairs pairs = packed_pairs(buffer_bytes(map)); packed_next_pair(&pairs, &pair);) {
        if (bytes_equal(tree_text(&pair.key), bytes_of(key))) continue;
        packed_put(&out, &pair.key);
        packed_put(&out, &pair.val);
        count++;
    }
    if (value) {
        pack_text(&out, key);
        tree_pack(&out, value);
    }
    pack_close_map(&out, mark, count + (value != NULL));
    buffer_free(map);
    *map = out;
}
