/* `why`: a depth-first search from task to task, along what each waits for. Of all the places where it can
 * go no further it keeps the gravest, and the chain of waits that leads there. */
#include <glib.h>

#include "api/answer.h"
#include "api/composite.h"
#include "api/grant.h"

enum { MOST_INSTANCES = 2000, MOST_LINKS = 1000 };

/* The gravest is last. */
enum cause {
    CAUSE_NONE,
    CAUSE_ENDED,
    CAUSE_MISSING,
    CAUSE_BUSY,
    CAUSE_TIMER,
    CAUSE_HTTP,
    CAUSE_DATABASE,
    CAUSE_TIMED_CONDITION,
    CAUSE_UNKNOWN,
    CAUSE_HIDDEN,
    CAUSE_IDLE,
    CAUSE_CONDITION,
    CAUSE_UNSERVED,
    CAUSE_DATABASE_DOWN,
    CAUSE_BRIDGE_DOWN,
    CAUSE_SUSPENDED,
    CAUSE_CYCLE,
    CAUSE_STALLED,
};

static const struct {
    const char *kind, *message;
} causes[] = {
    [CAUSE_NONE] = {"busy", "has work under way"},
    [CAUSE_ENDED] = {"ended", "has ended, and waits for nothing"},
    [CAUSE_MISSING] = {"missing", "does not exist"},
    [CAUSE_BUSY] = {"busy", "has work under way"},
    [CAUSE_TIMER] = {"timer", "waits for a timer"},
    [CAUSE_HTTP] = {"http", "waits for an HTTP call"},
    [CAUSE_DATABASE] = {"database", "is in a transaction"},
    [CAUSE_DATABASE_DOWN] = {"database", "waits for a database that is down or cannot be used"},
    [CAUSE_BRIDGE_DOWN] = {"bridge", "is cut off, as the bridge is down"},
    [CAUSE_TIMED_CONDITION] = {"condition", "waits for a condition, or its timeout"},
    [CAUSE_UNKNOWN] = {"unknown", "waits for more than can be followed at once; ask why of it"},
    [CAUSE_HIDDEN] = {"hidden", "waits for an instance that this token may not see"},
    [CAUSE_IDLE] = {"idle", "waits for a message, and lives until it is ended"},
    [CAUSE_CONDITION] = {"condition", "waits for a condition, with no timeout"},
    [CAUSE_UNSERVED] = {"queue", "has messages that no consumer is taking"},
    [CAUSE_SUSPENDED] = {"suspended", "is suspended, until it is resumed"},
    [CAUSE_CYCLE] = {"cycle", "waits, through this chain, for itself"},
    [CAUSE_STALLED] = {"stalled", "is stalled by a bug"},
};

enum visit { UNSEEN, ON_CHAIN, SEEN };

struct subject {
    char *path;
    struct buffer packed;
    struct tree waits; /* What ASK_WAITS said. */
    bool exists;
    msgpack_object_array tasks;
    unsigned char *visits; /* One for each task, and then one for the instance as a whole. */
};

struct hop {
    struct subject *subject;
    const msgpack_object *task; /* NULL for the instance as a whole. */
};

struct search {
    struct node *node;
    const struct grant *grant;
    GHashTable *subjects;
    struct hop chain[MOST_LINKS], best[MOST_LINKS];
    size_t length, best_length;
    enum cause cause;
    bool cut;
    struct error *error;
    int rc;
};

static void subject_free(void *pointer) {
    struct subject *subject = pointer;
    if (subject->exists) tree_free(&subject->waits);
    buffer_free(&subject->packed);
    free(subject->visits);
    free(subject->path);
    free(subject);
}

/* NULL past the bound, or after an error. */
static struct subject *subject_at(struct search *search, struct bytes path) {
    char *key = bytes_copy(path);
    struct subject *subject = g_hash_table_lookup(search->subjects, key);
    if (subject || search->rc || g_hash_table_size(search->subjects) == MOST_INSTANCES) {
        free(key);
        return subject;
    }
    subject = memory_zeroed(sizeof *subject);
    subject->path = key;
    g_hash_table_insert(search->subjects, key, subject);
    int rc = operation_ask(search->node, ASK_WAITS, path, &subject->packed, &subject->waits, search->error);
    subject->exists = rc == 0;
    if (rc == 0) subject->tasks = answer_list(tree_get(&subject->waits.root, "tasks"));
    subject->visits = memory_zeroed(subject->tasks.size + 1);
    if (rc != STEMMA_NOT_FOUND || search->length == 0) search->rc = rc;
    return search->rc ? NULL : subject;
}

static void conclude(struct search *search, enum cause cause) {
    search->cut |= cause == CAUSE_UNKNOWN;
    if (cause <= search->cause) return;
    search->cause = cause;
    search->best_length = search->length;
    memcpy(search->best, search->chain, search->length * sizeof *search->best);
}

static unsigned char *visit_of(struct hop link) {
    msgpack_object_array tasks = link.subject->tasks;
    return &link.subject->visits[link.task ? (size_t)(link.task - tasks.ptr) : tasks.size];
}

/* Puts a link on the chain, unless it has been there before. */
static bool enter(struct search *search, struct hop link) {
    unsigned char *visit = visit_of(link);
    if (*visit == ON_CHAIN) conclude(search, CAUSE_CYCLE);
    if (*visit != UNSEEN || search->cause == CAUSE_STALLED) return false;
    if (search->length == MOST_LINKS) {
        conclude(search, CAUSE_UNKNOWN);
        return false;
    }
    *visit = ON_CHAIN;
    search->chain[search->length++] = link;
    return true;
}

static void leave(struct search *search) { *visit_of(search->chain[--search->length]) = SEEN; }

static const msgpack_object *turn_holder(const struct subject *subject) {
    for (uint32_t i = 0; i < subject->tasks.size; i++)
        if (tree_flag(tree_get(&subject->tasks.ptr[i], "turn"))) return &subject->tasks.ptr[i];
    return NULL;
}

static void follow_instance(struct search *search, struct bytes path, const msgpack_object *wait);
static void follow_whole(struct search *search, struct subject *subject);

static void follow_wait(struct search *search, const msgpack_object *wait) {
    if (answer_is(wait, "kind", "http")) {
        conclude(search, CAUSE_HTTP);
    } else if (answer_is(wait, "kind", "database")) {
        conclude(search, tree_get(wait, "trouble") ? CAUSE_DATABASE_DOWN : CAUSE_DATABASE);
    } else {
        follow_instance(search, answer_text(wait, "path"), wait);
    }
}

static void follow_task(struct search *search, struct subject *subject, const msgpack_object *task) {
    if (!enter(search, (struct hop){subject, task})) return;
    bool has_timer = tree_get(task, "until") != NULL;
    bool on_condition = answer_is(task, "waits", "condition");
    const msgpack_object *holder = turn_holder(subject);
    msgpack_object_array on = answer_list(tree_get(task, "on"));
    if (holder && holder != task && (on_condition || answer_is(task, "waits", "turn")))
        follow_task(search, subject, holder);
    if (answer_is(task, "waits", "ending") && subject->visits[subject->tasks.size] == UNSEEN)
        follow_whole(search, subject);
    for (uint32_t i = 0; i < on.size; i++) follow_wait(search, &on.ptr[i]);
    if (on.size == 0 && on_condition) conclude(search, has_timer ? CAUSE_TIMED_CONDITION : CAUSE_CONDITION);
    if (on.size == 0 && !on_condition) conclude(search, has_timer ? CAUSE_TIMER : CAUSE_BUSY);
    leave(search);
}

/* What keeps all of an instance from going on, if anything does. */
static enum cause standstill(const struct subject *subject) {
    if (!subject->exists) return CAUSE_MISSING;
    const msgpack_object *waits = &subject->waits.root;
    if (answer_is(waits, "status", "stalled")) return CAUSE_STALLED;
    if (answer_is(waits, "status", "suspended")) return CAUSE_SUSPENDED;
    bool live = answer_is(waits, "status", "running") || answer_is(waits, "status", "ending");
    return live ? CAUSE_NONE : CAUSE_ENDED;
}

static size_t follow_paths(struct search *search, const msgpack_object *list) {
    msgpack_object_array paths = answer_list(list);
    for (uint32_t i = 0; i < paths.size; i++) follow_instance(search, tree_text(&paths.ptr[i]), NULL);
    return paths.size;
}

/* A queue's timers are its own business; what matters is who has its messages. */
static enum cause follow_queue(struct search *search, const msgpack_object *waits) {
    const msgpack_object *holds = tree_get(waits, "holds");
    if (tree_integer(tree_get(holds, "depth"), 0) == 0) return CAUSE_IDLE;
    if (tree_integer(tree_get(holds, "unfinished"), 0) == 0) return CAUSE_UNSERVED;
    follow_paths(search, tree_get(waits, "served_by"));
    return CAUSE_BUSY;
}

static enum cause judge_bridge(const msgpack_object *holds) {
    if (tree_get(holds, "trouble")) return CAUSE_BRIDGE_DOWN;
    bool is_busy =
        tree_integer(tree_get(holds, "waiting"), 0) || tree_integer(tree_get(holds, "requests"), 0);
    return is_busy ? CAUSE_BUSY : CAUSE_IDLE;
}

/* Follows what is no task's wait: the children of one that is ending, and the receivers that hold it. */
static void follow_whole(struct search *search, struct subject *subject) {
    if (!enter(search, (struct hop){subject, NULL})) return;
    const msgpack_object *waits = &subject->waits.root;
    enum cause cause = standstill(subject);
    if (!cause) {
        size_t followed = follow_paths(search, tree_get(waits, "children"));
        followed += follow_paths(search, tree_get(waits, "held_by"));
        if (tree_get(tree_get(waits, "holds"), "link"))
            cause = judge_bridge(tree_get(waits, "holds"));
        else if (followed == 0 && tree_get(waits, "holds"))
            cause = follow_queue(search, waits);
        else if (followed == 0 && subject->tasks.size == 0)
            cause = tree_integer(tree_get(waits, "mail"), 0) ? CAUSE_BUSY
                    : tree_get(waits, "next_timer")          ? CAUSE_TIMER
                                                             : CAUSE_IDLE;
    }
    conclude(search, cause);
    leave(search);
}

/* The task that a wait depends on: the handler of a call, or else the one that it queues behind; `run` for
 * a result. NULL if it may be any. */
static const msgpack_object *task_for(const struct search *search, const struct subject *subject,
                                      const msgpack_object *wait) {
    if (!wait) return NULL;
    bool for_result = answer_is(wait, "kind", "result");
    if (for_result && answer_is(&subject->waits.root, "status", "ending")) return NULL;
    const char *waiter = search->chain[search->length - 1].subject->path;
    for (uint32_t i = 0; i < subject->tasks.size; i++) {
        const msgpack_object *task = &subject->tasks.ptr[i];
        bool same_name = bytes_equal(answer_text(task, "name"), answer_text(wait, "name"));
        if (for_result ? answer_is(task, "kind", "run") : same_name && answer_is(task, "sender", waiter))
            return task;
    }
    return for_result ? NULL : turn_holder(subject);
}

static void follow_instance(struct search *search, struct bytes path, const msgpack_object *wait) {
    if (search->cause == CAUSE_STALLED) return;
    if (!grant_covers(search->grant, path)) {
        conclude(search, CAUSE_HIDDEN);
        return;
    }
    struct subject *subject = subject_at(search, path);
    if (!subject) {
        conclude(search, CAUSE_UNKNOWN);
        return;
    }
    if (!standstill(subject)) {
        const msgpack_object *only = task_for(search, subject, wait);
        for (uint32_t i = 0; i < subject->tasks.size; i++)
            if (!only || only == &subject->tasks.ptr[i]) follow_task(search, subject, &subject->tasks.ptr[i]);
    }
    follow_whole(search, subject);
}

/* The instance's fields, and its task's. Where it stands still as a whole, the first task says where. */
static void pack_link(struct buffer *out, struct hop link) {
    const struct subject *subject = link.subject;
    const msgpack_object *task = link.task;
    if (!task && subject->tasks.size && standstill(subject) == CAUSE_SUSPENDED) task = subject->tasks.ptr;
    size_t mark = pack_open(out), count = 1;
    if (subject->exists)
        count = answer_copy_fields(out, &subject->waits.root, "tasks");
    else
        answer_put_text(out, "path", bytes_of(subject->path));
    if (task) count += answer_copy_fields(out, task, NULL);
    pack_close_map(out, mark, count);
}

static void pack_explanation(struct buffer *out, struct search *search, struct subject *first) {
    if (search->best_length == 0) search->best[search->best_length++] = (struct hop){first, NULL};
    const char *culprit = search->best[search->best_length - 1].subject->path;
    struct buffer message = {0};
    buffer_printf(&message, "%s %s", culprit, causes[search->cause].message);
    if (search->cause == CAUSE_DATABASE_DOWN) {
        msgpack_object_array on = answer_list(tree_get(search->best[search->best_length - 1].task, "on"));
        buffer_printf(&message, ": %.*s", BYTES_ARGS(answer_text(on.ptr, "trouble")));
    }
    if (search->cause == CAUSE_BRIDGE_DOWN) {
        const msgpack_object *waits = &search->best[search->best_length - 1].subject->waits.root;
        buffer_printf(&message, ": %.*s", BYTES_ARGS(answer_text(tree_get(waits, "holds"), "trouble")));
    }

    pack_map(out, 5);
    answer_put_text(out, "path", bytes_of(first->path));
    pack_text(out, "cause");
    pack_map(out, 3);
    answer_put_text(out, "kind", bytes_of(causes[search->cause].kind));
    answer_put_text(out, "path", bytes_of(culprit));
    answer_put_text(out, "message", buffer_bytes(&message));
    pack_text(out, "chain");
    pack_array(out, search->best_length);
    for (size_t i = 0; i < search->best_length; i++) pack_link(out, search->best[i]);
    pack_text(out, "others"); /* The first instance's tasks that are not on the chain. */
    size_t mark = pack_open(out), count = 0;
    for (uint32_t i = 0; i < first->tasks.size && !standstill(first); i++) {
        bool on_chain = false;
        for (size_t at = 0; at < search->best_length; at++)
            on_chain |= search->best[at].task == &first->tasks.ptr[i];
        if (!on_chain) tree_pack(out, &first->tasks.ptr[i]);
        count += !on_chain;
    }
    pack_close_array(out, mark, count);
    pack_text(out, "complete");
    pack_flag(out, !search->cut);
    buffer_free(&message);
}

int why_explain(struct node *node, const struct arguments *arguments, struct buffer *out,
                struct error *error) {
    struct search *search = memory_zeroed(sizeof *search);
    search->node = node;
    search->grant = arguments->caller->grant;
    search->error = error;
    search->subjects = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, subject_free);
    struct subject *first = subject_at(search, arguments->path.text);
    if (first) follow_instance(search, arguments->path.text, NULL);
    int rc = search->rc;
    if (first && rc == 0) pack_explanation(out, search, first);
    g_hash_table_unref(search->subjects);
    free(search);
    return rc;
}
