#include "base/check.h"
#include "base/pack.h"
#include "broker/parts.h"

enum type { TYPE_COUNT, TYPE_SIZE, TYPE_DURATION, TYPE_CHOICE, TYPE_FLAG, TYPE_QUEUE, TYPE_SELECTOR };
enum { OF_QUEUE = 1, OF_TOPIC = 2, OF_SUBSCRIPTION = 4, OF_QUEUES = OF_QUEUE | OF_SUBSCRIPTION, OF_ALL = 7 };
enum { CHOICES = 3 };

/* Those whose fallback is UNLIMITED can be set back to that with false. */
static const struct property {
    const char *name;
    size_t slot;
    enum type type;
    unsigned of;
    int64_t fallback, least;
    const char *choices[CHOICES];
} table[] = {
#define AT(field) .slot = offsetof(struct properties, field)
    {"max_messages", AT(max_messages), TYPE_COUNT, OF_QUEUES, UNLIMITED, .least = 1},
    {"max_bytes", AT(max_bytes), TYPE_SIZE, OF_QUEUES, UNLIMITED, .least = 1},
    {"max_message_bytes", AT(max_message_bytes), TYPE_SIZE, OF_ALL, UNLIMITED, .least = 1},
    {"max_producers", AT(max_producers), TYPE_COUNT, OF_QUEUES, UNLIMITED, .least = 1},
    {"when_full", AT(when_full), TYPE_CHOICE, OF_QUEUES, .choices = {"wait", "refuse", "drop_oldest"}},
    {"max_active", AT(max_active), TYPE_COUNT, OF_ALL, UNLIMITED, .least = 1},
    {"max_backup", AT(max_backup), TYPE_COUNT, OF_QUEUES, UNLIMITED, .least = 0},
    {"prefetch", AT(prefetch), TYPE_COUNT, OF_QUEUES, 1, .least = 1},
    {"max_attempts", AT(max_attempts), TYPE_COUNT, OF_QUEUES, 5, .least = 1},
    {"backoff", AT(backoff_ms), TYPE_DURATION, OF_QUEUES, .fallback = 1000},
    {"keep_idle", AT(keep_idle_ms), TYPE_DURATION, OF_ALL, .fallback = UNLIMITED},
    {"locality", AT(locality), TYPE_CHOICE, OF_ALL, .choices = {"any", "prefer", "only"}},
    {"dead_letter", AT(dead_letter), TYPE_QUEUE, .of = OF_ALL},
    {"durable", AT(durable), TYPE_FLAG, OF_ALL, .fallback = true},
    {"selector", AT(selector), TYPE_SELECTOR, .of = OF_SUBSCRIPTION},
#undef AT
};

static void *slot_of(const struct properties *properties, const struct property *property) {
    return (char *)properties + property->slot;
}

static unsigned kind_at(struct bytes path) {
    struct bytes parent = path_parent(path);
    return broker_is_topic(path)                    ? OF_TOPIC
           : parent.size && broker_is_topic(parent) ? OF_SUBSCRIPTION
                                                    : OF_QUEUE;
}

static bool is_false(const msgpack_object *value) {
    return value->type == MSGPACK_OBJECT_BOOLEAN && !value->via.boolean;
}

static int read_queue(const msgpack_object *value, struct bytes own, struct buffer *path,
                      struct error *error) {
    path->size = 0;
    if (is_false(value)) return 0;
    struct bytes text = tree_text(value);
    if (path_parse(text, UINT8_MAX, path, error) || !broker_is_queue(buffer_bytes(path)))
        return check_refuse(value, "a queue's path, or false", error);
    if (bytes_equal(buffer_bytes(path), own) && !bytes_equal(own, BYTES(BROKER_DEAD_LETTERS)))
        return check_refuse(value, "another queue than itself", error);
    return 0;
}

static int read_selector(const msgpack_object *value, struct buffer *kept, struct error *error) {
    struct bytes text;
    struct selector *selector;
    if (check_text(value, &text, error) || selector_compile(text, &selector, error)) return (int)error->code;
    selector_free(selector);
    kept->size = 0;
    buffer_add(kept, text);
    return 0;
}

static int read_value(const struct property *property, const msgpack_object *value, struct bytes path,
                      void *slot, struct error *error) {
    int64_t *number = slot;
    size_t choice = 0;
    bool flag = false;
    int rc = 0;
    if (property->fallback == UNLIMITED &&
        (is_false(value) || bytes_equal(tree_text(value), BYTES("forever")))) {
        *number = UNLIMITED;
        return 0;
    }
    switch (property->type) {
    case TYPE_COUNT: return check_integer(value, property->least, INT64_MAX, number, error);
    case TYPE_SIZE: return check_size(value, property->least, INT64_MAX, number, error);
    case TYPE_DURATION: return check_duration(value, number, error);
    case TYPE_QUEUE: return read_queue(value, path, slot, error);
    case TYPE_SELECTOR: return read_selector(value, slot, error);
    case TYPE_CHOICE: rc = CHECK_CHOICE(value, "choice", property->choices, &choice, error); break;
    case TYPE_FLAG: rc = check_flag(value, &flag, error); break;
    }
    *number = (int64_t)choice + flag;
    return rc;
}

static int read_pair(struct properties *properties, struct bytes path, const msgpack_object_kv *pair,
                     struct error *error) {
    size_t index;
    if (CHECK_CHOICE(&pair->key, "property", table, &index, error)) return (int)error->code;
    const struct property *property = &table[index];
    if (!(property->of & kind_at(path)))
        return error_set(error, STEMMA_BAD_VALUE, "%s is only for a queue%s", property->name,
                         property->of & OF_QUEUE ? "" : " under a topic");
    if (pair->val.type == MSGPACK_OBJECT_NIL) return 0;
    properties->has_prefetch |= slot_of(properties, property) == &properties->prefetch;
    if (read_value(property, &pair->val, path, slot_of(properties, property), error) == 0) return 0;
    return error_prefix(error, "%s", property->name);
}

int properties_change(struct properties *properties, struct bytes path, struct bytes packed,
                      struct error *error) {
    int rc = packed_check(packed, LIMITS_MAX_LEVELS, error);
    if (rc) return rc;
    msgpack_object head = packed_peek(packed);
    bool is_empty =
        head.type == MSGPACK_OBJECT_NIL || (head.type == MSGPACK_OBJECT_ARRAY && !head.via.array.size);
    if (!is_empty && head.type != MSGPACK_OBJECT_MAP) {
        msgpack_object all = packed_take(&packed);
        return check_refuse(&all, "a table of properties", error);
    }
    msgpack_object_kv pair;
    for (struct packed_pairs pairs = packed_pairs(packed); !rc && packed_next_pair(&pairs, &pair);)
        rc = read_pair(properties, path, &pair, error);
    return rc;
}

int properties_open(struct properties *properties, struct bytes path, struct bytes packed,
                    struct error *error) {
    *properties = (struct properties){0};
    buffer_add(&properties->dead_letter, BYTES(BROKER_DEAD_LETTERS));
    for (const struct property *property = table; property < table + COUNT_OF(table); property++)
        if (property->type < TYPE_QUEUE) *(int64_t *)slot_of(properties, property) = property->fallback;
    return properties_change(properties, path, packed, error);
}

/* False, having packed nothing, if it is not set. */
static bool pack_property(const struct property *property, const void *slot, struct buffer *out) {
    int64_t number = property->type < TYPE_QUEUE ? *(const int64_t *)slot : 0;
    struct bytes text = property->type < TYPE_QUEUE ? NO_BYTES : buffer_bytes(slot);
    if (property->type == TYPE_SELECTOR ? !text.size : number == UNLIMITED && property->fallback == UNLIMITED)
        return false;
    pack_text(out, property->name);
    if (text.size) {
        pack_string(out, text);
    } else if (property->type == TYPE_FLAG || property->type == TYPE_QUEUE) {
        pack_flag(out, number);
    } else if (property->type == TYPE_CHOICE) {
        pack_text(out, property->choices[number]);
    } else if (property->type == TYPE_DURATION && number % 1000) {
        pack_double(out, (double)number / 1000);
    } else {
        pack_int64(out, property->type == TYPE_DURATION ? number / 1000 : number);
    }
    return true;
}

void properties_pack(const struct properties *properties, struct bytes path, bool to_keep,
                     struct buffer *out) {
    size_t mark = pack_open(out), count = 0;
    for (const struct property *property = table; property < table + COUNT_OF(table); property++) {
        const void *slot = slot_of(properties, property);
        if (to_keep && slot == &properties->prefetch && !properties->has_prefetch) continue;
        count += (property->of & kind_at(path)) && pack_property(property, slot, out);
    }
    pack_close_map(out, mark, count);
}

void properties_free(struct properties *properties) {
    buffer_free(&properties->dead_letter);
    buffer_free(&properties->selector);
}
