#include "api/upgrader.h"

#include <glib.h>

#include "api/answer.h"
#include "api/upgrade.h"

#define NOTE_KIND "upgraded"
enum { RETRY_US = 500000 };

struct notes {
    GHashTable *upgraded, *rollbacks; /* By process. */
};

static void take_note(void *context, struct bytes process, struct bytes version) {
    g_hash_table_insert(context, bytes_copy(process), bytes_copy(version));
}

/* The deploy may still be under way. Only once all nodes have caught up does none start on an older version.
 */
static int find_stragglers(struct node *node, const struct upgrade *upgrade, bool *found,
                           struct error *error) {
    struct buffer packed = {0};
    struct tree tree;
    int rc = engine_catch_up(node->engine, error);
    if (rc == 0) rc = engine_versions(node->engine, upgrade->process, &packed, error);
    if (rc == 0) rc = tree_parse(&tree, buffer_bytes(&packed), ANSWER_LEVELS, error);
    if (rc == 0) {
        msgpack_object_array versions = answer_list(&tree.root);
        for (uint32_t i = 0; i < versions.size; i++)
            *found |= tree_integer(tree_get(&versions.ptr[i], "version"), 0) != upgrade->target &&
                      tree_integer(tree_get(&versions.ptr[i], "live"), 0) > 0;
        tree_free(&tree);
    }
    buffer_free(&packed);
    return rc;
}

/* Nobody is there to read the answer, so the log gets the first that stayed. */
static void report(struct node *node, const struct upgrade *upgrade) {
    struct buffer list = {0}, text = {0};
    struct tree stayed;
    struct error unread;
    pack_array(&list, upgrade->stayed_count);
    buffer_add(&list, buffer_bytes(&upgrade->stayed));
    if (tree_parse(&stayed, buffer_bytes(&list), ANSWER_LEVELS, &unread) == 0) {
        const msgpack_object *first = answer_list(&stayed.root).ptr;
        buffer_printf(&text, "an automatic upgrade has left %zu behind, and this one because: %.*s",
                      upgrade->stayed_count, BYTES_ARGS(answer_text(first, "reason")));
        node_log(node, &(struct notice){.level = LOG_WARN,
                                        .time_ms = engine_now_ms(node->engine),
                                        .path = answer_text(first, "path"),
                                        .version = upgrade->target,
                                        .text = buffer_bytes(&text),
                                        .fields = NO_BYTES});
        tree_free(&stayed);
    }
    buffer_free(&list);
    buffer_free(&text);
}

static int see_through(struct node *node, const msgpack_object *current, const struct notes *notes,
                       enum upgrader_scope scope, struct error *error) {
    struct store *store = node->store;
    struct upgrade upgrade = {.process = answer_text(current, "process"),
                              .top = NO_BYTES,
                              .after = NO_BYTES,
                              .target = (uint32_t)tree_integer(tree_get(current, "version"), 0),
                              .automatic = true,
                              .give_up = &node->upgrader.wanted};
    char *process = bytes_copy(upgrade.process);
    const char *noted = g_hash_table_lookup(notes->upgraded, process),
               *rollback = g_hash_table_lookup(notes->rollbacks, process);
    free(process);
    /* The version alone would not do: a rollback may have returned to it since. */
    char *goal = g_strdup_printf("%u%s%s", upgrade.target, rollback ? " " : "", rollback ? rollback : "");
    bool is_auto = tree_flag(tree_get(current, "auto")), done = !g_strcmp0(noted, goal);
    bool has_work = false;

    int rc =
        is_auto && (!done || scope == UPGRADER_ALL) ? find_stragglers(node, &upgrade, &has_work, error) : 0;
    if (rc == 0 && noted && (has_work || !is_auto))
        rc = store->set_note(store, NOTE_KIND, upgrade.process, NO_BYTES, error);
    if (rc == 0 && has_work) rc = upgrade_run(node, &upgrade, error);
    if (rc == 0 && upgrade.stayed_count) report(node, &upgrade);
    if (rc == 0 && is_auto && !upgrade.more && (has_work || !done))
        rc = store->set_note(store, NOTE_KIND, upgrade.process, bytes_of(goal), error);
    g_free(goal);
    upgrade_free(&upgrade);
    return rc;
}

static int run_round(struct node *node, enum upgrader_scope scope) {
    struct store *store = node->store;
    struct notes notes = {g_hash_table_new_full(g_str_hash, g_str_equal, free, free),
                          g_hash_table_new_full(g_str_hash, g_str_equal, free, free)};
    struct buffer packed = {0};
    struct tree tree;
    struct error error;
    int rc = store->notes(store, NOTE_KIND, take_note, notes.upgraded, &error);
    if (rc == 0) rc = store->notes(store, STORE_ROLLBACK_NOTE, take_note, notes.rollbacks, &error);
    if (rc == 0) rc = engine_versions(node->engine, NO_BYTES, &packed, &error);
    if (rc == 0) rc = tree_parse(&tree, buffer_bytes(&packed), ANSWER_LEVELS, &error);
    if (rc == 0) {
        msgpack_object_array versions = answer_list(&tree.root);
        for (uint32_t i = 0; rc == 0 && i < versions.size && !node->upgrader.wanted; i++)
            if (tree_flag(tree_get(&versions.ptr[i], "current")))
                rc = see_through(node, &versions.ptr[i], &notes, scope, &error);
        tree_free(&tree);
    }
    buffer_free(&packed);
    g_hash_table_unref(notes.upgraded);
    g_hash_table_unref(notes.rollbacks);
    return rc;
}

static void *work(void *context) {
    struct node *node = context;
    struct upgrader *upgrader = &node->upgrader;
    pthread_mutex_lock(&node->lock);
    while (upgrader->wanted && !node->stopping) {
        enum upgrader_scope scope = upgrader->scope;
        upgrader->wanted = false;
        pthread_mutex_unlock(&node->lock);
        /* A shared or named store may only be away. If it has failed for good, the next start goes on. */
        bool may_return = node->store->commons || node->store->name_count;
        bool again = run_round(node, scope) == STEMMA_UNAVAILABLE && may_return && !node->stopping;
        if (again) g_usleep(RETRY_US);
        pthread_mutex_lock(&node->lock);
        if (again && !node->failure.code) upgrader->wanted = true;
    }
    upgrader->working = false;
    pthread_mutex_unlock(&node->lock);
    return NULL;
}

void upgrader_run(struct node *node, enum upgrader_scope scope, bool wait) {
    struct upgrader *upgrader = &node->upgrader;
    if (wait) {
        run_round(node, scope);
        return;
    }
    pthread_mutex_lock(&node->lock);
    if (!upgrader->working || scope == UPGRADER_ALL) upgrader->scope = scope;
    upgrader->wanted = true;
    if (!upgrader->working && !node->stopping) {
        if (upgrader->joinable) pthread_join(upgrader->thread, NULL);
        if (pthread_create(&upgrader->thread, NULL, work, node)) memory_exhausted();
        upgrader->joinable = upgrader->working = true;
    }
    pthread_mutex_unlock(&node->lock);
}

void upgrader_stop(struct node *node) {
    pthread_mutex_lock(&node->lock);
    bool joinable = node->upgrader.joinable;
    pthread_t thread = node->upgrader.thread;
    node->upgrader.joinable = false;
    pthread_mutex_unlock(&node->lock);
    if (joinable) pthread_join(thread, NULL);
}
