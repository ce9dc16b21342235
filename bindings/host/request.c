#include "host/request.h"

#include <glib.h>

#include "api/answer.h"
#include "base/check.h"
#include "api/deploy.h"
#include "api/http/route.h"
#include "base/text.h"
#include "base/json.h"
#include "host/endpoint.h"
#include "stemma.h"

enum { MOST_KEY_BYTES = 255 };

bool request_fits_header(struct bytes text) {
    for (size_t i = 0; i < text.size; i++)
        if (!g_ascii_isprint(text.data[i])) return false;
    return text.size > 0;
}

static void add_escaped(struct buffer *out, struct bytes text) {
    char *escaped = g_uri_escape_bytes((const guint8 *)text.data, text.size, "/:");
    buffer_printf(out, "%s", escaped);
    g_free(escaped);
}

static int add_query(struct request *request, const char *name, const msgpack_object *value,
                     struct error *error) {
    struct buffer *out = &request->target;
    buffer_printf(out, "%c%s=", strchr(out->data, '?') ? '&' : '?', name);
    if (value->type == PACKED_FOLDED) return check_refuse(value, "text, a number or a flag", error);
    char digits[400]; /* No exponent, and no point that a whole number's reader would refuse. */
    struct buffer text = {0};
    if (value->type == MSGPACK_OBJECT_STR)
        buffer_add(&text, tree_text(value));
    else if (text_is_float(value))
        buffer_printf(&text, "%s", g_ascii_formatd(digits, sizeof digits, "%f", value->via.f64));
    else
        text_value_line(&text, value, SIZE_MAX);
    if (text_is_float(value) && g_str_has_suffix(text.data, ".000000")) text.size -= strlen(".000000");
    add_escaped(out, buffer_bytes(&text));
    buffer_free(&text);
    return 0;
}

static int add_json(struct request *request, const char *name, const msgpack_object *value,
                    struct error *error) {
    struct buffer packed = {0}, json = {0};
    tree_pack(&packed, value);
    int rc = json_from_packed(buffer_bytes(&packed), JSON_EXACT, &json, error);
    msgpack_object text = tree_of_text(buffer_bytes(&json));
    if (rc == 0) rc = add_query(request, name, &text, error);
    buffer_free(&packed);
    buffer_free(&json);
    return rc;
}

static int add_files(struct request *request, struct bytes place, const msgpack_object *entry,
                     struct error *error) {
    if (place.size == 0 || memchr(place.data, '\0', place.size))
        return error_set(error, STEMMA_BAD_VALUE, "files: expected the name of a file or folder");
    struct buffer only = {0};
    int rc = deploy_collect(stemma_lua(), place, tree_text(entry), &request->body, &only, error);
    msgpack_object name = tree_of_text(buffer_bytes(&only));
    if (rc == 0 && only.size && !entry) rc = add_query(request, "entry", &name, error);
    buffer_free(&only);
    return rc;
}

/* Whoever types a relative one means it from here, and not from where the server was started. */
static int add_folder(struct request *request, const char *name, struct bytes folder, struct error *error) {
    char *given = bytes_copy(folder), *absolute = g_canonicalize_filename(given, NULL);
    msgpack_object value = tree_of_text(strlen(given) == folder.size ? bytes_of(absolute) : folder);
    int rc = add_query(request, name, &value, error);
    g_free(absolute);
    free(given);
    return rc;
}

static int add_key(struct request *request, const msgpack_object *value, struct error *error) {
    struct bytes key = tree_text(value);
    if (!request_fits_header(key) || key.size > MOST_KEY_BYTES || key.data[0] == ' ')
        return check_refuse(value, "1 to 255 printable ASCII characters", error);
    free(request->key);
    request->key = bytes_copy(key);
    return 0;
}

static int add_argument(struct request *request, const struct operation *operation, struct bytes all,
                        const msgpack_object_kv *pair, struct error *error) {
    if (pair->val.type == MSGPACK_OBJECT_NIL) return 0;
    if (operation->method == HTTP_POST && bytes_equal(tree_text(&pair->key), BYTES(ENDPOINT_KEY)))
        return add_key(request, &pair->val, error) ? error_prefix(error, ENDPOINT_KEY) : 0;
    size_t index;
    int rc = check_choice(&pair->key, "option", operation->parameters, operation_parameter_count(operation),
                          sizeof(struct parameter), &index, error);
    if (rc) return rc;
    const struct parameter *parameter = &operation->parameters[index];
    if (parameter->slot == offsetof(struct arguments, folder) && tree_text(&pair->val).size)
        return add_folder(request, parameter->name, tree_text(&pair->val), error);
    if (!route_in_body(parameter))
        return (route_is_json(parameter) ? add_json : add_query)(request, parameter->name, &pair->val, error)
                   ? error_prefix(error, "%s", parameter->name)
                   : 0;
    if (request->body.size) return error_set(error, STEMMA_BAD_VALUE, "%s is given twice", parameter->name);
    if (parameter->type == ARG_FILES && pair->val.type == MSGPACK_OBJECT_STR) {
        msgpack_object entry = packed_get(all, "entry");
        return add_files(request, tree_text(&pair->val), entry.type == MSGPACK_OBJECT_NIL ? NULL : &entry,
                         error);
    }
    tree_pack(&request->body, &pair->val);
    return 0;
}

int request_make(struct request *request, const struct operation *operation, struct bytes arguments,
                 struct error *error) {
    *request = (struct request){0};
    buffer_printf(&request->target, ROUTE_PREFIX "%s", operation->name);
    int rc = packed_check(arguments, ANSWER_LEVELS, error);
    if (rc) return rc;
    msgpack_object_kv pair;
    for (struct packed_pairs pairs = packed_pairs(arguments); !rc && packed_next_pair(&pairs, &pair);)
        rc = add_argument(request, operation, arguments, &pair, error);
    return rc ? error_prefix(error, "%s", operation->name) : 0;
}

void request_free(struct request *request) {
    buffer_free(&request->target);
    buffer_free(&request->body);
    free(request->key);
}
