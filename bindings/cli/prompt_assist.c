/* Help and completion at the prompt. */
#include <glib.h>

#include "base/text.h"
#include "behaviour/value_parts.h"
#include "cli/candidates.h"
#include "cli/manual.h"
#include "cli/output.h"
#include "cli/prompt.h"

static const char *const extras[][2] = {
    {"now", "Give the node's time, in Unix seconds."},
    {"advance", "advance(duration), or advance{at = time}: let time pass."},
    {"set_time", "set_time(time): set the virtual clock."},
    {"crash", "Drop all that is not stored."},
    {"restart", "restart { downtime, workers }: crash, and recover."},
};

static void add_overview(lua_State *L, struct buffer *out) {
    struct buffer cells = {0};
    buffer_printf(&cells, "This is Lua, with these functions. Their options go in a last table.\n\n");
    manual_add_overview(&cells);
    for (size_t i = 0; i < COUNT_OF(extras); i++, lua_pop(L, 1))
        if (lua_getglobal(L, extras[i][0]) == LUA_TFUNCTION)
            buffer_printf(&cells, "%s  %s\t%s\n", i ? "" : "\n", extras[i][0], extras[i][1]);
    buffer_printf(&cells, "\nhelp(call) explains one, with an example. Tab completes names and paths.\n"
                          "Ctrl-C interrupts, and Ctrl-D leaves.\n");
    text_columns(out, buffer_bytes(&cells));
    buffer_free(&cells);
}

int prompt_help(lua_State *L) {
    struct buffer text = {0};
    if (lua_isnoneornil(L, 1)) {
        add_overview(L, &text);
        output_answer(&text);
        return 0;
    }
    lua_settop(L, 1);
    if (lua_iscfunction(L, 1)) lua_getupvalue(L, 1, 1); /* A method's first is its name. */
    struct bytes name = lua_type(L, -1) == LUA_TSTRING ? value_string(L, -1) : NO_BYTES;
    const struct operation *operation = operation_find(name);
    if (operation) manual_add_function(&text, operation);
    for (size_t i = 0; i < COUNT_OF(extras); i++)
        if (bytes_equal(name, bytes_of(extras[i][0]))) buffer_printf(&text, "%s\n", extras[i][1]);
    if (text.size == 0) value_raise(L, STEMMA_NOT_FOUND, "that is no operation; `help` lists them");
    output_answer(&text);
    return 0;
}

/* Where the text of a string that is still open begins, or NULL. */
static const char *open_string(struct bytes line) {
    const char *start = NULL;
    for (const char *at = line.data; at < line.data + line.size; at++) {
        if (start && *at == '\\')
            at++;
        else if (start ? *at == start[-1] : *at == '"' || *at == '\'')
            start = start ? NULL : at + 1;
    }
    return start;
}

static int compare_words(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The keys of the table on top. Raw, so that no code runs. */
static void offer_keys(lua_State *L, struct bytes typed, struct buffer *words) {
    GPtrArray *keys = g_ptr_array_new();
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        if (lua_type(L, -2) == LUA_TSTRING) g_ptr_array_add(keys, (void *)lua_tostring(L, -2));
    g_ptr_array_sort(keys, compare_words);
    for (guint i = 0; i < keys->len; i++) candidates_word(words, typed, bytes_of(keys->pdata[i]));
    g_ptr_array_unref(keys);
}

/* A global, or a field of one: "stemma.json.en". */
static size_t complete_name(lua_State *L, struct bytes line, struct buffer *words) {
    const char *end = line.data + line.size, *start = end;
    while (start > line.data && (g_ascii_isalnum(start[-1]) || start[-1] == '_' || start[-1] == '.')) start--;
    lua_settop(L, 0);
    lua_pushglobaltable(L);
    for (const char *dot; lua_istable(L, -1) && (dot = memchr(start, '.', (size_t)(end - start)));
         start = dot + 1) {
        lua_pushlstring(L, start, (size_t)(dot - start));
        lua_rawget(L, 1);
        lua_replace(L, 1);
    }
    struct bytes typed = {start, (size_t)(end - start)};
    if (lua_istable(L, -1)) offer_keys(L, typed, words);
    return typed.size;
}

size_t prompt_complete(void *context, struct bytes line, struct buffer *words) {
    struct prompt *prompt = context;
    const char *start = open_string(line);
    if (!start) return complete_name(prompt->L, line, words);
    struct bytes typed = {start, (size_t)(line.data + line.size - start)};
    struct buffer found = {0};
    candidates_paths(&found, typed, prompt->handle->endpoint);
    if (found.size == 0) candidates_processes(&found, typed, prompt->handle->endpoint);
    /* An id may hold what would end the string. */
    for (size_t i = 0; i < found.size; i++) {
        if (found.data[i] == '\\' || found.data[i] == start[-1]) buffer_add(words, BYTES("\\"));
        buffer_append(words, &found.data[i], 1);
    }
    buffer_free(&found);
    return typed.size;
}
