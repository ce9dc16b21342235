#include "base/tree.h"

enum { ZONE_CHUNK_BYTES = 1024 };

static void *make_room(struct tree *tree, size_t size) {
    if (size == 0) return NULL;
    if (!tree->zone) tree->zone = memory_checked(msgpack_zone_new(ZONE_CHUNK_BYTES));
    return memory_checked(msgpack_zone_malloc(tree->zone, size));
}

static void build(struct tree *tree, struct bytes *rest, msgpack_object *made) {
    *made = packed_head(rest);
    if (made->type == MSGPACK_OBJECT_ARRAY) {
        msgpack_object_array *items = &made->via.array;
        items->ptr = make_room(tree, items->size * sizeof *items->ptr);
        for (uint32_t i = 0; i < items->size; i++) build(tree, rest, &items->ptr[i]);
    } else if (made->type == MSGPACK_OBJECT_MAP) {
        msgpack_object_map *pairs = &made->via.map;
        pairs->ptr = make_room(tree, pairs->size * sizeof *pairs->ptr);
        for (uint32_t i = 0; i < pairs->size; i++) {
            pairs->ptr[i].key = packed_head(rest);
            build(tree, rest, &pairs->ptr[i].val);
        }
    }
}

int tree_parse(struct tree *tree, struct bytes packed, unsigned max_levels, struct error *error) {
    *tree = (struct tree){.root.type = MSGPACK_OBJECT_NIL};
    int rc = packed_check(packed, max_levels, error);
    if (rc == 0) build(tree, &packed, &tree->root);
    return rc;
}

void tree_free(struct tree *tree) {
    if (tree->zone) msgpack_zone_free(tree->zone);
    *tree = (struct tree){.root.type = MSGPACK_OBJECT_NIL};
}

const msgpack_object *tree_get(const msgpack_object *map, const char *key) {
    if (!map || map->type != MSGPACK_OBJECT_MAP) return NULL;
    struct bytes wanted = bytes_of(key);
    /* From the end: of equal keys the last counts, as it does once the map is a Lua table. */
    for (uint32_t i = map->via.map.size; i-- > 0;) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (pair->key.type == MSGPACK_OBJECT_STR && bytes_equal(tree_text(&pair->key), wanted))
            return pair->val.type == MSGPACK_OBJECT_NIL ? NULL : &pair->val;
    }
    return NULL;
}

struct bytes tree_text(const msgpack_object *object) {
    if (!object || object->type != MSGPACK_OBJECT_STR) return NO_BYTES;
    return (struct bytes){object->via.str.ptr, object->via.str.size};
}

int64_t tree_integer(const msgpack_object *object, int64_t fallback) {
    return tree_is_integer(object) ? object->via.i64 : fallback;
}

bool tree_flag(const msgpack_object *object) {
    return object && object->type == MSGPACK_OBJECT_BOOLEAN && object->via.boolean;
}

void tree_pack(struct buffer *out, const msgpack_object *object) {
    packed_put(out, object ? object : &(msgpack_object){.type = MSGPACK_OBJECT_NIL});
    for (uint32_t i = 0; object && object->type == MSGPACK_OBJECT_ARRAY && i < object->via.array.size; i++)
        tree_pack(out, &object->via.array.ptr[i]);
    for (uint32_t i = 0; object && object->type == MSGPACK_OBJECT_MAP && i < object->via.map.size; i++) {
        tree_pack(out, &object->via.map.ptr[i].key);
        tree_pack(out, &object->via.map.ptr[i].val);
    }
}
