#include "api/node.h"

#include <glib.h>

#include "api/bridges.h"
#include "api/databases.h"
#include "api/metrics.h"
#include "api/nodes.h"
#include "api/tokens.h"
#include "base/hash.h"
#include "effects/effects.h"
#include "store/named/named.h"

void node_log(struct node *node, const struct notice *notice) {
    struct buffer entry = {0};
    bool is_change = notice->kind == NOTICE_CHANGE;
    logs_add(is_change ? &node->changes : &node->logs, notice, &entry);
    if (node->listener.hear && !is_change)
        node->listener.hear(node->listener.context, notice, buffer_bytes(&entry));
    buffer_free(&entry);
}

static void on_notice(void *context, const struct notice *notice) { node_log(context, notice); }

int node_check_store(struct node *node, struct error *error) {
    pthread_mutex_lock(&node->lock);
    int rc = (int)node->failure.code;
    if (rc) *error = node->failure;
    pthread_mutex_unlock(&node->lock);
    return rc;
}

static void on_failure(void *context, const struct error *error) {
    struct node *node = ((struct node *)context)->first;
    pthread_mutex_lock(&node->lock);
    node->failure = *error;
    pthread_mutex_unlock(&node->lock);
}

static int open_engine(struct node *node, struct error *error) {
    const struct settings *settings = &node->settings;
    if (settings->has_now && !settings->virtual_time)
        return error_set(error, STEMMA_BAD_VALUE, "now: only virtual time can be set");
    const char *folder = settings->data[0] ? settings->data : NULL;
    int rc = node->store ? 0 : node_open_store(node, folder, error);
    if (rc == 0 && !node->tokens) rc = tokens_open(node->store, &node->tokens, error);
    if (rc == 0) rc = bridges_choose_processes(node, error);
    if (rc == 0) rc = databases_remember(node->store, &node->settings.effects, error);
    if (rc) return rc;
    node->failure.code = STEMMA_OK;
    node->effects = effects_open(&settings->effects, &settings->limits, &node->first->stand_in);
    node->terms.size = 0;
    nodes_write_terms(node, &node->terms);
    node->effects->virtual_time = settings->virtual_time;
    struct engine_options options = {
        .outside = &node->effects->outside,
        .store = node->store,
        .behaviour = node->behaviour,
        .built_ins = node->built_ins,
        .limits = settings->limits,
        .workers = settings->workers,
        .virtual_time = settings->virtual_time,
        .start_ms = settings->now_ms,
        .verify_replay = settings->verify_replay,
        .seed = settings->seed,
        .folder = folder,
        .watchlist = &node->watchlist,
        .on_notice = on_notice,
        .on_failure = on_failure,
        .context = node,
        .scatters = settings->anywhere,
        .name = settings->name,
        .terms = buffer_bytes(&node->terms),
        .last_run = node->last_run,
        .fleet = &node->first->fleet,
        .on_news = nodes_on_news,
        .on_loss = nodes_on_loss,
        .on_hail = nodes_on_hail,
    };
    struct engine *engine;
    rc = engine_open(&options, &engine, error);
    if (rc) {
        effects_close(node->effects);
        return rc;
    }
    node->engine = node->effects->engine = engine;
    node->last_run = engine_run(engine);
    if (node->store->commons) node->effects->member = node->last_run;
    return 0;
}

/* The others have the first one's settings, and its time. */
static int open_engines(struct node *first, struct error *error) {
    first->fleet.count = 0;
    for (struct node *node = first; node; node = node->next) {
        if (node != first) {
            node->settings = first->settings;
            node->settings.data[0] = '\0';
            node->settings.now_ms = first->settings.virtual_time ? engine_now_ms(first->engine) : 0;
        }
        if (open_engine(node, error)) return (int)error->code;
        first->fleet.engines[first->fleet.count++] = node->engine;
    }
    if (first->settings.has_now && first->settings.now_ms == 0)
        engine_set_clock(first->engine, 0); /* It took 0 for none. */
    return 0;
}

static struct node *make(const struct settings *settings, const struct behaviour *behaviour,
                         struct listener listener) {
    struct node *node = memory_zeroed(sizeof *node);
    node->settings = *settings;
    if (!settings->name[0]) g_strlcpy(node->settings.name, g_get_host_name(), sizeof settings->name);
    node->behaviour = behaviour;
    node->listener = listener;
    pthread_mutex_init(&node->lock, NULL);
    for (size_t i = 0; i < COUNT_OF(node->key_locks); i++) pthread_mutex_init(&node->key_locks[i], NULL);
    logs_open(&node->logs);
    node->metrics = metrics_open();
    logs_open(&node->changes);
    chronicle_open(&node->all_logs);
    chronicle_open(&node->all_changes);
    watchlist_open(&node->watchlist);
    return node->first = node;
}

int node_open(const struct settings *settings, const struct behaviour *behaviour, struct listener listener,
              struct node **opened, struct error *error) {
    *opened = NULL;
    if (settings->nodes > 1 && !settings->store[0])
        return error_set(error, STEMMA_BAD_VALUE, "nodes: they need a PostgreSQL `store` to share");
    struct node *first = make(settings, behaviour, listener), *last = first;
    for (unsigned count = 1; count < settings->nodes; count++) {
        last = last->next = make(settings, behaviour, listener);
        last->first = first;
    }
    int rc = open_engines(first, error);
    if (rc) node_close(first);
    if (rc == 0) *opened = first;
    return rc;
}

void node_start(struct node *node) {
    for (struct node *each = node; each; each = each->next) {
        engine_start(each->engine);
        each->started = true;
    }
    upgrader_run(node, UPGRADER_UNFINISHED, node->settings.virtual_time);
}

/* All stop before any leaves, or each in turn would take over from those before it. */
static void close_engines(struct node *first, bool commit) {
    first->stopping = true;
    if (first->store) named_abandon(first->store);
    if (first->engine) upgrader_stop(first);
    for (struct node *node = first; node; node = node->next)
        if (node->engine) engine_retire(node->engine, commit);
    for (struct node *node = first; node; node = node->next) {
        if (!node->engine) continue;
        engine_close(node->engine, commit);
        effects_close(node->effects);
        node->engine = NULL;
        node->started = false;
    }
    first->stopping = false;
}

void node_close(struct node *node) {
    close_engines(node, true);
    for (struct node *next; node; node = next) {
        next = node->next;
        node_close_store(node);
        logs_close(&node->logs);
        metrics_close(node->metrics);
        logs_close(&node->changes);
        chronicle_close(&node->all_logs);
        chronicle_close(&node->all_changes);
        watchlist_close(&node->watchlist);
        tokens_close(node->tokens);
        buffer_free(&node->terms);
        for (size_t i = 0; i < COUNT_OF(node->key_locks); i++) pthread_mutex_destroy(&node->key_locks[i]);
        pthread_mutex_destroy(&node->lock);
        free(node);
    }
}

void node_crash(struct node *node) {
    if (!node->engine) return;
    struct settings *settings = &node->settings;
    settings->has_now = settings->virtual_time;
    settings->now_ms = settings->has_now ? engine_now_ms(node->engine) : 0;
    /* The same seed again would hand out the same "fresh" ids again. */
    if (settings->seed) settings->seed = hash_mix(settings->seed, 1) | 1;
    close_engines(node, false);
    if (!settings->data[0] && !settings->store[0]) return; /* A store in memory stands for the disk. */
    for (struct node *each = node; each; each = each->next) node_close_store(each);
}

int node_recover(struct node *node, struct error *error) {
    int rc = open_engines(node, error);
    if (rc) close_engines(node, false);
    if (rc == 0) node_start(node);
    return rc;
}

int node_check_up(const struct node *node, struct error *error) {
    return node->engine ? 0 : error_set(error, STEMMA_UNAVAILABLE, "the node has crashed; restart it first");
}
