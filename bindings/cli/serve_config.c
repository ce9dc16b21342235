#include "cli/serve_config.h"

#include <glib.h>
#include <stdio.h>
#include <unistd.h>

#include "api/answer.h"
#include "base/check.h"
#include "cli/serve_file.h"
#include "host/remote.h"

static int set_text(char *to, size_t room, const msgpack_object *value, const char *expected,
                    struct error *error) {
    struct bytes text = tree_text(value);
    if (text.size == 0 || text.size >= room) return check_refuse(value, expected, error);
    snprintf(to, room, "%.*s", BYTES_ARGS(text));
    return 0;
}

static int set_address(char *address, const msgpack_object *value, struct error *error) {
    return set_text(address, SERVE_ADDRESS_BYTES, value, "\"HOST:PORT\"", error);
}

static int set_listen(struct serve_config *config, const msgpack_object *value, struct error *error) {
    return set_address(config->listen, value, error);
}

static int set_stomp(struct serve_config *config, const msgpack_object *value, struct error *error) {
    return set_address(config->stomp, value, error);
}

static int set_tls(struct serve_config *config, const msgpack_object *value, struct error *error) {
    static const char *const names[] = {"certificate", "key"};
    char *const files[] = {config->tls.certificate, config->tls.key};
    for (uint32_t i = 0; value->type == MSGPACK_OBJECT_MAP && i < value->via.map.size; i++) {
        const msgpack_object_kv *pair = &value->via.map.ptr[i];
        size_t index;
        if (CHECK_CHOICE(&pair->key, "setting", names, &index, error)) return (int)error->code;
        if (set_text(files[index], PATH_MAX, &pair->val, "the name of a file", error))
            return error_prefix(error, "%s", names[index]);
    }
    if (*files[0] && *files[1]) return 0;
    return error_set(error, STEMMA_BAD_VALUE, "expected { certificate = FILE, key = FILE }");
}

static int set_plaintext(struct serve_config *config, const msgpack_object *value, struct error *error) {
    return check_flag(value, &config->plaintext, error);
}

static int set_watch(struct serve_config *config, const msgpack_object *value, struct error *error) {
    return check_flag(value, &config->watch, error);
}

static int set_log_level(struct serve_config *config, const msgpack_object *value, struct error *error) {
    size_t index = 0;
    int rc = CHECK_CHOICE(value, "level", logs_level_names, &index, error);
    config->log.level = (enum log_level)index;
    return rc;
}

static int set_log_format(struct serve_config *config, const msgpack_object *value, struct error *error) {
    static const char *const formats[] = {"text", "json"};
    size_t index = 0;
    int rc = CHECK_CHOICE(value, "format", formats, &index, error);
    config->log.json = index == 1;
    return rc;
}

static int set_connections(struct serve_config *config, const msgpack_object *value, struct error *error) {
    int64_t count = 0;
    int rc = check_integer(value, 8, 1000000, &count, error);
    config->http.connections = (size_t)count;
    return rc;
}

static int check_timeout(const msgpack_object *value, int64_t *timeout_ms, struct error *error) {
    if (check_duration(value, timeout_ms, error)) return (int)error->code;
    return *timeout_ms > 0 && *timeout_ms <= 86400000 ? 0 : check_refuse(value, "from 1ms to 1d", error);
}

static int set_client_timeout(struct serve_config *config, const msgpack_object *value, struct error *error) {
    return check_timeout(value, &config->http.client_timeout_ms, error);
}

static int set_idle_timeout(struct serve_config *config, const msgpack_object *value, struct error *error) {
    return check_timeout(value, &config->http.idle_timeout_ms, error);
}

static int set_stop_timeout(struct serve_config *config, const msgpack_object *value, struct error *error) {
    return check_timeout(value, &config->http.stop_timeout_ms, error);
}

/* Those without a function are the node's. */
static const struct setter {
    const char *name;
    int (*set)(struct serve_config *, const msgpack_object *, struct error *);
} setters[] = {
    {"data", NULL},
    {"store", NULL},
    {"stores", NULL},
    {"node", NULL},
    {"workers", NULL},
    {"limits", NULL},
    {"verify_replay", NULL},
    {"http", NULL},
    {"secrets", NULL},
    {"bridges", NULL},
    {"databases", NULL},
    {"database_connections", NULL},
    {"listen", set_listen},
    {"stomp", set_stomp},
    {"tls", set_tls},
    {"plaintext", set_plaintext},
    {"watch", set_watch},
    {"log_level", set_log_level},
    {"log_format", set_log_format},
    {"connections", set_connections},
    {"client_timeout", set_client_timeout},
    {"idle_timeout", set_idle_timeout},
    {"stop_timeout", set_stop_timeout},
};

static int set_pair(struct serve_config *config, const msgpack_object_kv *pair, struct error *error) {
    size_t index;
    int rc = CHECK_CHOICE(&pair->key, "setting", setters, &index, error);
    if (rc) return rc;
    const struct setter *setter = &setters[index];
    rc = setter->set ? setter->set(config, &pair->val, error)
                     : settings_set(&config->settings, bytes_of(setter->name), &pair->val, error);
    return rc ? error_prefix(error, "%s", setter->name) : 0;
}

static int read_file(struct serve_config *config, const char *name, struct error *error) {
    struct buffer packed = {0};
    int rc = serve_file_evaluate(name, &packed, error);
    if (rc == 0) {
        struct tree tree = answer_parse(buffer_bytes(&packed));
        if (tree.root.type != MSGPACK_OBJECT_MAP) rc = check_refuse(&tree.root, "settings by name", error);
        for (uint32_t i = 0; !rc && i < tree.root.via.map.size; i++)
            rc = set_pair(config, &tree.root.via.map.ptr[i], error);
        if (rc) error_prefix(error, "%s", name);
        tree_free(&tree);
    }
    buffer_free(&packed);
    return rc;
}

int serve_config_read_node(struct settings *settings, const struct command_line *line, struct error *error) {
    struct serve_config config = {.settings = *settings};
    const char *file = options_value(line, "config");
    char *own = line->operands[0] ? g_build_filename(line->operands[0], "stemma.conf", NULL) : NULL;
    if (!file && own && g_file_test(own, G_FILE_TEST_EXISTS)) file = own;
    int rc = file ? read_file(&config, file, error) : 0;
    g_free(own);
    if (rc) return rc;
    memcpy(config.settings.data, settings->data, sizeof settings->data); /* That store is the server's. */
    memcpy(config.settings.store, settings->store, sizeof settings->store);
    *settings = config.settings;
    return options_settings(line, settings, error);
}

int serve_config_read(struct serve_config *config, const struct command_line *line, struct error *error) {
    *config = (struct serve_config){.settings = {.data = REMOTE_DATA, .limits = LIMITS_DEFAULT},
                                    .http = {.connections = 10000,
                                             .client_timeout_ms = 10000,
                                             .idle_timeout_ms = 120000,
                                             .stop_timeout_ms = 3000},
                                    .log = {.level = LOG_INFO, .json = !isatty(STDERR_FILENO)},
                                    .listen = "127.0.0.1:7420"};
    const char *file = options_value(line, "config");
    if ((file && read_file(config, file, error)) || options_settings(line, &config->settings, error))
        return (int)error->code;
    for (const struct setter *setter = setters; setter < setters + COUNT_OF(setters); setter++) {
        const char *given = setter->set ? options_value(line, setter->name) : NULL;
        if (!given) continue;
        msgpack_object value = tree_of_text(bytes_of(given));
        if (setter->set(config, &value, error)) return error_prefix(error, "--%s", setter->name);
    }
    const char *port = strrchr(config->listen, ':');
    if (!config->settings.name[0])
        snprintf(config->settings.name, sizeof config->settings.name, "%.100s%.8s", g_get_host_name(),
                 port ? port : "");
    if (config->watch && !line->operands[0])
        return error_set(error, STEMMA_BAD_VALUE, "watch: give the PATH to watch");
    return 0;
}
