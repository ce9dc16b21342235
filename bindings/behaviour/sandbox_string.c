/* The string functions that could run for ever, or show an address. */
#include "behaviour/sandbox_pattern.h"

/* The offset at which a search starts, which may be past the end. */
static size_t check_start(lua_State *L, int index, size_t size) {
    lua_Integer position = luaL_optinteger(L, index, 1);
    if (position > 0) return (size_t)position - 1;
    return position == 0 || position < -(lua_Integer)size ? 0 : size - (size_t)-position;
}

static bool take_anchor(struct bytes *pattern) {
    if (pattern->data[0] != '^') return false;
    pattern->data++;
    pattern->size--;
    return true;
}

/* With no captures, the whole match counts as the first. */
static void push_capture(lua_State *L, struct bytes subject, const struct match *match, int index) {
    struct capture capture =
        match->count ? match->captures[index] : (struct capture){match->start, match->end};
    if (match->open >> index & 1) sandbox_raise(L, "unfinished capture");
    if (capture.end) lua_pushlstring(L, capture.start, (size_t)(capture.end - capture.start));
    if (!capture.end) lua_pushinteger(L, capture.start - subject.data + 1);
}

static int push_captures(lua_State *L, struct bytes subject, const struct match *match) {
    int count = match->count ? match->count : 1;
    if (count > 8) luaL_checkstack(L, count + 4, "too many captures");
    for (int i = 0; i < count; i++) push_capture(L, subject, match, i);
    return count;
}

static bool is_plain(struct bytes pattern) {
    for (size_t at = 0; at < pattern.size; at++) {
        at += strcspn(pattern.data + at, "%.[(*+-?^$");
        if (pattern.data[at]) return false;
    }
    return true;
}

static int search(lua_State *L, bool is_find) {
    struct bytes subject = sandbox_check_text(L, 1), pattern = sandbox_check_text(L, 2);
    size_t start = check_start(L, 3, subject.size);
    struct match match;
    bool is_found;
    if (start > subject.size) {
        is_found = false;
    } else if (is_find && (lua_toboolean(L, 4) || is_plain(pattern))) {
        match.start = memmem(subject.data + start, subject.size - start, pattern.data, pattern.size);
        is_found = match.start != NULL;
        match.end = is_found ? match.start + pattern.size : NULL;
        match.count = 0;
    } else {
        bool anchored = take_anchor(&pattern);
        is_found = pattern_find(L, subject, pattern, subject.data + start, anchored, NULL, &match);
    }
    if (!is_found) {
        lua_pushnil(L);
        return 1;
    }
    if (!is_find) return push_captures(L, subject, &match);
    lua_pushinteger(L, match.start - subject.data + 1);
    lua_pushinteger(L, match.end - subject.data);
    return 2 + (match.count ? push_captures(L, subject, &match) : 0);
}

static int string_find(lua_State *L) { return search(L, true); }
static int string_match(lua_State *L) { return search(L, false); }

struct scan {
    struct bytes subject, pattern;
    const char *from, *last_end;
};

static int iterate_matches(lua_State *L) { /* Upvalues: the cursor's mark, the scan, and its two strings. */
    sandbox_check_cursor(L, "iterator");
    struct scan *scan = lua_touserdata(L, lua_upvalueindex(2));
    struct match match;
    if (!pattern_find(L, scan->subject, scan->pattern, scan->from, false, scan->last_end, &match)) return 0;
    scan->from = scan->last_end = match.end;
    return push_captures(L, scan->subject, &match);
}

static int string_gmatch(lua_State *L) {
    struct bytes subject = sandbox_check_text(L, 1), pattern = sandbox_check_text(L, 2);
    size_t start = check_start(L, 3, subject.size);
    lua_pushlightuserdata(L, (void *)&sandbox_cursor_key);
    struct scan *scan = lua_newuserdatauv(L, sizeof *scan, 0);
    *scan = (struct scan){subject, pattern, subject.data + (start > subject.size ? subject.size + 1 : start),
                          NULL};
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 2);
    lua_pushcclosure(L, iterate_matches, 4);
    return 1;
}

static void add_span(luaL_Buffer *out, const char *start, const char *end) {
    luaL_addlstring(out, start, (size_t)(end - start));
}

static void add_template(lua_State *L, luaL_Buffer *out, struct bytes subject, const struct match *match) {
    struct bytes template = sandbox_check_text(L, 3);
    const char *at = template.data, *end = at + template.size;
    for (const char *escape; (escape = memchr(at, '%', (size_t)(end - at))); at = escape + 2) {
        guard_check(L);
        add_span(out, at, escape);
        int number = escape[1] - '0';
        if (escape[1] == '%') {
            luaL_addchar(out, '%');
        } else if (number < 0 || number > 9) {
            sandbox_raise(L, "invalid use of '%%' in replacement string");
        } else if (number == 0) {
            add_span(out, match->start, match->end);
        } else if (number > 1 && number > match->count) {
            sandbox_raise(L, "invalid capture index %%%d in replacement string", number);
        } else {
            push_capture(L, subject, match, number - 1);
            luaL_addvalue(out);
        }
    }
    add_span(out, at, end);
}

static void add_looked_up(lua_State *L, luaL_Buffer *out, struct bytes subject, const struct match *match) {
    if (lua_istable(L, 3)) {
        push_capture(L, subject, match, 0);
        lua_gettable(L, 3);
    } else {
        lua_pushvalue(L, 3);
        lua_call(L, push_captures(L, subject, match), 1);
    }
    if (lua_isstring(L, -1)) {
        luaL_addvalue(out);
        return;
    }
    if (lua_toboolean(L, -1)) sandbox_raise(L, "invalid replacement value (a %s)", luaL_typename(L, -1));
    lua_pop(L, 1);
    add_span(out, match->start, match->end);
}

static int string_gsub(lua_State *L) {
    struct bytes subject = sandbox_check_text(L, 1), pattern = sandbox_check_text(L, 2);
    lua_Integer most = luaL_optinteger(L, 4, LUA_MAXINTEGER), count = 0;
    bool is_template = lua_isstring(L, 3), anchored = take_anchor(&pattern);
    luaL_argexpected(L, is_template || lua_istable(L, 3) || lua_isfunction(L, 3), 3, "string/function/table");
    if (anchored && most > 1) most = 1;
    luaL_Buffer out;
    luaL_buffinit(L, &out);
    struct match match;
    const char *at = subject.data;
    for (; count < most && pattern_find(L, subject, pattern, at, anchored, count ? at : NULL, &match);
         count++) {
        guard_check(L);
        add_span(&out, at, match.start);
        (is_template ? add_template : add_looked_up)(L, &out, subject, &match);
        at = match.end;
    }
    if (count == 0) {
        lua_pushvalue(L, 1);
    } else {
        add_span(&out, at, subject.data + subject.size);
        luaL_pushresult(&out);
    }
    lua_pushinteger(L, count);
    return 2;
}

/* Doubles what it has, so the time depends on the result's size and not on the count. */
static int string_rep(lua_State *L) {
    struct bytes text = sandbox_check_text(L, 1), separator;
    lua_Integer count = luaL_checkinteger(L, 2), total;
    separator.data = luaL_optlstring(L, 3, "", &separator.size);
    size_t unit = text.size + separator.size;
    if (count <= 0 || unit == 0) {
        lua_pushliteral(L, "");
        return 1;
    }
    /* No step may have that much, so asking for it ends in the usual `limit`. */
    if (__builtin_mul_overflow(count, unit, &total) || total > LUA_MAXINTEGER / 4) total = LUA_MAXINTEGER / 4;
    luaL_Buffer out;
    size_t size = (size_t)total;
    char *data = luaL_buffinitsize(L, &out, size);
    memcpy(data, text.data, text.size);
    memcpy(data + text.size, separator.data, separator.size);
    for (size_t done = unit; done < size; done *= 2)
        memcpy(data + done, data, done < size - done ? done : size - done);
    luaL_pushresultsize(&out, size - separator.size);
    return 1;
}

/* Turns into text, before Lua can, each argument of a "%s" that has an address. */
static int string_format(lua_State *L) {
    struct bytes format = sandbox_check_text(L, 1);
    int argument = 1, count = lua_gettop(L);
    for (const char *at = format.data, *end = at + format.size; at < end; at++) {
        if (*at != '%' || *++at == '%') continue;
        while ((*at >= '0' && *at <= '9') || *at == '.' || *at == '-' || *at == '+' || *at == ' ' ||
               *at == '#')
            at++;
        if (*at == 'p') sandbox_raise(L, "'%%p' is not available, since addresses could not be replayed");
        if (++argument > count) break;
        if (*at != 's') continue;
        int type = lua_type(L, argument);
        if (type <= LUA_TSTRING && type != LUA_TLIGHTUSERDATA) continue;
        guard_check(L);
        sandbox_to_text(L, argument);
        lua_replace(L, argument);
    }
    return sandbox_call_bounded(L);
}

void sandbox_fit_string(lua_State *L) {
    static const luaL_Reg functions[] = {{"find", string_find}, {"gmatch", string_gmatch},
                                         {"gsub", string_gsub}, {"match", string_match},
                                         {"rep", string_rep},   {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    sandbox_remove(L, (const char *[]){"dump", NULL});
    sandbox_wrap(L, "format", string_format);
    sandbox_wrap(L, "char", sandbox_call_bounded);
    sandbox_wrap(L, "pack", sandbox_call_bounded);
}
