#include "api/bridges.h"

#include <assert.h>
#include <curl/curl.h>
#include <glib.h>
#include <unistd.h>

#include "api/grant.h"
#include "base/check.h"
#include "base/path.h"
#include "base/quote.h"
#include "bridge/bridge.h"
#include "broker/broker.h"

static_assert((int)BRIDGE_ADMIN == (int)ROLE_ADMIN, "a bridge's roles are those of tokens");

#define NOTE_KIND "bridges"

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

int bridges_set(struct settings *settings, const msgpack_object *value, struct error *error) {
    if (value->type != MSGPACK_OBJECT_MAP)
        return error_set(error, STEMMA_BAD_VALUE, "expected a table of bridges by name");
    for (uint32_t i = 0; i < value->via.map.size; i++) {
        const msgpack_object_kv *pair = &value->via.map.ptr[i];
        if (set_one(&settings->effects, tree_text(&pair->key), &pair->val, error))
            return error_prefix(error, "%s", quote_text(tree_text(&pair->key)).text);
    }
    return 0;
}

static void on_note(void *has_had, struct bytes name, struct bytes value) {
    (void)name, (void)value;
    *(bool *)has_had = true;
}

static void on_version(void *is_taken, const struct version_row *row) {
    *(bool *)is_taken |= bytes_equal(row->process, BYTES(PATH_NEAR_BRIDGE));
}

/* A program may have a process of its own called "bridge". So the name is reserved only in a store that has
 * had bridges in its config, where it stays so for the instances that those have left. In a cluster it
 * is wherever it is free: a node whose config has no bridge yet must be able to take one over. */
static int reserve_name(struct node *node, bool *is_reserved, struct error *error) {
    struct store *store = node->store;
    bool is_taken = false;
    if (store->notes(store, NOTE_KIND, on_note, is_reserved, error)) return (int)error->code;
    bool has_any = config_next(&node->settings.effects, CONFIG_BRIDGE_URL, &(struct config_entry){0});
    if (*is_reserved || (!has_any && !store->commons)) return 0;
    if (store->versions(store, on_version, &is_taken, error)) return (int)error->code;
    if (is_taken && has_any)
        return error_set(error, STEMMA_BAD_VALUE,
                         "bridges: the store has a process called 'bridge', so its paths cannot be bridges");
    *is_reserved = !is_taken;
    return has_any ? store->set_note(store, NOTE_KIND, BYTES("reserved"), BYTES("1"), error) : 0;
}

int bridges_choose_processes(struct node *node, struct error *error) {
    bool is_reserved = false;
    if (reserve_name(node, &is_reserved, error)) return (int)error->code;
    const struct built_in **next = node->built_ins;
    for (const struct built_in *const *each = broker_processes; *each; each++) *next++ = *each;
    *next++ = &bridge_far_process;
    if (is_reserved) *next++ = &bridge_near_process;
    *next = NULL;
    return 0;
}

bool bridges_may_mount(const struct node *node, struct bytes path) {
    struct bytes process = path_process((struct bytes){path.data, path_descend(path, 0)});
    const struct built_in *const *each = node->built_ins;
    while (*each && !bytes_equal(process, bytes_of((*each)->name))) each++;
    return *each && (*each)->carry;
}

/* Any token may connect: each message is checked against its rights. */
const struct operation bridges_exchange = {
    .name = "exchange",
    .role = ROLE_READ,
    .method = HTTP_POST,
    .ask = ASK_EXCHANGE,
    .waits = true,
    .any_prefix = true,
    .parameters = {{.name = "batch", .slot = offsetof(struct arguments, payload), .type = ARG_VALUE}}};

uint64_t bridges_begin(struct node *node, const struct operation *operation, struct arguments *arguments,
                       answer_handler handler, void *context) {
    const struct grant *grant = arguments->caller->grant;
    struct bridge_rights rights = {grant ? (enum bridge_role)grant->role : BRIDGE_ADMIN,
                                   grant_is_narrow(grant) ? grant->prefix : NO_BYTES};
    struct buffer room = {0};
    struct ask ask;
    struct error error;
    uint64_t ticket = 0;
    if (bridge_make_ask(tree_text(arguments->payload.object), rights, &room, &ask, &error)) {
        error_prefix(&error, "%s", operation->name);
        error_pack(&room, &error, 0);
        handler(context, false, buffer_bytes(&room));
    } else {
        ticket = engine_ask(node->engine, &ask, handler, context);
    }
    buffer_free(&room);
    return ticket;
}
