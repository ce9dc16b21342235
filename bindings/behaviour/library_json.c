/* stemma.json. */
#include "base/json.h"
#include "behaviour/library.h"

enum { PARSED_TABLE_BYTES = 192 }; /* About what jansson takes for an empty array or object. */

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

/* The parser's memory is not Lua's, so nothing else counts it, and "[{},{},..." takes 75 times its size. */
static void check_parser_memory(lua_State *L, const struct values *values, struct bytes text) {
    size_t affordable = values->limits.step_bytes / PARSED_TABLE_BYTES, tables = 0;
    if (text.size <= affordable) return;
    bool in_string = false;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        i += c == '\\';
        in_string ^= c == '"';
        tables += !in_string && (c == '{' || c == '[');
    }
    if (tables <= affordable) return;
    value_raise(L, STEMMA_LIMIT, "decoding the JSON would take more than a step's %zu bytes of memory",
                values->limits.step_bytes);
}

static int library_decode(lua_State *L) { /* stemma.json.decode(text) */
    const struct values *values = values_of(L);
    struct bytes text = library_check_text(L, 1, "the text of stemma.json.decode");
    check_text_size(L, values, text.size);
    check_parser_memory(L, values, text);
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
