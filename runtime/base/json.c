/* JSON text to a packed value. json_write.c has the reverse. */
#include "base/json.h"

#include <glib.h>
#include <jansson.h>

#include "base/pack.h"

static bool pack_json(json_t *json, unsigned levels_left, struct buffer *out);

static bool pack_json_array(const json_t *array, unsigned levels_left, struct buffer *out) {
    size_t count = json_array_size(array);
    pack_array(out, count);
    for (size_t i = 0; i < count; i++)
        if (!pack_json(json_array_get(array, i), levels_left, out)) return false;
    return true;
}

static bool pack_json_object(json_t *object, unsigned levels_left, struct buffer *out) {
    const char *key;
    json_t *member;
    size_t count = 0;
    json_object_foreach(object, key, member) { count += !json_is_null(member); }
    pack_map(out, count);
    json_object_foreach(object, key, member) {
        if (json_is_null(member)) continue;
        pack_text(out, key);
        if (!pack_json(member, levels_left, out)) return false;
    }
    return true;
}

/* False if it is too deep. */
static bool pack_json(json_t *json, unsigned levels_left, struct buffer *out) {
    switch (json_typeof(json)) {
    case JSON_OBJECT: return levels_left && pack_json_object(json, levels_left - 1, out);
    case JSON_ARRAY: return levels_left && pack_json_array(json, levels_left - 1, out);
    case JSON_STRING:
        pack_string(out, (struct bytes){json_string_value(json), json_string_length(json)});
        break;
    case JSON_INTEGER: pack_int64(out, json_integer_value(json)); break;
    case JSON_REAL: pack_double(out, json_real_value(json)); break;
    case JSON_TRUE: pack_true(out); break;
    case JSON_FALSE: pack_false(out); break;
    case JSON_NULL: pack_nil(out); break;
    }
    return true;
}

static int refuse_depth(unsigned max_levels, struct error *error) {
    return error_set(error, STEMMA_LIMIT, "the JSON is nested more than %u levels deep", max_levels);
}

static int refuse_text(const json_error_t *fault, struct error *error) {
    char *cause = g_utf8_make_valid(fault->text, -1); /* It quotes the input. */
    for (char *at = cause; *at; at++)
        if (g_ascii_iscntrl(*at)) *at = ' ';
    int rc = error_set(error, STEMMA_BAD_VALUE, "bad JSON at line %d, column %d: %s", fault->line,
                       fault->column, cause);
    g_free(cause);
    return rc;
}

int json_to_packed(struct bytes text, unsigned max_levels, struct buffer *out, struct error *error) {
    const struct bytes order_mark = BYTES("\xef\xbb\xbf");
    if (text.size >= order_mark.size && memcmp(text.data, order_mark.data, order_mark.size) == 0)
        text = (struct bytes){text.data + order_mark.size, text.size - order_mark.size};
    if (text.size == 0) return error_set(error, STEMMA_BAD_VALUE, "bad JSON: the text is empty");
    /* jansson lets one pass after a number. */
    if (memchr(text.data, '\0', text.size))
        return error_set(error, STEMMA_BAD_VALUE, "bad JSON: the text has a NUL byte");
    json_error_t fault;
    json_t *json = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
    if (!json && json_error_code(&fault) == json_error_stack_overflow) return refuse_depth(max_levels, error);
    if (!json) return refuse_text(&fault, error);
    size_t start = out->size;
    bool packed = pack_json(json, max_levels, out);
    json_decref(json);
    if (packed) return 0;
    out->size = start;
    return refuse_depth(max_levels, error);
}
