#include "api/arguments.h"

#include "base/check.h"
#include "api/bridges.h"
#include "api/grant.h"
#include "api/key.h"
#include "api/queues.h"
#include "base/hash.h"
#include "broker/broker.h"

static int take_path(struct argument *argument, struct bytes text, const struct limits *limits,
                     struct error *error) {
    int rc = path_parse(text, limits->path_segments, &argument->owned, error);
    argument->text = buffer_bytes(&argument->owned);
    return rc;
}

static void add_digits(struct buffer *out, uint64_t number, unsigned count) {
    while (count--) buffer_append(out, &"0123456789abcdefghjkmnpqrstvwxyz"[number >> (5 * count) & 31], 1);
}

/* The time comes first: lists are then oldest first, and the store's keys in order. But a request that is
 * repeated under a key must name the same path. */
void arguments_add_fresh_id(struct buffer *path, const struct arguments *arguments, struct node *node) {
    bool keyed = arguments->has_key;
    uint64_t first =
        keyed ? hash_bytes((struct bytes){arguments->key, 8}) : (uint64_t)engine_now_ms(node->engine);
    add_digits(path, first, 9);
    add_digits(path, keyed ? hash_bytes((struct bytes){arguments->key + 8, 8}) : engine_random(node->engine),
               11);
}

static int take_root(struct argument *argument, const struct arguments *arguments, struct node *node,
                     struct error *error) {
    struct bytes what = argument->text;
    struct buffer path = {0};
    bool absolute = what.size && what.data[0] == '/';
    bool fresh = !absolute && !memchr(what.data, ':', what.size);
    int rc = fresh ? path_check_name(what, error) : 0;
    if (rc) return rc;
    if (!absolute) buffer_add(&path, BYTES("/"));
    buffer_add(&path, what);
    if (fresh) {
        buffer_add(&path, BYTES(":"));
        arguments_add_fresh_id(&path, arguments, node);
    }
    rc = take_path(argument, buffer_bytes(&path), &node->settings.limits, error);
    buffer_free(&path);
    if (rc) return rc;
    struct bytes own = argument->text;
    if (bridges_may_mount(node, own)) own = path_beyond_bridges(own);
    struct bytes parent = path_parent(own);
    if (parent.size == 0 || (broker_is_topic(parent) && broker_is_queue(argument->text))) return 0;
    return error_set(error, STEMMA_BAD_VALUE, "%.*s is no root; only its parent can spawn it",
                     BYTES_ARGS(argument->text));
}

int arguments_check_name(struct bytes name, struct error *error) {
    msgpack_object given = tree_of_text(name);
    if (name.size == 0 || name.size > LIMITS_NAME_BYTES)
        return check_refuse(&given, "a name of 1 to 255 bytes", error);
    if (name.data[0] != '_') return 0;
    return error_set(error, STEMMA_REFUSED, "%.*s begins with \"_\", so it is not for outside clients",
                     BYTES_ARGS(name));
}

/* Packing it anew leaves the core only one spelling of each value to read, whoever wrote the input. */
static int take_value(struct argument *argument, const struct limits *limits, struct error *error) {
    packed_put(&argument->owned, &argument->object);
    argument->text = buffer_bytes(&argument->owned);
    if (argument->text.size <= limits->message_bytes) return 0;
    return error_set(error, STEMMA_LIMIT, "%zu bytes is more than the %zu that a message may have",
                     argument->text.size, limits->message_bytes);
}

static int check_files(const struct argument *argument, const struct caller *caller, struct error *error) {
    const msgpack_object *files = &argument->object;
    if (packed_peek(packed_unfold(files)).type == MSGPACK_OBJECT_MAP) return 0;
    if (files->type != MSGPACK_OBJECT_STR || !argument->text.size ||
        memchr(argument->text.data, 0, argument->text.size))
        return check_refuse(files, "a file, a folder, or a table of sources by file name", error);
    if (caller->local) return 0;
    return error_set(error, STEMMA_REFUSED,
                     "only a local caller may name a file or folder; send the sources");
}

static int take_duration(struct argument *argument, struct error *error) {
    int rc = check_duration(&argument->object, &argument->number, error);
    if (argument->number == 0) argument->number = 1; /* To the engine, 0 is no timeout at all. */
    return rc;
}

static int take_wait(struct argument *argument, struct error *error) {
    if (check_flag(&argument->object, &argument->given, error) == 0) return 0;
    argument->given = true;
    return take_duration(argument, error);
}

static int take_status(struct argument *argument, struct error *error) {
    enum { LIVE = STATUS_LOST + 1, ENDED, LIVE_BITS = (1 << (STATUS_ENDING + 1)) - 1 };
    const char *names[] = {[LIVE] = "live", [ENDED] = "ended"};
    for (int status = 0; status < LIVE; status++) names[status] = status_name((enum status)status);
    size_t index;
    int rc = CHECK_CHOICE(&argument->object, "status", names, &index, error);
    argument->number = index == LIVE    ? LIVE_BITS
                       : index == ENDED ? ARGUMENTS_ALL_STATUSES & ~LIVE_BITS
                                        : 1 << index;
    return rc;
}

static int take_level(struct argument *argument, struct error *error) {
    size_t index;
    int rc = CHECK_CHOICE(&argument->object, "level", logs_level_names, &index, error);
    argument->number = (int64_t)index;
    return rc;
}

static int take_receipt(struct argument *argument, struct arguments *arguments, const struct limits *limits,
                        struct error *error) {
    argument->number = (int64_t)hash_bytes(argument->text); /* For the fingerprint. */
    int rc = queues_read_receipt(argument->text, limits->path_segments, &argument->owned, &arguments->receipt,
                                 error);
    argument->text = buffer_bytes(&argument->owned);
    return rc;
}

static int take(struct argument *argument, const struct parameter *parameter, struct node *node,
                struct arguments *arguments, struct error *error) {
    const struct limits *limits = &node->settings.limits;
    const msgpack_object *value = &argument->object;
    enum argument_type type = parameter->type;
    bool is_text = type <= ARG_NAME || type == ARG_TEXT || type == ARG_RECEIPT;
    argument->text = tree_text(value);
    if (is_text && check_text(value, &argument->text, error)) return (int)error->code;
    if (type == ARG_SUBTREE && bytes_equal(argument->text, BYTES("/"))) {
        argument->text = NO_BYTES;
        return 0;
    }
    switch (type) {
    case ARG_PATH:
    case ARG_SUBTREE: return take_path(argument, argument->text, limits, error);
    case ARG_ROOT: return take_root(argument, arguments, node, error);
    case ARG_PROCESS: return path_check_name(argument->text, error);
    case ARG_NAME: return arguments_check_name(argument->text, error);
    case ARG_VALUE: return take_value(argument, limits, error);
    case ARG_FILES: return check_files(argument, arguments->caller, error);
    case ARG_INTEGER:
        return check_integer(value, parameter->least, parameter->most, &argument->number, error);
    case ARG_FLAG: return check_flag(value, &argument->given, error);
    case ARG_DURATION: return take_duration(argument, error);
    case ARG_WAIT: return take_wait(argument, error);
    case ARG_STATUS: return take_status(argument, error);
    case ARG_LEVEL: return take_level(argument, error);
    case ARG_RECEIPT: return take_receipt(argument, arguments, limits, error);
    case ARG_TEXT: break;
    }
    return 0;
}

static int place_all(struct arguments *arguments, const struct operation *operation, size_t count,
                     struct bytes packed, struct error *error) {
    struct packed_pairs pairs = packed_pairs(packed);
    if (pairs.left == 0 && packed_peek(packed).type != MSGPACK_OBJECT_MAP) {
        msgpack_object all = packed_take(&packed);
        return all.type == MSGPACK_OBJECT_NIL ? 0 : check_refuse(&all, "a table of arguments by name", error);
    }
    for (msgpack_object_kv pair; packed_next_pair(&pairs, &pair);) {
        size_t index;
        int rc = check_choice(&pair.key, "option", operation->parameters, count, sizeof(struct parameter),
                              &index, error);
        if (rc) return rc;
        if (pair.val.type == MSGPACK_OBJECT_NIL) continue;
        struct argument *argument = operation_argument(arguments, &operation->parameters[index]);
        if (argument->given)
            return error_set(error, STEMMA_BAD_VALUE, "%s is given twice", operation->parameters[index].name);
        argument->given = true;
        argument->object = pair.val;
    }
    return 0;
}

static int take_all(struct arguments *arguments, struct node *node, const struct operation *operation,
                    struct bytes packed, struct error *error) {
    size_t count = operation_parameter_count(operation);
    bool is_batch =
        operation->ask == ASK_EXCHANGE; /* It may be more than a message, and is checked by parts. */
    int rc = place_all(arguments, operation, count, packed, error);
    for (size_t i = 0; i < count && !rc; i++) {
        const struct parameter *parameter = &operation->parameters[i];
        struct argument *argument = operation_argument(arguments, parameter);
        argument->text = NO_BYTES;
        argument->number = parameter->fallback;
        if (!argument->given && parameter->place == PLACE_REQUIRED)
            rc = error_set(error, STEMMA_BAD_VALUE, "%s is missing", parameter->name);
        else if (argument->given && !is_batch && take(argument, parameter, node, arguments, error))
            rc = error_prefix(error, "%s", parameter->name);
    }
    return rc;
}

int arguments_read(struct arguments *arguments, struct node *node, const struct operation *operation,
                   const struct caller *caller, struct bytes packed, struct error *error) {
    *arguments = (struct arguments){.caller = caller};
    if (grant_check_operation(caller->grant, operation, error) || key_take(arguments, operation, error))
        return error_prefix(error, "%s", operation->name);
    unsigned levels = node->settings.limits.message_levels;
    int rc = packed_check(packed, levels + 1, error);
    /* Its own message would count the map of arguments as a level. */
    if (rc == STEMMA_LIMIT) error_set(error, STEMMA_LIMIT, "a message may nest at most %u levels", levels);
    if (rc == 0) {
        rc = take_all(arguments, node, operation, packed, error);
        if (rc == 0 && !operation->any_prefix) rc = grant_confine(caller->grant, arguments, error);
        if (rc == 0) rc = queues_check(operation, arguments, error);
        if (rc) arguments_free(arguments, operation);
    }
    return rc ? error_prefix(error, "%s", operation->name) : 0;
}

void arguments_free(struct arguments *arguments, const struct operation *operation) {
    for (size_t i = operation_parameter_count(operation); i--;)
        buffer_free(&operation_argument(arguments, &operation->parameters[i])->owned);
}
