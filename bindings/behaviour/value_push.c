/* Decodes MessagePack straight onto the Lua stack. */
#include <limits.h>
#include <math.h>

#include "behaviour/value_parts.h"

/* What the template keeps of a value: FIT_KEY, or anything else for one that can be no key. An array
 * keeps its next index there. */
enum { FIT_KEY, UNFIT_KEY };
enum { LARGE_BYTES = 256 << 10 }; /* Less makes some 20 MB at most, and is not worth a look ahead. */

#define UNPACK_BUILDER struct value_reader
#define UNPACK_OBJECT uint32_t
#include "base/unpack.h"

static inline int made_as(uint32_t *made, uint32_t kind) {
    *made = kind;
    return UNPACK_OK;
}

static inline int build_nil(struct value_reader *builder, uint32_t *made) {
    lua_pushlightuserdata(builder->L, NULL);
    return made_as(made, UNFIT_KEY);
}

static inline int build_flag(struct value_reader *builder, bool flag, uint32_t *made) {
    lua_pushboolean(builder->L, flag);
    return made_as(made, FIT_KEY);
}

static inline int build_integer(struct value_reader *builder, int64_t integer, uint32_t *made) {
    lua_pushinteger(builder->L, integer);
    return made_as(made, FIT_KEY);
}

static inline int build_float(struct value_reader *builder, double number, uint32_t *made) {
    lua_pushnumber(builder->L, number);
    return made_as(made, isnan(number) ? UNFIT_KEY : FIT_KEY);
}

static inline int build_string(struct value_reader *builder, struct bytes string, uint32_t *made) {
    lua_pushlstring(builder->L, string.data, string.size);
    return made_as(made, FIT_KEY);
}

static inline int build_extension(struct value_reader *builder, struct bytes extension, uint32_t *made) {
    if (!builder->resolve || !builder->resolve(builder, extension)) return UNPACK_EXTENSION;
    return made_as(made, UNFIT_KEY);
}

static inline int build_table(struct value_reader *builder, uint32_t items, uint32_t pairs) {
    if (items > INT_MAX || pairs > INT_MAX) return UNPACK_MALFORMED;
    value_need_stack(builder->L, 4);
    lua_createtable(builder->L, (int)items, (int)pairs);
    builder->tables++;
    return UNPACK_OK;
}

static inline int build_array(struct value_reader *builder, uint32_t count, uint32_t *made) {
    int status = build_table(builder, count, 0);
    if (status == UNPACK_OK) value_set_mark(builder->L, builder->values, -1, MARK_LIST);
    *made = 1;
    return status;
}

static inline int build_item(struct value_reader *builder, uint32_t *array, uint32_t item) {
    (void)item;
    lua_rawseti(builder->L, -2, (*array)++);
    return UNPACK_OK;
}

static inline int build_map(struct value_reader *builder, uint32_t count, uint32_t *made) {
    *made = UNFIT_KEY;
    return build_table(builder, 0, count);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): unpack.h fixes the signature. */
static inline int build_pair(struct value_reader *builder, uint32_t *map, uint32_t key, uint32_t item) {
    (void)map, (void)item;
    if (key != FIT_KEY) return UNPACK_BAD_KEY;
    lua_rawset(builder->L, -3);
    return UNPACK_OK;
}

const char *value_read(struct value_reader *reader, struct bytes *input) {
    if (input->size && (unsigned char)input->data[0] == 0xc0) { /* Only inside a table is nil stemma.null. */
        lua_pushnil(reader->L);
        *input = (struct bytes){input->data + 1, input->size - 1};
        return NULL;
    }
    uint32_t made;
    enum unpack_status status = unpack_next(reader, input, &made);
    return LIKELY(status == UNPACK_OK) ? NULL : packed_explain(status);
}

/* Strings are left out, since equal ones may be shared. */
static int64_t least_bytes(struct bytes packed) {
    int64_t bytes = 0;
    while (packed.size) {
        msgpack_object head = packed_head(&packed);
        if (head.type == MSGPACK_OBJECT_ARRAY)
            bytes += VALUE_TABLE_BYTES + VALUE_ITEM_BYTES * (int64_t)head.via.array.size;
        if (head.type == MSGPACK_OBJECT_MAP)
            bytes += VALUE_TABLE_BYTES + VALUE_PAIR_BYTES * (int64_t)head.via.map.size;
    }
    return bytes;
}

void value_push(lua_State *L, const struct values *values, struct bytes packed) {
    if (packed.size == 0) {
        lua_pushnil(L);
        return;
    }
    if (LIKELY(value_push_quickly(L, values, packed))) return;
    if (packed.size >= LARGE_BYTES && values->foresee) values->foresee(L, least_bytes(packed));
    struct value_reader reader = {.L = L, .values = values};
    const char *fault = value_read(&reader, &packed);
    if (UNLIKELY(fault || packed.size))
        value_raise(L, STEMMA_BAD_VALUE, "the MessagePack %s", fault ? fault : "has bytes after its value");
}
