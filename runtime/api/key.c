#include "api/key.h"

#include <openssl/sha.h>

#include "api/answer.h"
#include "api/grant.h"
#include "base/hash.h"

enum { MOST_KEY_BYTES = 1024 };

int key_take(struct arguments *arguments, const struct operation *operation, struct error *error) {
    const struct caller *caller = arguments->caller;
    if (caller->key.size == 0 || operation->method == HTTP_GET) return 0;
    if (caller->key.size > MOST_KEY_BYTES)
        return error_set(error, STEMMA_BAD_VALUE, "an idempotency key may have at most %d bytes",
                         MOST_KEY_BYTES);
    struct buffer scoped = {0};
    pack_text(&scoped, caller->grant ? caller->grant->id : "");
    buffer_add(&scoped, caller->key);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)scoped.data, scoped.size, digest);
    buffer_free(&scoped);
    memcpy(arguments->key, digest, sizeof arguments->key);
    arguments->has_key = true;
    return 0;
}

static uint64_t hash_head(const msgpack_object *value, struct bytes *rest);

static uint64_t hash_next(struct bytes *rest) {
    msgpack_object head = packed_head(rest);
    return hash_head(&head, rest);
}

/* The order of a map's pairs makes no difference: many clients do not keep to one. */
static uint64_t hash_head(const msgpack_object *value, struct bytes *rest) {
    uint64_t hash = 0;
    switch (value->type) {
    case MSGPACK_OBJECT_NIL: break;
    case MSGPACK_OBJECT_BOOLEAN: hash = value->via.boolean; break;
    case MSGPACK_OBJECT_STR: hash = hash_bytes(tree_text(value)); break;
    case MSGPACK_OBJECT_ARRAY:
        for (uint32_t i = 0; i < value->via.array.size; i++) hash = hash_mix(hash, hash_next(rest));
        break;
    case MSGPACK_OBJECT_MAP:
        for (uint32_t i = 0; i < value->via.map.size; i++) {
            uint64_t of_key = hash_next(rest);
            hash += hash_mix(of_key, hash_next(rest));
        }
        break;
    default: hash = value->via.u64; /* The bits of any number. */
    }
    return hash_mix(hash, value->type);
}

static uint64_t hash_value(const msgpack_object *value) {
    struct bytes table = packed_unfold(value);
    return table.size ? hash_next(&table) : hash_head(value, &table);
}

/* A repeat may wait for a longer or shorter time, and still be the same request. */
static uint64_t hash_argument(const struct argument *argument, enum argument_type type) {
    if (!argument->given || type == ARG_DURATION) return 0;
    if (type == ARG_WAIT || type == ARG_FLAG) return 1;
    if (type == ARG_VALUE || type == ARG_FILES) return hash_value(&argument->object);
    return type <= ARG_NAME || type == ARG_TEXT ? hash_bytes(argument->text) : (uint64_t)argument->number;
}

void key_attach(struct ask *ask, struct arguments *arguments, const struct operation *operation) {
    /* By name, so that a later release with more options still knows a request of this one. */
    uint64_t hash = hash_bytes(bytes_of(operation->name));
    for (size_t i = operation_parameter_count(operation); i--;) {
        const struct parameter *parameter = &operation->parameters[i];
        uint64_t part = hash_argument(operation_argument(arguments, parameter), parameter->type);
        if (part) hash += hash_mix(hash_bytes(bytes_of(parameter->name)), part);
    }
    _msgpack_store64(arguments->fingerprint, hash);
    ask->key = (struct bytes){arguments->key, sizeof arguments->key};
    ask->fingerprint = (struct bytes){arguments->fingerprint, sizeof arguments->fingerprint};
}

static bool recall_or_run(struct node *node, const struct operation *operation,
                          const struct arguments *arguments, struct ask ask, struct buffer *out) {
    ask.kind = ASK_RECALL;
    if (operation_await(node, &ask, out)) return true;
    if (!answer_has_code(buffer_bytes(out), STEMMA_NOT_FOUND)) return false;
    out->size = 0;
    if (!operation_run(node, operation, arguments, out)) return false;
    struct buffer answer = *out;
    *out = (struct buffer){0};
    ask.kind = ASK_REMEMBER;
    ask.payload = buffer_bytes(&answer);
    bool ok = operation_await(node, &ask, out);
    buffer_free(&answer);
    return ok;
}

/* Only the fingerprint is kept. */
static bool claim_and_run(struct node *node, const struct operation *operation,
                          const struct arguments *arguments, struct ask ask, struct buffer *out) {
    ask.kind = ASK_REMEMBER;
    if (!operation_await(node, &ask, out)) return false;
    out->size = 0;
    return operation_run(node, operation, arguments, out);
}

bool key_run_once(struct node *node, const struct operation *operation, struct arguments *arguments,
                  struct buffer *out) {
    struct ask ask = {.path = NO_BYTES, .name = NO_BYTES, .payload = NO_BYTES};
    key_attach(&ask, arguments, operation);
    /* A repeat that comes while the first is at work waits for its answer. */
    pthread_mutex_t *lock = &node->key_locks[(unsigned char)arguments->key[0] % COUNT_OF(node->key_locks)];
    pthread_mutex_lock(lock);
    bool ok = (operation->secret ? claim_and_run : recall_or_run)(node, operation, arguments, ask, out);
    pthread_mutex_unlock(lock);
    return ok;
}

bool key_perform(struct node *node, const struct operation *operation, struct caller caller,
                 struct bytes arguments, struct buffer *out) {
    struct buffer rest = {0};
    caller.key = operation->method == HTTP_POST ? packed_text(arguments, KEY_ARGUMENT) : NO_BYTES;
    /* What is malformed is left as it is, to be refused. */
    if (caller.key.size && packed_check(arguments, ANSWER_LEVELS, &(struct error){0})) caller.key = NO_BYTES;
    if (caller.key.size) {
        buffer_add(&rest, arguments);
        answer_set(&rest, KEY_ARGUMENT, NULL);
    }
    bool ok = operation_perform(node, operation, &caller, rest.size ? buffer_bytes(&rest) : arguments, out);
    buffer_free(&rest);
    return ok;
}
