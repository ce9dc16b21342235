/* self:http and self:fetch: from their options to the request of core/outside.h. Its bytes go into the step's
 * hash, so every table is walked in key order. */
#include <glib.h>

#include "base/json.h"
#include "base/pack.h"
#include "behaviour/sandbox.h"
#include "behaviour/self.h"

enum { DEFAULT_ATTEMPTS = 5, DEFAULT_BACKOFF_MS = 1000, DEFAULT_TIMEOUT_MS = 30000, LONGEST_METHOD = 31 };
enum { SLOT_OPTIONS = 2 };

static bool is_token(struct bytes text) {
    for (size_t i = 0; i < text.size; i++)
        if (!g_ascii_isgraph(text.data[i]) || strchr("\"(),/:;<=>?@[\\]{}", text.data[i])) return false;
    return text.size;
}

static bool has_control(struct bytes text) {
    for (size_t i = 0; i < text.size; i++)
        if (g_ascii_iscntrl(text.data[i]) && text.data[i] != '\t') return true;
    return false;
}

static void pack_secret(struct buffer *out, const struct secret *secret) {
    pack_array(out, 2);
    pack_string(out, (struct bytes){secret->text, secret->name_size});
    pack_string(out, (struct bytes){secret->text + secret->name_size, secret->format_size});
}

/* Packs the value on top, and gives the text of it that the script wrote. */
static struct bytes pack_word(lua_State *L, struct buffer *out, const char *what, struct bytes name) {
    const struct secret *secret = library_test_secret(L, -1);
    if (secret) {
        pack_secret(out, secret);
        return (struct bytes){secret->text + secret->name_size, secret->format_size};
    }
    if (!value_is_key_type(lua_type(L, -1)))
        value_raise(L, STEMMA_BAD_VALUE, "%s: %s must be text, a number, a boolean or a secret, not %s", what,
                    quote_text(name).text, value_describe(L, -1).text);
    struct bytes text = !lua_isboolean(L, -1)  ? value_string(L, -1)
                        : lua_toboolean(L, -1) ? BYTES("true")
                                               : BYTES("false");
    guard_charge(L, text.size + name.size);
    pack_string(out, text);
    return text;
}

/* Takes the value off the top. */
static void pack_pair(lua_State *L, struct buffer *out, const char *what, struct bytes name) {
    bool is_header = strcmp(what, "headers") == 0;
    if (is_header && !is_token(name))
        value_raise(L, STEMMA_BAD_VALUE, "%s is no name for a header", quote_text(name).text);
    pack_array(out, 2);
    pack_string(out, name);
    struct bytes text = pack_word(L, out, what, name);
    if (is_header && has_control(text))
        value_raise(L, STEMMA_BAD_VALUE, "the header %s has a line break or another control character",
                    quote_text(name).text);
    lua_pop(L, 1);
}

static void open_table(lua_State *L) {
    if (value_open_proxy(L, -1)) lua_replace(L, -2);
}

/* A list of values repeats the name. Gives how many fields it has added to the request. */
static size_t pack_pairs(lua_State *L, struct buffer *out, const char *what) {
    int table = lua_gettop(L) + 1, keys = table + 1;
    if (lua_getfield(L, SLOT_OPTIONS, what) == LUA_TNIL) return 0;
    if (!lua_istable(L, table)) library_raise_type(L, table, what, "a table by name");
    open_table(L);
    pack_text(out, what);
    size_t mark = pack_open(out), count = 0;
    for (lua_Integer i = 1, last = sandbox_push_keys(L, table); i <= last; i++, lua_settop(L, keys)) {
        if (lua_rawgeti(L, keys, i) != LUA_TSTRING) library_raise_type(L, table, what, "by name, not a list");
        struct bytes name = value_string(L, -1);
        if (lua_rawget(L, table) != LUA_TTABLE) {
            pack_pair(L, out, what, name);
            count++;
            continue;
        }
        open_table(L);
        lua_Integer items = value_array_length(L);
        lua_pushnil(L);
        if (items == 0 && lua_next(L, keys + 1))
            value_raise(L, STEMMA_BAD_VALUE, "%s: %s is a table, but no list", what, quote_text(name).text);
        for (lua_Integer item = 1; item <= items; item++, count++) {
            lua_rawgeti(L, keys + 1, item);
            pack_pair(L, out, what, name);
        }
    }
    pack_close_array(out, mark, count);
    return 1;
}

/* Packs the secrets among the fields of the table on top, and replaces it by a copy without them. */
static void split_secrets(lua_State *L, struct buffer *out) {
    int value = lua_gettop(L), table = value + 1, keys = value + 2, copy = value + 3;
    pack_text(out, "json_secrets");
    size_t mark = pack_open(out), count = 0;
    lua_pushvalue(L, value);
    bool has_secret = false;
    if (lua_istable(L, value)) {
        open_table(L);
        for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1))
            has_secret |= lua_type(L, -2) == LUA_TSTRING && library_test_secret(L, -1);
    }
    lua_Integer last = has_secret ? sandbox_push_keys(L, table) : 0;
    if (has_secret) lua_newtable(L);
    for (lua_Integer i = 1; i <= last; i++, lua_settop(L, copy)) {
        lua_rawgeti(L, keys, i);
        lua_pushvalue(L, -1);
        lua_rawget(L, table);
        bool is_secret = lua_type(L, -2) == LUA_TSTRING && library_test_secret(L, -1);
        if (is_secret) pack_pair(L, out, "json", value_string(L, -2));
        if (!is_secret) lua_rawset(L, copy);
        count += is_secret;
    }
    if (has_secret) lua_copy(L, copy, value);
    lua_settop(L, value);
    pack_close_array(out, mark, count);
}

static size_t pack_json(lua_State *L, struct buffer *out) {
    const struct values *values = &machine_of(L)->values;
    if (lua_getfield(L, SLOT_OPTIONS, "json") == LUA_TNIL) return 0;
    split_secrets(L, out);
    struct buffer *packed = value_scratch(values, 0), *text = value_scratch(values, 1);
    struct error error;
    value_pack(L, values, lua_gettop(L), "json", packed, NULL);
    if (json_from_packed(buffer_bytes(packed), JSON_EXACT, text, &error))
        value_raise(L, error.code, "json: %s", error.message);
    pack_text(out, "json");
    pack_string(out, buffer_bytes(text));
    return 2;
}

static size_t pack_body(lua_State *L, struct buffer *out) {
    size_t form = pack_pairs(L, out, "form"), json = pack_json(L, out);
    bool has_body = lua_getfield(L, SLOT_OPTIONS, "body") != LUA_TNIL;
    if ((form > 0) + (json > 0) + has_body > 1)
        value_raise(L, STEMMA_BAD_VALUE, "an HTTP call takes one of body, json and form");
    if (!has_body) return form + json;
    if (!library_test_secret(L, -1)) library_check_text(L, lua_gettop(L), "body");
    pack_text(out, "body");
    pack_word(L, out, "body", NO_BYTES);
    return 1;
}

/* Pushes the URL. Gives its text, which for a secret is empty. */
static struct bytes check_url(lua_State *L) {
    lua_getfield(L, SLOT_OPTIONS, "url");
    if (library_test_secret(L, -1)) return NO_BYTES;
    struct bytes url = library_check_text(L, lua_gettop(L), "url");
    bool known =
        !g_ascii_strncasecmp(url.data, "http://", 7) || !g_ascii_strncasecmp(url.data, "https://", 8);
    if (!known)
        value_raise(L, STEMMA_BAD_VALUE, "the url %s must begin with http:// or https://",
                    quote_text(url).text);
    if (has_control(url) || !g_utf8_validate_len(url.data, url.size, NULL) ||
        strchr("/?#", strchr(url.data, ':')[3]))
        value_raise(L, STEMMA_BAD_VALUE, "the url %s lacks a host, or has a character that is not printable",
                    quote_text(url).text);
    return url;
}

static void check_method(lua_State *L, bool has_body, char method[LONGEST_METHOD + 1]) {
    struct bytes text = has_body ? BYTES("POST") : BYTES("GET");
    if (lua_getfield(L, SLOT_OPTIONS, "method") != LUA_TNIL)
        text = library_check_text(L, lua_gettop(L), "method");
    if (!is_token(text) || text.size > LONGEST_METHOD)
        value_raise(L, STEMMA_BAD_VALUE, "%s is no HTTP method", quote_text(text).text);
    for (size_t i = 0; i <= text.size; i++) method[i] = g_ascii_toupper(text.data[i]);
}

static bool is_idempotent(const char *method) {
    return g_strv_contains((const char *[]){"GET", "HEAD", "PUT", "DELETE", "OPTIONS", "TRACE", NULL},
                           method);
}

static void read_terms(lua_State *L, struct fetch *fetch) {
    if (lua_getfield(L, SLOT_OPTIONS, "timeout") != LUA_TNIL)
        fetch->timeout_ms = library_check_duration(L, lua_gettop(L), "timeout");
    if (fetch->timeout_ms == 0) value_raise(L, STEMMA_BAD_VALUE, "timeout must be above zero");
    lua_getfield(L, SLOT_OPTIONS, "retry");
    int retry = lua_gettop(L);
    if (!self_check_options(L, retry, "retry", (const char *[]){"attempts", "backoff", NULL})) return;
    fetch->attempts = (uint32_t)self_check_count(L, retry, "attempts", 1, DEFAULT_ATTEMPTS);
    if (lua_getfield(L, retry, "backoff") != LUA_TNIL)
        fetch->backoff_ms = library_check_duration(L, lua_gettop(L), "backoff");
}

/* The method and the URL, with no password or query. */
static struct bytes make_label(const char *method, struct bytes url, char label[LIMITS_NAME_BYTES + 1]) {
    if (url.size == 0)
        return (struct bytes){label, (size_t)snprintf(label, LIMITS_NAME_BYTES, "%s (a secret URL)", method)};
    const char *authority = strchr(url.data, ':') + 3, *end;
    const char *at = memrchr(authority, '@', strcspn(authority, "/?#")), *host = at ? at + 1 : authority;
    snprintf(label, LIMITS_NAME_BYTES + 1, "%s %.*s%.*s", method, (int)(authority - url.data), url.data,
             (int)strcspn(host, "?#"), host);
    g_utf8_validate(label, -1, &end);
    return (struct bytes){label, (size_t)(end - label)};
}

/* Gives the index of its undo, or 0. */
static int make_call(lua_State *L, struct step *step, struct promise *promise) {
    static const char *const names[] = {"body",  "form",  "headers", "idempotent", "json", "method",
                                        "query", "retry", "timeout", "undo",       "url",  NULL};
    struct machine *machine = machine_of(L);
    struct buffer *out = &machine->scratch;
    lua_settop(L, SLOT_OPTIONS);
    value_need_stack(L, 40);
    if (!self_check_options(L, SLOT_OPTIONS, "an HTTP call", names))
        library_raise_type(L, SLOT_OPTIONS, "the options", "a table with a url");
    struct bytes url = check_url(L);
    struct fetch fetch = {
        .attempts = DEFAULT_ATTEMPTS, .backoff_ms = DEFAULT_BACKOFF_MS, .timeout_ms = DEFAULT_TIMEOUT_MS};
    read_terms(L, &fetch);
    int undo = self_check_undo_option(L, SLOT_OPTIONS);
    char method[LONGEST_METHOD + 1], label[LIMITS_NAME_BYTES + 1];
    buffer_recycle(out);
    size_t mark = pack_open(out), count = pack_body(L, out);
    check_method(L, count, method);
    count += pack_pairs(L, out, "headers");
    count += pack_pairs(L, out, "query");
    fetch.idempotent = self_check_flag(L, SLOT_OPTIONS, "idempotent", is_idempotent(method));
    pack_text(out, "method");
    pack_text(out, method);
    pack_text(out, "url");
    lua_getfield(L, SLOT_OPTIONS, "url");
    pack_word(L, out, "url", NO_BYTES);
    pack_text(out, "idempotent");
    pack_flag(out, fetch.idempotent);
    pack_close_map(out, mark, count + 3);
    if (out->size > machine->values.limits.message_bytes)
        value_raise(L, STEMMA_LIMIT, "the request is larger than the limit of %zu bytes",
                    machine->values.limits.message_bytes);
    guard_charge(L, out->size + SELF_EFFECT_BYTES);
    fetch.request = buffer_bytes(out);
    fetch.label = make_label(method, url, label);
    fetch.undoable = undo;
    *promise = step_fetch(step, &fetch);
    return undo;
}

static int http(lua_State *L) { /* self:http(options) */
    struct step *step = self_waiting(L);
    struct promise promise;
    int undo = make_call(L, step, &promise);
    if (undo) future_push(L, &promise, undo);
    return self_await_reply(L, step, REQUEST_CALL, promise.id);
}

static int fetch(lua_State *L) { /* self:fetch(options) */
    struct promise promise;
    int undo = make_call(L, self_acting(L, "make an HTTP call"), &promise);
    future_push(L, &promise, undo);
    return 1;
}

const luaL_Reg self_http_methods[] = {{"http", http}, {"fetch", fetch}, {NULL, NULL}};
