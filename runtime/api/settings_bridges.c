/* The setting `bridges`. No error repeats a token. */
#include <curl/curl.h>
#include <glib.h>
#include <unistd.h>

#include "api/grant.h"
#include "api/settings.h"
#include "base/check.h"
#include "base/path.h"
#include "base/quote.h"

static bool has_part(CURLU *url, CURLUPart part) {
    char *text = NULL;
    bool has = curl_url_get(url, part, &text, 0) == CURLUE_OK;
    curl_free(text);
    return has;
}

static int take_url(const msgpack_object *value, struct buffer *out, struct error *error) {
    struct bytes text = tree_text(value);
    while (text.size && text.data[text.size - 1] == '/') text.size--;
    char *copy = bytes_copy(text);
    CURLU *url = memory_checked(curl_url());
    bool is_sound = (g_str_has_prefix(copy, "http://") || g_str_has_prefix(copy, "https://")) &&
                    curl_url_set(url, CURLUPART_URL, copy, 0) == CURLUE_OK &&
                    !has_part(url, CURLUPART_USER) && !has_part(url, CURLUPART_QUERY) &&
                    !has_part(url, CURLUPART_FRAGMENT);
    curl_url_cleanup(url);
    free(copy);
    buffer_add(out, text);
    return is_sound
               ? 0
               : error_set(error, STEMMA_BAD_VALUE,
                           "expected \"http://HOST:PORT\" or \"https://HOST:PORT\", with no user or query");
}

static int take_token(const msgpack_object *value, struct buffer *out, struct error *error) {
    const msgpack_object *secret = tree_get(value, "secret");
    buffer_add(out, tree_text(secret ? secret : value));
    return out->size ? 0 : error_set(error, STEMMA_BAD_VALUE, "expected text, or { secret = \"NAME\" }");
}

static int take_ca(const msgpack_object *value, struct buffer *out, struct error *error) {
    buffer_printf(out, "%.*s", BYTES_ARGS(tree_text(value)));
    return access(out->data, R_OK) ? check_refuse(value, "a file of certificates that can be read", error)
                                   : 0;
}

static int take_role(const msgpack_object *value, struct buffer *out, struct error *error) {
    size_t index = 0;
    int rc = CHECK_CHOICE(value, "role", grant_role_names, &index, error);
    buffer_printf(out, "%zu", index);
    return rc;
}

static int take_path(const msgpack_object *value, struct buffer *out, struct error *error) {
    struct bytes text = tree_text(value);
    return bytes_equal(text, BYTES("/")) ? 0 : path_parse(text, LIMITS_PATH_BYTES, out, error);
}

static const struct {
    const char *name;
    enum config_kind kind;
    int (*take)(const msgpack_object *, struct buffer *, struct error *);
    bool is_required;
} options[] = {{"url", CONFIG_BRIDGE_URL, take_url, true},
               {"token", CONFIG_BRIDGE_TOKEN, take_token, true},
               {"ca_file", CONFIG_BRIDGE_CA, take_ca, false},
               {"role", CONFIG_BRIDGE_ROLE, take_role, false},
               {"path", CONFIG_BRIDGE_PATH, take_path, false}};

static int set_option(struct effects_config *config, struct bytes name, const msgpack_object_kv *pair,
                      struct error *error) {
    size_t index;
    if (CHECK_CHOICE(&pair->key, "option", options, &index, error)) return (int)error->code;
    enum config_kind kind = options[index].kind;
    if (kind == CONFIG_BRIDGE_TOKEN && pair->val.type == MSGPACK_OBJECT_MAP) kind = CONFIG_BRIDGE_SECRET;
    struct buffer text = {0};
    int rc = options[index].take(&pair->val, &text, error);
    if (!rc) rc = config_add(config, kind, name, buffer_bytes(&text), error);
    buffer_free(&text);
    return rc ? error_prefix(error, "%s", options[index].name) : 0;
}

static int set_one(struct effects_config *config, struct bytes name, const msgpack_object *value,
                   struct error *error) {
    if (path_check_name(name, error))
        return error_set(error, STEMMA_BAD_VALUE,
                         "a bridge's name is a letter, then letters, digits, _, - and .");
    if (value->type != MSGPACK_OBJECT_MAP)
        return error_set(error, STEMMA_BAD_VALUE, "expected a table with url and token");
    for (uint32_t i = 0; i < value->via.map.size; i++)
        if (set_option(config, name, &value->via.map.ptr[i], error)) return (int)error->code;
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (options[i].is_required && !tree_get(value, options[i].name))
            return error_set(error, STEMMA_BAD_VALUE, "%s is missing", options[i].name);
    return 0;
}

int settings_set_bridges(struct settings *settings, const msgpack_object *value, struct error *error) {
    if (value->type != MSGPACK_OBJECT_MAP)
        return error_set(error, STEMMA_BAD_VALUE, "expected a table of bridges by name");
    for (uint32_t i = 0; i < value->via.map.size; i++) {
        const msgpack_object_kv *pair = &value->via.map.ptr[i];
        if (set_one(&settings->effects, tree_text(&pair->key), &pair->val, error))
            return error_prefix(error, "%s", quote_text(tree_text(&pair->key)).text);
    }
    return 0;
}
