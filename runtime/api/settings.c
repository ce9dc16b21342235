#include "api/settings.h"

#include <glib.h>
#include <inttypes.h>

#include "api/answer.h"
#include "base/check.h"
#include "engine/engine.h"

enum unit { UNIT_COUNT, UNIT_BYTES, UNIT_DURATION };

#define FIELD(name) offsetof(struct limits, name), sizeof(LIMITS_DEFAULT.name)

static const struct limit {
    const char *name;
    enum unit unit;
    size_t offset, size;
    int64_t least, most;
    const char *help;
} limits[] = {
    {"message_bytes", UNIT_BYTES, FIELD(message_bytes), 1, 512 << 20, "the size of a message"},
    {"message_levels", UNIT_COUNT, FIELD(message_levels), 1, LIMITS_MAX_LEVELS, "how deep its tables nest"},
    {"path_segments", UNIT_COUNT, FIELD(path_segments), 1, LIMITS_PATH_BYTES / 2, "the depth of a path"},
    {"step_time", UNIT_DURATION, FIELD(step_ms), 1, 0, "the CPU time of a step"},
    {"step_bytes", UNIT_BYTES, FIELD(step_bytes), 1, INT64_C(1) << 40, "the memory of a step"},
    {"mailbox", UNIT_COUNT, FIELD(mailbox), 1, UINT32_MAX, "queued messages of an instance"},
    {"fault_keep", UNIT_DURATION, FIELD(fault_keep_ms), 1, 0, "how long faults stay"},
    {"resident", UNIT_COUNT, FIELD(resident), 0, UINT32_MAX, "idle durable instances kept in memory"},
};

static int check_limit(const struct limit *limit, const msgpack_object *value, int64_t *number,
                       struct error *error) {
    if (limit->unit == UNIT_COUNT) return check_integer(value, limit->least, limit->most, number, error);
    if (limit->unit == UNIT_BYTES) return check_size(value, limit->least, limit->most, number, error);
    int rc = check_duration(value, number, error);
    return rc || *number >= limit->least ? rc : check_refuse(value, "a duration above zero", error);
}

int settings_set_limit(struct settings *settings, const msgpack_object *name, const msgpack_object *value,
                       struct error *error) {
    size_t index;
    int64_t number;
    int rc = CHECK_CHOICE(name, "limit", limits, &index, error);
    if (rc) return rc;
    const struct limit *limit = &limits[index];
    if (check_limit(limit, value, &number, error)) return error_prefix(error, "%s", limit->name);
    uint32_t narrow = (uint32_t)number;
    memcpy((char *)&settings->limits + limit->offset,
           limit->size == sizeof narrow ? (void *)&narrow : &number, limit->size);
    return 0;
}

void settings_describe_limits(struct buffer *cells) {
    const struct limits defaults = LIMITS_DEFAULT;
    for (const struct limit *limit = limits; limit < limits + COUNT_OF(limits); limit++) {
        uint32_t narrow = 0;
        int64_t number = 0;
        memcpy(limit->size == sizeof narrow ? (void *)&narrow : &number,
               (const char *)&defaults + limit->offset, limit->size);
        number += narrow;
        buffer_printf(cells, "  %s=", limit->name);
        if (limit->unit == UNIT_COUNT)
            buffer_printf(cells, "%" PRId64, number);
        else if (limit->unit == UNIT_BYTES)
            buffer_printf(cells, "%" PRId64 "MiB", number >> 20);
        else if (number % 86400000 == 0)
            buffer_printf(cells, "%" PRId64 "d", number / 86400000);
        else
            buffer_printf(cells, "%gs", (double)number / 1000);
        buffer_printf(cells, "\t%s\n", limit->help);
    }
}

static int set_data(struct settings *settings, const msgpack_object *value, struct error *error) {
    struct bytes folder = tree_text(value);
    if (folder.size == 0 || folder.size >= sizeof settings->data || memchr(folder.data, 0, folder.size))
        return check_refuse(value, "the name of a folder", error);
    snprintf(settings->data, sizeof settings->data, "%.*s", BYTES_ARGS(folder));
    return 0;
}

/* It may hold a password, so no error repeats it. */
static int set_store(struct settings *settings, const msgpack_object *value, struct error *error) {
    struct bytes url = tree_text(value);
    snprintf(settings->store, sizeof settings->store, "%.*s", BYTES_ARGS(url));
    if (strlen(settings->store) == url.size && (g_str_has_prefix(settings->store, "postgresql://") ||
                                                g_str_has_prefix(settings->store, "postgres://")))
        return 0;
    return error_set(error, STEMMA_BAD_VALUE,
                     "expected a URL such as postgresql://USER@HOST/DATABASE; for a folder, give `data`");
}

static int set_name(struct settings *settings, const msgpack_object *value, struct error *error) {
    struct bytes name = tree_text(value);
    snprintf(settings->name, sizeof settings->name, "%.*s", BYTES_ARGS(name));
    if (name.size && strlen(settings->name) == name.size &&
        g_regex_match_simple("^[\\w.:\\[\\]-]+\\z", settings->name, G_REGEX_RAW, 0))
        return 0;
    return check_refuse(value, "a name of at most 127 letters, digits and . : _ -", error);
}

static int set_nodes(struct settings *settings, const msgpack_object *value, struct error *error) {
    int64_t count;
    int rc = check_integer(value, 1, FLEET_ENGINES, &count, error);
    if (rc == 0) settings->nodes = (unsigned)count;
    return rc;
}

static int set_anywhere(struct settings *settings, const msgpack_object *value, struct error *error) {
    return check_flag(value, &settings->anywhere, error);
}

static int set_workers(struct settings *settings, const msgpack_object *value, struct error *error) {
    int64_t count;
    int rc = check_integer(value, 1, 64, &count, error);
    if (rc == 0) settings->workers = (unsigned)count;
    return rc;
}

static int set_virtual_time(struct settings *settings, const msgpack_object *value, struct error *error) {
    return check_flag(value, &settings->virtual_time, error);
}

static int set_verify_replay(struct settings *settings, const msgpack_object *value, struct error *error) {
    return check_flag(value, &settings->verify_replay, error);
}

static int set_now(struct settings *settings, const msgpack_object *value, struct error *error) {
    settings->has_now = true;
    return check_time(value, &settings->now_ms, error);
}

static int set_seed(struct settings *settings, const msgpack_object *value, struct error *error) {
    int64_t seed;
    int rc = check_integer(value, INT64_MIN, INT64_MAX, &seed, error);
    /* To the engine 0 is no seed, but whoever writes `seed = 0` wants a repeatable run. */
    if (rc == 0) settings->seed = seed ? (uint64_t)seed : UINT64_C(1) << 63;
    return rc;
}

static int set_limits(struct settings *settings, const msgpack_object *value, struct error *error) {
    if (value->type != MSGPACK_OBJECT_MAP) return check_refuse(value, "a table of limits by name", error);
    int rc = 0;
    for (uint32_t i = 0; i < value->via.map.size && !rc; i++)
        rc = settings_set_limit(settings, &value->via.map.ptr[i].key, &value->via.map.ptr[i].val, error);
    return rc;
}

static const struct {
    const char *name;
    int (*set)(struct settings *, const msgpack_object *, struct error *);
} setters[] = {
    {"data", set_data},
    {"store", set_store},
    {"node", set_name},
    {"nodes", set_nodes},
    {"anywhere", set_anywhere},
    {"workers", set_workers},
    {"virtual_time", set_virtual_time},
    {"verify_replay", set_verify_replay},
    {"now", set_now},
    {"seed", set_seed},
    {"limits", set_limits},
    {"http", settings_set_http},
    {"secrets", settings_set_secrets},
    {"bridges", settings_set_bridges},
    {"databases", settings_set_databases},
    {"stores", settings_set_stores},
    {"database_connections", settings_set_connections},
};

int settings_set(struct settings *settings, struct bytes name, const msgpack_object *value,
                 struct error *error) {
    msgpack_object key = tree_of_text(name);
    size_t index;
    int rc = CHECK_CHOICE(&key, "setting", setters, &index, error);
    return rc ? rc : setters[index].set(settings, value, error);
}

static int read_map(struct settings *settings, const msgpack_object *map, struct error *error) {
    if (map->type != MSGPACK_OBJECT_MAP) return check_refuse(map, "a table of settings by name", error);
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        size_t index;
        int rc = CHECK_CHOICE(&pair->key, "setting", setters, &index, error);
        if (rc) return rc;
        if (setters[index].set(settings, &pair->val, error))
            return error_prefix(error, "%s", setters[index].name);
    }
    return 0;
}

int settings_read(struct settings *settings, struct bytes packed, struct error *error) {
    struct tree tree;
    int rc = tree_parse(&tree, packed, ANSWER_LEVELS, error);
    if (rc) return rc;
    if (tree.root.type != MSGPACK_OBJECT_NIL) rc = read_map(settings, &tree.root, error);
    tree_free(&tree);
    return rc;
}
