#include "api/operation.h"

#include <assert.h>
#include <semaphore.h>

#include "api/answer.h"
#include "api/arguments.h"
#include "api/bridges.h"
#include "api/grant.h"
#include "api/key.h"
#include "api/queues.h"
#include "base/mention.h"

const struct operation *operation_find(struct bytes name) {
    for (size_t i = 0; i < operation_count; i++)
        if (bytes_equal(name, bytes_of(operations[i].name))) return &operations[i];
    return NULL;
}

const struct parameter *operation_parameter(const struct operation *operation, const char *name) {
    for (size_t i = operation_parameter_count(operation); i--;)
        if (strcmp(operation->parameters[i].name, name) == 0) return &operation->parameters[i];
    return NULL;
}

size_t operation_parameter_count(const struct operation *operation) {
    size_t count = 0;
    while (count < OPERATION_MAX_PARAMETERS && operation->parameters[count].name) count++;
    return count;
}

/* For an answer that is not the engine's as it stands. */
struct relay {
    answer_handler handler;
    void *context;
    const struct grant *censor; /* Or else the answer is `text`. */
    struct buffer text;
};

static void relay_answer(void *context, bool ok, struct bytes value) {
    struct relay *relay = context;
    if (ok && relay->censor) mention_censor(relay->censor->prefix, value, &relay->text);
    relay->handler(relay->context, ok, ok ? buffer_bytes(&relay->text) : value);
    buffer_free(&relay->text);
    free(relay);
}

static struct relay *relay_to(answer_handler handler, void *context, const struct grant *censor) {
    struct relay *relay = memory_alloc(sizeof *relay);
    *relay = (struct relay){.handler = handler, .context = context, .censor = censor};
    return relay;
}

static uint64_t begin_ask(struct node *node, const struct operation *operation, struct arguments *arguments,
                          answer_handler handler, void *context) {
    bool starts = operation->ask == ASK_START;
    struct ask ask = {
        .kind = operation->ask,
        .path = arguments->path.text,
        .name = arguments->name.given ? arguments->name.text : NO_BYTES,
        .payload = arguments->payload.given ? arguments->payload.text : NO_BYTES,
        .timeout_ms = starts ? arguments->wait.number : arguments->timeout.number,
        .number = (uint64_t)(starts ? arguments->version.number : arguments->id.number),
        .wait = arguments->wait.given,
    };
    if (arguments->has_key) key_attach(&ask, arguments, operation);
    if (!starts || ask.wait) return engine_ask(node->engine, &ask, handler, context);
    /* The engine answers with nil, and the client is owed the path. */
    struct relay *relay = relay_to(handler, context, NULL);
    pack_string(&relay->text, ask.path);
    return engine_ask(node->engine, &ask, relay_answer, relay);
}

bool operation_run(struct node *node, const struct operation *operation, const struct arguments *arguments,
                   struct buffer *out) {
    size_t start = out->size;
    struct error error;
    if (operation->run(node, arguments, out, &error) == 0) return true;
    out->size = start;
    error_pack(out, &error, 0);
    return false;
}

uint64_t operation_begin(struct node *node, const struct operation *operation, const struct caller *caller,
                         struct bytes packed, answer_handler handler, void *context) {
    struct arguments arguments;
    struct error error;
    struct buffer answer = {0};
    uint64_t ticket = 0;
    if (grant_is_narrow(caller->grant) && operation->render) {
        context = relay_to(handler, context, caller->grant);
        handler = relay_answer;
    }
    if (node_check_up(node, &error) || arguments_read(&arguments, node, operation, caller, packed, &error)) {
        error_pack(&answer, &error, 0);
        handler(context, false, buffer_bytes(&answer));
    } else if (operation->run) {
        bool ok = arguments.has_key ? key_run_once(node, operation, &arguments, &answer)
                                    : operation_run(node, operation, &arguments, &answer);
        arguments_free(&arguments, operation);
        handler(context, ok, buffer_bytes(&answer));
    } else {
        ticket =
            (operation->ask == ASK_BROKER     ? queues_begin
             : operation->ask == ASK_EXCHANGE ? bridges_begin
                                              : begin_ask)(node, operation, &arguments, handler, context);
        arguments_free(&arguments, operation);
    }
    buffer_free(&answer);
    return ticket;
}

/* A thread that sleeps until its answer has come. */
struct sleeper {
    sem_t answered;
    bool ok;
    struct buffer *out;
};

static void sleeper_open(struct sleeper *sleeper, struct buffer *out) {
    sleeper->out = out;
    sem_init(&sleeper->answered, 0, 0);
}

static void sleeper_wake(void *context, bool ok, struct bytes value) {
    struct sleeper *sleeper = context;
    sleeper->ok = ok;
    pack_packed(sleeper->out, value);
    sem_post(&sleeper->answered);
}

static bool sleeper_wait(struct sleeper *sleeper) {
    while (sem_wait(&sleeper->answered) != 0) continue; /* A signal came. */
    sem_destroy(&sleeper->answered);
    return sleeper->ok;
}

bool operation_await(struct node *node, const struct ask *ask, struct buffer *out) {
    struct sleeper sleeper;
    sleeper_open(&sleeper, out);
    engine_ask(node->engine, ask, sleeper_wake, &sleeper);
    return sleeper_wait(&sleeper);
}

int operation_ask(struct node *node, enum ask_kind kind, struct bytes path, struct buffer *packed,
                  struct tree *answer, struct error *error) {
    struct ask ask = {.kind = kind, .path = path, .name = NO_BYTES, .payload = NO_BYTES};
    return operation_ask_for(node, &ask, packed, answer, error);
}

int operation_ask_for(struct node *node, const struct ask *ask, struct buffer *packed, struct tree *answer,
                      struct error *error) {
    if (operation_await(node, ask, packed))
        return answer ? tree_parse(answer, buffer_bytes(packed), ANSWER_LEVELS, error) : 0;
    enum error_code code = answer_code(packed_text(buffer_bytes(packed), "code"));
    struct bytes message = packed_text(buffer_bytes(packed), "message");
    return error_set(error, code ? code : STEMMA_FAILED, "%.*s", BYTES_ARGS(message));
}

/* A sole caller's wait, which it may walk away from. Under the node's lock; the last to leave frees it. */
struct pending {
    struct node *node;
    struct buffer *out; /* NULL once the caller has gone. */
    bool woken, answered, ok;
};

static void pending_answer(void *context, bool ok, struct bytes value) {
    struct pending *pending = context;
    struct node *node = pending->node;
    pthread_mutex_lock(&node->lock);
    if (pending->out) {
        pack_packed(pending->out, value);
        pending->answered = true;
        pending->ok = ok;
        if (node->engine) engine_wake(node->engine, &pending->woken);
    } else {
        free(pending);
    }
    pthread_mutex_unlock(&node->lock);
}

static void pending_wait(struct pending *pending, const struct operation *operation, struct error *error) {
    struct node *node = pending->node;
    bool frozen = node->settings.virtual_time && !operation->waits, stuck;
    node_wait(node, &pending->woken, frozen ? engine_now_ms(node->engine) : NEVER_MS, &stuck, error);
    if (stuck)
        error_set(error, STEMMA_STUCK, "%s: %s", operation->name,
                  frozen ? "nothing can answer until the clock moves"
                         : "nothing can ever happen to answer it");
}

static bool perform_alone(struct node *node, const struct operation *operation, const struct caller *caller,
                          struct bytes arguments, struct buffer *out) {
    assert(out); /* No buffer stands for a caller that has gone. */
    struct pending *pending = memory_alloc(sizeof *pending);
    *pending = (struct pending){.node = node, .out = out};
    struct error error = {0};
    uint64_t ticket = operation_begin(node, operation, caller, arguments, pending_answer, pending);
    if (node->engine && !operation->run) pending_wait(pending, operation, &error);

    pthread_mutex_lock(&node->lock);
    bool answered = pending->answered, ok = pending->ok;
    pending->out = NULL;
    pthread_mutex_unlock(&node->lock);
    if (answered) {
        free(pending);
        return ok;
    }
    engine_withdraw(node->engine, ticket);
    error_pack(out, &error, 0);
    return false;
}

bool operation_perform(struct node *node, const struct operation *operation, const struct caller *caller,
                       struct bytes arguments, struct buffer *out) {
    if (caller->sole) return perform_alone(node, operation, caller, arguments, out);
    struct sleeper sleeper;
    sleeper_open(&sleeper, out);
    operation_begin(node, operation, caller, arguments, sleeper_wake, &sleeper);
    return sleeper_wait(&sleeper);
}
