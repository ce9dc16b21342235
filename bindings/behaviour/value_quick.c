/* msgpack-c's template takes longer to set up and to keep its place than a small message takes to read. So
 * this reads the usual forms. Each function gives the end of what it has read, or NULL at anything else. */
#include <endian.h>

#include "base/pack.h"
#include "behaviour/value_parts.h"

enum { QUICK_BYTES = 4096, QUICK_LEVELS = 6, QUICK_SLOTS = 2 * QUICK_LEVELS + 2 };

struct quick {
    lua_State *L;
    const struct values *values;
    const uint8_t *end;
};

static const uint8_t *quick_other(const struct quick *quick, const uint8_t *at, unsigned levels);

static inline const uint8_t *quick_string(const struct quick *quick, const uint8_t *at, size_t size) {
    if (size > (size_t)(quick->end - at)) return NULL;
    lua_pushlstring(quick->L, (const char *)at, size);
    return at + size;
}

static inline bool is_short_string(uint8_t head) { return (head & 0xe0) == PACK_SHORT_STRING; }

static inline const uint8_t *quick_value(const struct quick *quick, const uint8_t *at, unsigned levels) {
    if (at == quick->end) return NULL;
    if (is_short_string(*at)) return quick_string(quick, at + 1, *at & 0x1f);
    if (*at >= PACK_SHORT_MAP && *at < 0xe0) return quick_other(quick, at, levels);
    lua_pushinteger(quick->L, (int8_t)*at);
    return at + 1;
}

static const uint8_t *quick_map(const struct quick *quick, const uint8_t *at, int count, unsigned levels) {
    lua_createtable(quick->L, 0, count);
    for (; count; count--) {
        if (at == quick->end || !is_short_string(*at) || !(at = quick_string(quick, at + 1, *at & 0x1f)) ||
            !(at = quick_value(quick, at, levels)))
            return NULL;
        lua_rawset(quick->L, -3);
    }
    return at;
}

static const uint8_t *quick_array(const struct quick *quick, const uint8_t *at, int count, unsigned levels) {
    if (count > quick->end - at) return NULL;
    lua_createtable(quick->L, count, 0);
    value_set_mark(quick->L, quick->values, -1, MARK_LIST);
    for (int i = 1; i <= count; i++) {
        if (!(at = quick_value(quick, at, levels))) return NULL;
        lua_rawseti(quick->L, -2, i);
    }
    return at;
}

static const uint8_t *quick_other(const struct quick *quick, const uint8_t *at, unsigned levels) {
    lua_State *L = quick->L;
    uint8_t head = *at++;
    size_t left = (size_t)(quick->end - at);
    if (head < PACK_SHORT_STRING)
        return levels ? (head < PACK_SHORT_ARRAY ? quick_map : quick_array)(quick, at, head & 15, levels - 1)
                      : NULL;
    union {
        uint16_t half;
        uint32_t word;
        uint64_t bits;
        double number;
    } wide;
#define TAKE(field)                                                                                          \
    (left >= sizeof wide.field && (memcpy(&wide, at, sizeof wide.field), at += sizeof wide.field))
    if (head == PACK_FALSE || head == PACK_TRUE) {
        lua_pushboolean(L, head == PACK_TRUE);
    } else if (head == PACK_UINT8 && left) {
        lua_pushinteger(L, *at++);
    } else if (head == PACK_UINT16 && TAKE(half)) {
        lua_pushinteger(L, be16toh(wide.half));
    } else if (head == PACK_UINT32 && TAKE(word)) {
        lua_pushinteger(L, be32toh(wide.word));
    } else if (head == PACK_DOUBLE && TAKE(bits)) {
        wide.bits = be64toh(wide.bits);
        lua_pushnumber(L, wide.number);
    } else if (head == PACK_UINT64 && TAKE(bits) && be64toh(wide.bits) <= INT64_MAX) {
        lua_pushinteger(L, (lua_Integer)be64toh(wide.bits));
    } else if (head == PACK_STR8 && left) {
        return quick_string(quick, at + 1, *at);
    } else {
        return head == PACK_ARRAY16 && levels && TAKE(half)
                   ? quick_array(quick, at, be16toh(wide.half), levels - 1)
                   : NULL;
    }
#undef TAKE
    return at;
}

bool value_push_quickly(lua_State *L, const struct values *values, struct bytes packed) {
    const uint8_t *at = (const uint8_t *)packed.data;
    struct quick quick = {L, values, at + packed.size};
    int top = lua_gettop(L);
    bool is_table = (*at & 0xe0) == PACK_SHORT_MAP || *at == PACK_ARRAY16;
    if (packed.size > QUICK_BYTES || (is_table && !lua_checkstack(L, QUICK_SLOTS))) return false;
    if (quick_value(&quick, at, QUICK_LEVELS) == quick.end) return true;
    lua_settop(L, top);
    return false;
}
