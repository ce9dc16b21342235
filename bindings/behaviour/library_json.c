/* stemma.json. */
#include "base/json.h"
#include "behaviour/library.h"

static void check_text_size(lua_State *L, const struct values *values, size_t size) {
    if (size <= values->limits.message_bytes) return;
    value_raise(L, STEMMA_LIMIT, "the JSON is larger than the limit of %zu bytes",
                values->limits.message_bytes);
}

static int library_encode(lua_State *L) { /* stemma.json.encode(value) */
    const struct values *values = values_of(L);
    struct buffer *packed = value_scratch(values, 0), *text = value_scratch(values, 1);
    lua_settop(L, 1);
    value_pack(L, values, 1, "value", packed, NULL);
    struct error error;
    if (json_from_packed(buffer_bytes(packed), JSON_EXACT, text, &error)) value_raise_error(L, &error);
    buffer_recycle(packed);
    check_text_size(L, values, text->size);
    return library_return_text(L, text);
}

static int library_decode(lua_State *L) { /* stemma.json.decode(text) */
    const struct values *values = values_of(L);
    struct bytes text = library_check_text(L, 1, "the text of stemma.json.decode");
    check_text_size(L, values, text.size);
    struct buffer *packed = value_scratch(values, 0);
    struct error error;
    if (json_to_packed(text, values->limits.message_levels, packed, &error)) value_raise_error(L, &error);
    value_push(L, values, buffer_bytes(packed));
    buffer_recycle(packed);
    return 1;
}

void library_push_json(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"encode", library_encode}, {"decode", library_decode}, {NULL, NULL}};
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
}
