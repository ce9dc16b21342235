/* The quick walk that packs a value. It only notices that something is wrong; value_trace.c says what. */
#include "base/hash.h"
#include "base/pack.h"
#include "behaviour/value_parts.h"

enum {
    MEMO_SLOTS = 128,
    MEMO_MIN_BYTES = 512,
    LEVEL_STACK_SLOTS = 6,
};

/* Stored hashes depend on these numbers. */
enum tag { TAG_NIL = 1, TAG_FALSE, TAG_TRUE, TAG_INTEGER, TAG_FLOAT, TAG_ARRAY, TAG_MAP };

/* A large table that is packed already. Copying its bytes when it is met again takes a few shared tables
 * that would unfold without end to the size limit in milliseconds. */
struct memo {
    const void *table;
    size_t start, size;
    uint64_t hash;
    unsigned height;
};

struct packer {
    lua_State *L;
    const struct values *values;
    struct buffer *out;
    size_t end; /* The size that `out` may reach. */
    bool hashing;
    uint64_t hash;            /* Of the value packed last. */
    unsigned levels, deepest; /* How many tables are open, and the most since the innermost was opened. */
    size_t memo_end;          /* Where the newest memo ends. While it is 0, `memos` is not set up. */
    struct memo memos[MEMO_SLOTS];
};

static bool pack_table(struct packer *packer);

static inline __attribute__((always_inline)) bool pack_leaf(lua_State *L, int index, int type,
                                                            struct buffer *out, size_t end, uint64_t *hash) {
    if (type == LUA_TSTRING) {
        struct bytes string = value_string(L, index);
        if (UNLIKELY(out->size + string.size > end)) return false;
        pack_string(out, string);
        if (hash) *hash = hash_bytes(string);
    } else if (type == LUA_TNUMBER && lua_isinteger(L, index)) {
        int64_t integer = lua_tointeger(L, index);
        pack_int64(out, integer);
        if (hash) *hash = hash_mix(TAG_INTEGER, (uint64_t)integer);
    } else if (type == LUA_TNUMBER) {
        union {
            double number;
            uint64_t bits;
        } real = {lua_tonumber(L, index)};
        pack_double(out, real.number);
        if (hash) *hash = hash_mix(TAG_FLOAT, real.bits);
    } else if (type == LUA_TBOOLEAN) {
        bool flag = lua_toboolean(L, index);
        pack_flag(out, flag);
        if (hash) *hash = hash_mix(flag ? TAG_TRUE : TAG_FALSE, 0);
    } else if (type == LUA_TNONE || value_is_scalar(L, index, type)) {
        pack_nil(out);
        if (hash) *hash = hash_mix(TAG_NIL, 0);
    } else {
        return false;
    }
    return out->size <= end;
}

bool value_pack_scalar(lua_State *L, int index, int type, struct buffer *out) {
    return pack_leaf(L, index, type, out, SIZE_MAX, NULL);
}

/* A table must be on top. */
static inline __attribute__((always_inline)) bool pack_any(struct packer *packer, int index, int type) {
    if (type == LUA_TTABLE) return pack_table(packer);
    return pack_leaf(packer->L, index, type, packer->out, packer->end,
                     packer->hashing ? &packer->hash : NULL);
}

lua_Integer value_array_length(lua_State *L) {
    lua_Unsigned length = lua_rawlen(L, -1), count = 0;
    if (length == 0) return 0;
    for (lua_pushnil(L); lua_next(L, -2); count++) {
        if (!lua_isinteger(L, -2) || (lua_Unsigned)lua_tointeger(L, -2) - 1 >= length) {
            lua_pop(L, 2);
            return 0;
        }
        lua_pop(L, 1);
    }
    return count == length ? (lua_Integer)length : 0;
}

size_t value_close_map(struct buffer *out, size_t head, size_t count) {
    if (LIKELY(count < 16)) {
        out->data[head] = (char)(PACK_SHORT_MAP | count);
        return 0;
    }
    size_t pairs_size = out->size - head - 1, moved = count < 65536 ? 2 : 4;
    buffer_reserve(out, moved);
    memmove(out->data + head + 1 + moved, out->data + head + 1, pairs_size);
    out->size = head;
    pack_map(out, count);
    out->size += pairs_size;
    return moved;
}

static inline struct memo *memo_slot(struct packer *packer, const void *table) {
    return &packer->memos[hash_mix(0, (uintptr_t)table) % MEMO_SLOTS];
}

static void memo_keep(struct packer *packer, size_t start, unsigned height) {
    if (!packer->memo_end) memset(packer->memos, 0, sizeof packer->memos);
    const void *table = lua_topointer(packer->L, -1);
    packer->memo_end = packer->out->size;
    *memo_slot(packer, table) = (struct memo){table, start, packer->memo_end - start, packer->hash, height};
}

static void memos_move(struct packer *packer, size_t head, size_t moved) {
    for (unsigned i = 0; i < MEMO_SLOTS; i++)
        if (packer->memos[i].start > head) packer->memos[i].start += moved;
}

static bool memo_repeat(struct packer *packer, const struct memo *memo) {
    struct buffer *out = packer->out;
    unsigned deepest = packer->levels + memo->height;
    if (deepest > packer->values->limits.message_levels || out->size + memo->size > packer->end) return false;
    buffer_reserve(out, memo->size); /* First, since the source moves with the buffer. */
    buffer_append(out, out->data + memo->start, memo->size);
    if (deepest > packer->deepest) packer->deepest = deepest;
    packer->hash = memo->hash;
    return true;
}

static inline bool pack_items(struct packer *packer, lua_Integer length) {
    lua_State *L = packer->L;
    uint64_t hash = TAG_ARRAY;
    pack_array(packer->out, (size_t)length);
    for (lua_Integer i = 1; i <= length; i++) {
        if (!pack_any(packer, -1, lua_rawgeti(L, -1, i))) return false;
        if (packer->hashing) hash = hash_mix(hash, packer->hash);
        lua_pop(L, 1);
    }
    if (packer->hashing) packer->hash = hash_mix(hash, TAG_ARRAY);
    return true;
}

/* Pushes the next key and value, and gives the type of the key, or LUA_TNONE at the end. */
static inline int next_pair(lua_State *L) { return lua_next(L, -2) ? lua_type(L, -2) : LUA_TNONE; }

/* The walk has begun with a key of this type. */
static inline bool pack_pairs(struct packer *packer, enum mark mark, int key_type) {
    lua_State *L = packer->L;
    size_t head = value_open_map(packer->out), count = 0;
    uint64_t sum = 0; /* Which no order changes. */
    for (; key_type != LUA_TNONE; key_type = next_pair(L), count++) {
        if (!value_is_key_type(key_type) || !pack_any(packer, -2, key_type)) return false;
        uint64_t key_hash = packer->hash;
        if (!pack_any(packer, -1, lua_type(L, -1))) return false;
        if (packer->hashing) sum += hash_mix(key_hash, packer->hash);
        lua_pop(L, 1);
    }
    if (count == 0 && mark == MARK_LIST) {
        packer->out->size = head;
        return pack_items(packer, 0);
    }
    size_t moved = value_close_map(packer->out, head, count);
    if (UNLIKELY(moved) && packer->memo_end > head) memos_move(packer, head, moved);
    if (packer->hashing) packer->hash = hash_mix(sum, TAG_MAP);
    return true;
}

/* Packs the table on top, and may leave its backing in its place. On failure the stack is left untidy. */
static bool pack_table(struct packer *packer) {
    lua_State *L = packer->L;
    if (UNLIKELY(packer->levels >= packer->values->limits.message_levels)) return false;
    enum mark mark = value_unwrap(L, packer->values);
    if (UNLIKELY(mark >= MARK_STATE)) return false;
    if (UNLIKELY(packer->memo_end)) {
        const void *table = lua_topointer(L, -1);
        const struct memo *memo = memo_slot(packer, table);
        if (memo->table == table) return memo_repeat(packer, memo);
    }
    size_t start = packer->out->size;
    unsigned deepest_outside = packer->deepest;
    packer->deepest = ++packer->levels;
    /* Room for two levels at a time spares the call for the many values that have no more. */
    if (packer->levels % 2 == 1 && packer->levels > 1) value_need_stack(L, 2 * LEVEL_STACK_SLOTS);
    lua_pushnil(L);
    int key_type = next_pair(L);
    lua_Integer length = 0;
    if (key_type == LUA_TNUMBER) { /* Most tables show by their first key that they are no list. */
        lua_pushvalue(L, -3);
        length = value_array_length(L);
        lua_pop(L, length ? 3 : 1);
    }
    if (!(length ? pack_items(packer, length) : pack_pairs(packer, mark, key_type))) return false;
    packer->levels--;
    if (UNLIKELY(packer->out->size - start >= MEMO_MIN_BYTES) && packer->levels)
        memo_keep(packer, start, packer->deepest - packer->levels);
    if (deepest_outside > packer->deepest) packer->deepest = deepest_outside;
    return packer->out->size <= packer->end;
}

static bool pack_root_table(lua_State *L, const struct values *values, int index, struct buffer *out,
                            size_t end, uint64_t *hash) {
    struct packer packer; /* Field by field: an initializer would clear the memos for every message. */
    packer.L = L;
    packer.values = values;
    packer.out = out;
    packer.end = end;
    packer.hashing = hash != NULL;
    packer.hash = packer.memo_end = packer.levels = packer.deepest = 0;
    int top = lua_gettop(L);
    value_need_stack(L, 2 * LEVEL_STACK_SLOTS);
    lua_pushvalue(L, index);
    bool packed = pack_table(&packer);
    lua_settop(L, top);
    if (hash) *hash = packer.hash;
    return packed;
}

void value_pack(lua_State *L, const struct values *values, int index, const char *what, struct buffer *out,
                uint64_t *hash) {
    size_t start = out->size, end = start + values->limits.message_bytes;
    uint64_t own_hash = 0, *wanted = hash ? &own_hash : NULL;
    int type = lua_type(L, index);
    if (UNLIKELY(!(type == LUA_TTABLE ? pack_root_table(L, values, index, out, end, wanted)
                                      : pack_leaf(L, index, type, out, end, wanted)))) {
        out->size = start;
        value_raise_unfit(L, values, index, what, VALUE_IN_MESSAGE);
    }
    if (hash) *hash = hash_mix(*hash, own_hash);
}
