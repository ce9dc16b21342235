#include "base/tree.h"

#include <math.h>

struct builder {
    msgpack_zone *zone;
    unsigned levels, max_levels;
};

/* A container that is being filled knows how many entries it still waits for. */
struct node {
    msgpack_object object;
    uint32_t missing;
};

#define UNPACK_BUILDER struct builder
#define UNPACK_OBJECT struct node
#include "base/unpack.h"

enum { ZONE_CHUNK_BYTES = 1024 };

static inline int build_leaf(struct builder *builder, msgpack_object leaf, struct node *made) {
    (void)builder;
    *made = (struct node){.object = leaf};
    return UNPACK_OK;
}

static inline int build_nil(struct builder *builder, struct node *made) {
    return build_leaf(builder, (msgpack_object){.type = MSGPACK_OBJECT_NIL}, made);
}

static inline int build_flag(struct builder *builder, bool flag, struct node *made) {
    return build_leaf(builder, (msgpack_object){.type = MSGPACK_OBJECT_BOOLEAN, .via.boolean = flag}, made);
}

static inline int build_integer(struct builder *builder, int64_t integer, struct node *made) {
    return build_leaf(builder, tree_of_integer(integer), made);
}

static inline int build_float(struct builder *builder, double number, struct node *made) {
    return build_leaf(builder, (msgpack_object){.type = MSGPACK_OBJECT_FLOAT64, .via.f64 = number}, made);
}

static inline int build_string(struct builder *builder, struct bytes string, struct node *made) {
    return build_leaf(builder, tree_of_text(string), made);
}

static inline int build_extension(struct builder *builder, struct bytes extension, struct node *made) {
    (void)builder, (void)extension, (void)made;
    return UNPACK_EXTENSION;
}

static void *open_container(struct builder *builder, size_t size) {
    if (size == 0) return NULL;
    builder->levels++;
    if (!builder->zone) builder->zone = memory_checked(msgpack_zone_new(ZONE_CHUNK_BYTES));
    return memory_checked(msgpack_zone_malloc(builder->zone, size));
}

static inline int count_entry(struct builder *builder, struct node *container) {
    if (--container->missing == 0) builder->levels--;
    return UNPACK_OK;
}

static inline int build_array(struct builder *builder, uint32_t count, struct node *made) {
    if (builder->levels >= builder->max_levels) return UNPACK_TOO_DEEP;
    *made = (struct node){.object.type = MSGPACK_OBJECT_ARRAY, .missing = count};
    made->object.via.array =
        (msgpack_object_array){0, open_container(builder, count * sizeof(msgpack_object))};
    return UNPACK_OK;
}

static inline int build_item(struct builder *builder, struct node *array, struct node item) {
    msgpack_object_array *items = &array->object.via.array;
    items->ptr[items->size++] = item.object;
    return count_entry(builder, array);
}

static inline int build_map(struct builder *builder, uint32_t count, struct node *made) {
    if (builder->levels >= builder->max_levels) return UNPACK_TOO_DEEP;
    *made = (struct node){.object.type = MSGPACK_OBJECT_MAP, .missing = count};
    made->object.via.map =
        (msgpack_object_map){0, open_container(builder, count * sizeof(msgpack_object_kv))};
    return UNPACK_OK;
}

static inline int build_pair(struct builder *builder, struct node *map, struct node key, struct node item) {
    msgpack_object_type type = key.object.type;
    if (type == MSGPACK_OBJECT_NIL || type == MSGPACK_OBJECT_ARRAY || type == MSGPACK_OBJECT_MAP ||
        (type == MSGPACK_OBJECT_FLOAT64 && isnan(key.object.via.f64)))
        return UNPACK_BAD_KEY;
    msgpack_object_map *pairs = &map->object.via.map;
    pairs->ptr[pairs->size++] = (msgpack_object_kv){key.object, item.object};
    return count_entry(builder, map);
}

int tree_parse(struct tree *tree, struct bytes packed, unsigned max_levels, struct error *error) {
    *tree = (struct tree){.root.type = MSGPACK_OBJECT_NIL};
    if (packed.size == 0) return 0;
    struct builder builder = {.max_levels = max_levels};
    struct node root;
    enum unpack_status status = unpack_next(&builder, &packed, &root);
    tree->zone = builder.zone;
    if (status == UNPACK_OK && packed.size == 0) {
        tree->root = root.object;
        return 0;
    }
    tree_free(tree);
    if (status == UNPACK_TOO_DEEP)
        return error_set(error, STEMMA_LIMIT, "the value is nested more than %u levels deep", max_levels);
    return error_set(error, STEMMA_BAD_VALUE, "the MessagePack %s",
                     status == UNPACK_OK ? "has bytes after its value" : unpack_explain(status));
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

static int append(void *out, const char *data, size_t size) {
    buffer_append(out, data, size);
    return 0;
}

void tree_pack(struct buffer *out, const msgpack_object *object) {
    msgpack_packer packer;
    msgpack_packer_init(&packer, out, append);
    msgpack_pack_object(&packer, object ? *object : (msgpack_object){.type = MSGPACK_OBJECT_NIL});
}
