/* The one table of operations, which every way in reads: none has a case of its own. An operation takes a
 * packed map of named arguments, and gives a packed value or a packed error, {code, message, ...}.
 * Ownership: arguments are borrowed. Threads: any. */
#ifndef STEMMA_API_OPERATION_H
#define STEMMA_API_OPERATION_H

#include "api/node.h"
#include "broker/request.h"

/* Each may do what those before it may. */
enum role { ROLE_READ, ROLE_MESSAGE, ROLE_ADMIN };
enum http_method { HTTP_GET, HTTP_POST };

/* All but ARG_VALUE and ARG_FILES can be given as text. */
enum argument_type {
    ARG_PATH,     /* Of an instance. */
    ARG_SUBTREE,  /* A path and all below it, or "/" for everything, which is kept as the empty path. */
    ARG_ROOT,     /* A root's path, or a process's name, for which a fresh id is made. */
    ARG_PROCESS,  /* A process's name. */
    ARG_NAME,     /* A message's or a query's. */
    ARG_VALUE,    /* Any value within the limits of a message. */
    ARG_FILES,    /* Sources by file name; from a local caller also the path of a file or folder. */
    ARG_TEXT,     /* Any. */
    ARG_INTEGER,  /* From `least` to `most`. */
    ARG_FLAG,     /* It counts as given only if it is true. */
    ARG_DURATION, /* Kept in milliseconds, at least 1. */
    ARG_WAIT,     /* A flag, or the duration to wait at most. */
    ARG_STATUS,   /* A status, "live" or "ended"; kept as a bit for each status. */
    ARG_LEVEL,    /* Of a log entry. */
    ARG_RECEIPT,  /* Its text is then the path of its queue. */
};

/* In a row, they come in this order. The first two are positional. */
enum placement { PLACE_REQUIRED, PLACE_OPTIONAL, PLACE_OPTION };

struct parameter {
    const char *name;
    size_t slot; /* Its offset in struct arguments. */
    enum argument_type type;
    enum placement place;
    const char *help;
    int64_t least, most, fallback;
};

/* A checked argument. One that was left out has no text, and its parameter's fallback for a number. */
struct argument {
    bool given;
    int64_t number;
    struct bytes text;     /* Of an ARG_VALUE, its packed form. */
    msgpack_object object; /* A table is folded; see base/packed.h. */
    struct buffer owned;
};

struct arguments {
    struct argument path, process, name, payload, version, id, timeout, wait;
    struct argument files, entry, status, level, depth, limit, after;
    struct argument dry_run, page, action, role, folder, all;
    struct argument headers, ttl, selector, lease, tx, xid;
    struct broker_receipt receipt;
    const struct caller *caller;
    bool has_key; /* See key.h. */
    char key[16], fingerprint[8];
};

struct caller {
    bool local; /* It may name this machine's files. */
    /* No other client could change anything, so a wait that nothing will end is `stuck`. */
    bool sole;
    const struct grant *grant; /* NULL for every right. It must last until the answer. */
    struct bytes secret;       /* Of the grant's token. */
    struct bytes key;          /* An idempotency key, or empty. */
};

enum { OPERATION_MAX_PARAMETERS = 8 };

struct operation {
    const char *name;
    enum role role;
    enum http_method method;
    struct parameter parameters[OPERATION_MAX_PARAMETERS];
    const char *help;
    const char *example; /* Its arguments, as JSON. */

    /* Without `run` it is this one ask, made from the arguments. With, it blocks, and appends its answer. */
    enum ask_kind ask;
    enum broker_verb verb; /* Of an ASK_BROKER. */
    int (*run)(struct node *, const struct arguments *, struct buffer *out, struct error *);
    /* Its answer is a user's value, and may take as long as the user's code does. */
    bool waits;
    /* Its answer is never stored under an idempotency key: `run` itself gives the same one for the same key.
     */
    bool secret;
    /* Appends whole lines for people. NULL if the answer is a user's value, a path or nothing. */
    void (*render)(struct buffer *out, const msgpack_object *answer);
    /* It lists entries, and gives those beyond one if its `sequence` is passed as `after`. */
    bool follows;
    /* It takes no path, but is for narrow tokens too: a transaction knows whose it is. */
    bool any_prefix;
};

extern const struct operation operations[];
extern const size_t operation_count;

/* Each is NULL if there is none. */
const struct parameter *operation_parameter(const struct operation *operation, const char *name);
const struct operation *operation_find(struct bytes name);
size_t operation_parameter_count(const struct operation *operation);
static inline struct argument *operation_argument(struct arguments *arguments,
                                                  const struct parameter *parameter) {
    return (struct argument *)(void *)((char *)arguments + parameter->slot);
}

/* The handler is called once. If the operation has `run`, or its arguments are wrong, that is before this
 * returns; otherwise no thread is held meanwhile, and the handler is an engine's callback. Returns a ticket
 * for engine_withdraw, or 0. */
uint64_t operation_begin(struct node *node, const struct operation *operation, const struct caller *caller,
                         struct bytes packed, answer_handler handler, void *context);
/* Blocks, and appends the answer or, if it returns false, the error. For a sole caller in virtual time, an
 * operation that `waits` moves the clock from timer to timer. */
bool operation_perform(struct node *node, const struct operation *operation, const struct caller *caller,
                       struct bytes arguments, struct buffer *out);

/* Each blocks, and appends the answer or, if it returns false, the error. The first calls `run`. */
bool operation_run(struct node *node, const struct operation *operation, const struct arguments *arguments,
                   struct buffer *out);
bool operation_await(struct node *node, const struct ask *ask, struct buffer *out);
/* For `run` functions: blocks on an ask that needs no step, whose answer `packed` then holds. It is parsed
 * unless `answer` is NULL. */
int operation_ask(struct node *node, enum ask_kind kind, struct bytes path, struct buffer *packed,
                  struct tree *answer, struct error *error);
int operation_ask_for(struct node *node, const struct ask *ask, struct buffer *packed, struct tree *answer,
                      struct error *error);

#endif
