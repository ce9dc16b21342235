/* A snapshot is a run of MessagePack values: the state itself, then for each table, in the order of their
 * numbers, its mark and a flat array or map. A table within those is a link: an extension that holds its
 * number, most significant byte first. Tables are numbered as they are first linked to. */
#include "base/pack.h"
#include "behaviour/state_parts.h"

enum { EXTENSION_LINK = 0 };

_Static_assert(MARK_NONE == 0 && MARK_LIST == 1 && MARK_ERROR == 2 && MARK_BUG == 3, "snapshots store marks");

static void save_link(struct buffer *out, uint64_t number) {
    size_t size = number <= UINT8_MAX ? 1 : number <= UINT16_MAX ? 2 : 4;
    char digits[4];
    _msgpack_store32(digits, (uint32_t)number);
    pack_ext(out, size, EXTENSION_LINK);
    buffer_append(out, digits + sizeof digits - size, size);
}

static _Noreturn void raise_unadopted(lua_State *L, int index) {
    value_raise(L, STEMMA_BAD_VALUE, "the state holds %s, which cannot be stored",
                value_describe(L, index).text);
}

/* Takes the value off the top. */
static void save_top(lua_State *L, struct roster *roster, struct buffer *out) {
    int type = lua_type(L, -1);
    if (type == LUA_TTABLE) {
        save_link(out, (uint64_t)roster_number(L, roster));
    } else if (!value_pack_scalar(L, -1, type, out)) {
        raise_unadopted(L, -1);
    }
    lua_pop(L, 1);
}

static void save_table(lua_State *L, struct roster *roster, struct buffer *out) {
    enum mark mark = value_unwrap(L, &machine_of(L)->values);
    if (mark >= MARK_STATE) raise_unadopted(L, -1);
    pack_uint64(out, mark);
    lua_Integer length = value_array_length(L);
    if (length) {
        pack_array(out, (size_t)length);
        for (lua_Integer i = 1; i <= length; i++) {
            lua_rawgeti(L, -1, i);
            save_top(L, roster, out);
        }
        return;
    }
    size_t head = value_open_map(out), count = 0;
    for (lua_pushnil(L); lua_next(L, -2); count++) {
        if (!value_pack_scalar(L, -2, lua_type(L, -2), out)) raise_unadopted(L, -2);
        save_top(L, roster, out);
    }
    value_close_map(out, head, count);
}

void state_save(lua_State *L, int index, struct buffer *out) {
    index = lua_absindex(L, index);
    value_need_stack(L, 10);
    struct roster roster = roster_open(L);
    lua_pushvalue(L, index);
    save_top(L, &roster, out);
    for (lua_Integer number = 1; number <= roster.count; number++) {
        roster_push(L, &roster, number);
        save_table(L, &roster, out);
        lua_pop(L, 1);
    }
    lua_pop(L, 2);
}

struct restorer {
    struct value_reader reader;
    struct roster proxies;
};

/* A proxy is made at the first link to it, and gets its backing when that is read. */
static bool resolve_link(struct value_reader *reader, struct bytes link) {
    struct roster *proxies = &CONTAINER_OF(reader, struct restorer, reader)->proxies;
    lua_State *L = reader->L;
    if (link.size < 2 || link.size > 5 || link.data[0] != EXTENSION_LINK) return false;
    lua_Integer number = 0;
    for (size_t i = 1; i < link.size; i++) number = number << 8 | (unsigned char)link.data[i];
    if (number < 1 || number > proxies->count + 1) return false;
    value_need_stack(L, 3);
    if (number <= proxies->count) {
        roster_push(L, proxies, number);
        return true;
    }
    lua_createtable(L, 0, 1);
    value_set_mark(L, reader->values, -1, MARK_STATE);
    roster_append(L, proxies);
    return true;
}

/* Both return NULL, or what is wrong. The value read must have exactly this many arrays or maps. */
static const char *restore_value(struct restorer *restorer, struct bytes *snapshot, size_t tables) {
    restorer->reader.tables = 0;
    const char *fault = value_read(&restorer->reader, snapshot);
    return fault || restorer->reader.tables == tables ? fault : "is malformed";
}

static const char *restore_table(struct restorer *restorer, struct bytes *snapshot, lua_Integer number) {
    lua_State *L = restorer->reader.L;
    if (snapshot->size == 0) return "is cut short";
    unsigned mark = (unsigned char)snapshot->data[0];
    if (mark >= MARK_STATE) return "is malformed";
    *snapshot = (struct bytes){snapshot->data + 1, snapshot->size - 1};
    roster_push(L, &restorer->proxies, number);
    const char *fault = restore_value(restorer, snapshot, 1);
    if (fault) return fault;
    value_set_mark(L, restorer->reader.values, -1, mark);
    lua_rawsetp(L, -2, &value_proxy_key);
    lua_pop(L, 1);
    return NULL;
}

void state_restore(lua_State *L, struct bytes snapshot) {
    value_need_stack(L, 8);
    struct restorer restorer = {{.L = L, .values = &machine_of(L)->values, .resolve = resolve_link},
                                roster_open(L)};
    const char *fault = restore_value(&restorer, &snapshot, 0);
    for (lua_Integer number = 1; !fault && number <= restorer.proxies.count; number++)
        fault = restore_table(&restorer, &snapshot, number);
    if (fault || snapshot.size)
        value_raise(L, STEMMA_FAILED, "the stored state is damaged: it %s",
                    fault ? fault : "has bytes after its end");
    lua_copy(L, -1, restorer.proxies.first);
    lua_settop(L, restorer.proxies.first);
}
