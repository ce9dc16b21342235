/* Packs any value at all, for people. */
#include <stdio.h>

#include "base/pack.h"
#include "behaviour/value_parts.h"

enum { SHOW_LEVELS = 64, SHOW_BYTES = 32 << 20 };

struct viewer {
    lua_State *L;
    const struct values *values;
    struct buffer *out;
    size_t end;
    unsigned levels;
    const void *open[SHOW_LEVELS];
};

static void show_table(struct viewer *viewer);

static void show_note(struct viewer *viewer, const char *note) {
    pack_str(viewer->out, strlen(note) + 2);
    buffer_printf(viewer->out, "<%s>", note);
}

static bool is_full(const struct viewer *viewer) { return viewer->out->size > viewer->end; }

/* A table shows as a note too. */
static void show_leaf(struct viewer *viewer, int index) {
    lua_State *L = viewer->L;
    int type = lua_type(L, index);
    if (type == LUA_TSTRING && viewer->out->size + lua_rawlen(L, index) > viewer->end) {
        show_note(viewer, "too large to show");
    } else if (!value_pack_scalar(L, index, type, viewer->out)) {
        show_note(viewer, value_describe(L, index).text);
    }
}

/* Takes the value off the top. */
static void show_top(struct viewer *viewer) {
    if (is_full(viewer)) {
        show_note(viewer, "too large to show");
    } else if (lua_istable(viewer->L, -1)) {
        show_table(viewer);
    } else {
        show_leaf(viewer, -1);
    }
    lua_pop(viewer->L, 1);
}

/* Both end with the first entry that there was no room for. */
static void show_items(struct viewer *viewer, lua_Integer length) {
    size_t mark = pack_open(viewer->out);
    lua_Integer count = 0;
    for (bool last = false; count < length && !last;) {
        last = is_full(viewer);
        lua_rawgeti(viewer->L, -1, ++count);
        show_top(viewer);
    }
    pack_close_array(viewer->out, mark, (size_t)count);
}

static void show_pairs(struct viewer *viewer, enum mark mark) {
    lua_State *L = viewer->L;
    size_t head = value_open_map(viewer->out), count = 0;
    int top = lua_gettop(L);
    lua_pushnil(L);
    for (bool last = false; !last && lua_next(L, top); count++) {
        last = is_full(viewer);
        if (value_is_key_type(lua_type(L, -2))) {
            show_leaf(viewer, -2);
        } else { /* Numbered, or all such keys would be one. */
            char note[64];
            snprintf(note, sizeof note, "%s %zu", luaL_typename(L, -2), count + 1);
            show_note(viewer, note);
        }
        show_top(viewer);
    }
    lua_settop(L, top);
    value_close_map(viewer->out, head, count);
    if (count > 0 || mark != MARK_LIST) return;
    viewer->out->size = head;
    pack_array(viewer->out, 0);
}

/* What stands in for the table on top, or NULL if it can be shown. */
static const char *note_for(const struct viewer *viewer) {
    const void *table = lua_topointer(viewer->L, -1);
    for (unsigned i = 0; i < viewer->levels; i++)
        if (viewer->open[i] == table) return "a cycle";
    return viewer->levels == SHOW_LEVELS ? "too deep to show" : NULL;
}

static void show_table(struct viewer *viewer) {
    lua_State *L = viewer->L;
    value_need_stack(L, 6);
    enum mark mark = value_unwrap(L, viewer->values);
    const char *note = note_for(viewer);
    if (note) {
        show_note(viewer, note);
    } else if (mark == MARK_OTHER && luaL_getmetafield(L, -1, "__name") != LUA_TNIL) {
        lua_pop(L, 1); /* An object with a name, such as a future: what is inside is its own affair. */
        show_leaf(viewer, -1);
    } else {
        viewer->open[viewer->levels++] = lua_topointer(L, -1);
        lua_Integer length = value_array_length(L);
        if (length) show_items(viewer, length);
        if (!length) show_pairs(viewer, mark);
        viewer->levels--;
    }
}

void value_show(lua_State *L, const struct values *values, int index, struct buffer *out) {
    struct viewer viewer = {.L = L, .values = values, .out = out, .end = out->size + SHOW_BYTES};
    value_need_stack(L, 1);
    lua_pushvalue(L, index);
    show_top(&viewer);
}
