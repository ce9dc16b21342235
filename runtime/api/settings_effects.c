/* The settings about the world outside. No error repeats a secret or a database's URL. */
#include <unistd.h>

#include "api/answer.h"
#include "base/check.h"
#include "api/settings.h"
#include "base/path.h"
#include "base/quote.h"
#include "effects/http/address.h"
#include "effects/sql/driver.h"
#include "store/store.h"

static int set_allow(struct effects_config *config, const msgpack_object *value, struct error *error) {
    bool is_empty = value->type == MSGPACK_OBJECT_MAP && value->via.map.size == 0;
    if (value->type != MSGPACK_OBJECT_ARRAY && !is_empty)
        return check_refuse(value, "a list of hosts", error);
    config->narrowed = true;
    msgpack_object_array rules = answer_list(value);
    for (uint32_t i = 0; i < rules.size; i++) {
        struct bytes rule = tree_text(&rules.ptr[i]);
        if (!address_is_rule(rule))
            return check_refuse(&rules.ptr[i],
                                "HOST, *.DOMAIN or ADDRESS, with or without :PORT, or ADDRESS/BITS", error);
        if (config_add(config, CONFIG_ALLOW, rule, NO_BYTES, error)) return (int)error->code;
    }
    return 0;
}

static int set_response_bytes(struct effects_config *config, const msgpack_object *value,
                              struct error *error) {
    int64_t size = 0;
    int rc = check_size(value, 1, 512 << 20, &size, error);
    config->response_bytes = (size_t)size;
    return rc;
}

static int set_per_host(struct effects_config *config, const msgpack_object *value, struct error *error) {
    int64_t count = 0;
    int rc = check_integer(value, 1, 512, &count, error);
    config->per_host = (unsigned)count;
    return rc;
}

static int set_ca_file(struct effects_config *config, const msgpack_object *value, struct error *error) {
    char *name = bytes_copy(tree_text(value));
    bool is_readable = access(name, R_OK) == 0;
    free(name);
    return is_readable ? config_add(config, CONFIG_AUTHORITIES, NO_BYTES, tree_text(value), error)
                       : check_refuse(value, "a file of certificates that can be read", error);
}

int settings_set_http(struct settings *settings, const msgpack_object *value, struct error *error) {
    static const struct {
        const char *name;
        int (*set)(struct effects_config *, const msgpack_object *, struct error *);
    } setters[] = {{"allow", set_allow},
                   {"response_bytes", set_response_bytes},
                   {"per_host", set_per_host},
                   {"ca_file", set_ca_file}};
    if (value->type != MSGPACK_OBJECT_MAP) return check_refuse(value, "a table of settings by name", error);
    for (uint32_t i = 0; i < value->via.map.size; i++) {
        const msgpack_object_kv *pair = &value->via.map.ptr[i];
        size_t index;
        if (CHECK_CHOICE(&pair->key, "setting", setters, &index, error)) return (int)error->code;
        if (setters[index].set(&settings->effects, &pair->val, error))
            return error_prefix(error, "%s", setters[index].name);
    }
    return 0;
}

static int add_all(struct settings *settings, enum config_kind kind, const msgpack_object *value,
                   int (*check)(struct bytes, struct error *), struct error *error) {
    if (value->type != MSGPACK_OBJECT_MAP)
        return error_set(error, STEMMA_BAD_VALUE, "expected a table by name");
    for (uint32_t i = 0; i < value->via.map.size; i++) {
        const msgpack_object_kv *pair = &value->via.map.ptr[i];
        struct bytes name = tree_text(&pair->key), text = tree_text(&pair->val);
        if (name.size == 0 || name.size > LIMITS_NAME_BYTES) return check_refuse(&pair->key, "a name", error);
        int rc = text.size ? 0 : error_set(error, STEMMA_BAD_VALUE, "expected text that is not empty");
        if (rc || (check && check(text, error)) || config_add(&settings->effects, kind, name, text, error))
            return error_prefix(error, "%s", quote_text(name).text);
    }
    return 0;
}

int settings_set_secrets(struct settings *settings, const msgpack_object *value, struct error *error) {
    return add_all(settings, CONFIG_SECRET, value, NULL, error);
}

int settings_set_databases(struct settings *settings, const msgpack_object *value, struct error *error) {
    return add_all(settings, CONFIG_DATABASE, value, driver_check_url, error);
}

static int check_store_url(struct bytes url, struct error *error) {
    if (driver_check_url(url, error) == 0) return 0;
    return error_set(error, STEMMA_BAD_VALUE,
                     "expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE or sqlite:FOLDER");
}

int settings_set_stores(struct settings *settings, const msgpack_object *value, struct error *error) {
    for (uint32_t i = 0; value->type == MSGPACK_OBJECT_MAP && i < value->via.map.size; i++) {
        const msgpack_object *name = &value->via.map.ptr[i].key;
        if (path_check_name(tree_text(name), error) || bytes_equal(tree_text(name), BYTES(STORE_MAIN)))
            return check_refuse(name, "a name of letters, digits and _ - . other than " STORE_MAIN, error);
    }
    return add_all(settings, CONFIG_STORE, value, check_store_url, error);
}

int settings_set_connections(struct settings *settings, const msgpack_object *value, struct error *error) {
    int64_t count = 0;
    int rc = check_integer(value, 1, 1000, &count, error);
    settings->effects.connections = (unsigned)count;
    return rc;
}
