#include "api/node.h"

#include "broker/broker.h"
#include "api/metrics.h"
#include "api/tokens.h"
#include "base/hash.h"
#include "effects/effects.h"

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
    struct node *node = context;
    pthread_mutex_lock(&node->lock);
    node->failure = *error;
    pthread_mutex_unlock(&node->lock);
}

static int open_engine(struct node *node, struct error *error) {
    const struct settings *settings = &node->settings;
    if (settings->has_now && !settings->virtual_time)
        return error_set(error, STEMMA_BAD_VALUE, "now: only virtual time can be set");
    const char *folder = settings->data[0] ? settings->data : NULL;
    int rc = node->store ? 0 : store_open_sqlite(folder, &node->store, error);
    if (rc == 0 && !node->tokens) rc = tokens_open(node->store, &node->tokens, error);
    if (rc) return rc;
    node->failure.code = STEMMA_OK;
    node->effects = effects_open(&settings->effects, &settings->limits, &node->stand_in);
    struct engine_options options = {
        .outside = &node->effects->outside,
        .store = node->store,
        .behaviour = node->behaviour,
        .built_ins = broker_processes,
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
    };
    struct engine *engine;
    rc = engine_open(&options, &engine, error);
    if (rc) {
        effects_close(node->effects);
        return rc;
    }
    node->engine = node->effects->engine = engine;
    if (settings->has_now && settings->now_ms == 0) engine_set_clock(engine, 0); /* It took 0 for none. */
    return 0;
}

static void close_store(struct node *node) {
    if (node->store) node->store->close(node->store);
    node->store = NULL;
}

int node_open(const struct settings *settings, const struct behaviour *behaviour, struct listener listener,
              struct node **opened, struct error *error) {
    struct node *node = memory_zeroed(sizeof *node);
    node->settings = *settings;
    node->behaviour = behaviour;
    node->listener = listener;
    pthread_mutex_init(&node->lock, NULL);
    for (size_t i = 0; i < COUNT_OF(node->key_locks); i++) pthread_mutex_init(&node->key_locks[i], NULL);
    logs_open(&node->logs);
    node->metrics = metrics_open();
    logs_open(&node->changes);
    watchlist_open(&node->watchlist);
    int rc = open_engine(node, error);
    if (rc) node_close(node);
    *opened = rc ? NULL : node;
    return rc;
}

void node_start(struct node *node) {
    engine_start(node->engine);
    node->started = true;
    upgrader_run(node, UPGRADER_UNFINISHED, node->settings.virtual_time);
}

static void close_engine(struct node *node, bool commit) {
    node->stopping = true;
    upgrader_stop(node);
    engine_close(node->engine, commit);
    effects_close(node->effects);
    node->engine = NULL;
    node->started = false;
    node->stopping = false;
}

void node_close(struct node *node) {
    if (node->engine) close_engine(node, true);
    close_store(node);
    logs_close(&node->logs);
    metrics_close(node->metrics);
    logs_close(&node->changes);
    watchlist_close(&node->watchlist);
    tokens_close(node->tokens);
    for (size_t i = 0; i < COUNT_OF(node->key_locks); i++) pthread_mutex_destroy(&node->key_locks[i]);
    pthread_mutex_destroy(&node->lock);
    free(node);
}

void node_crash(struct node *node) {
    if (!node->engine) return;
    struct settings *settings = &node->settings;
    settings->has_now = settings->virtual_time;
    settings->now_ms = settings->has_now ? engine_now_ms(node->engine) : 0;
    /* The same seed again would hand out the same "fresh" ids again. */
    if (settings->seed) settings->seed = hash_mix(settings->seed, 1) | 1;
    close_engine(node, false);
    if (settings->data[0]) close_store(node); /* One in memory stands for the disk, and stays. */
}

int node_recover(struct node *node, struct error *error) {
    int rc = open_engine(node, error);
    if (rc == 0) node_start(node);
    return rc;
}

int node_check_up(const struct node *node, struct error *error) {
    return node->engine ? 0 : error_set(error, STEMMA_UNAVAILABLE, "the node has crashed; restart it first");
}

/* Returns the interruption's code. */
static int set_waiting(struct node *node, bool *done, struct error *error) {
    pthread_mutex_lock(&node->lock);
    int rc = (int)node->interruption.code;
    if (rc) *error = node->interruption;
    node->waiting = rc ? NULL : done;
    pthread_mutex_unlock(&node->lock);
    return rc;
}

int node_wait(struct node *node, bool *done, int64_t until_ms, bool *stuck, struct error *error) {
    *stuck = false;
    int rc = set_waiting(node, done, error);
    if (rc) return rc;
    enum engine_waited waited = engine_wait(node->engine, done, until_ms);
    rc = set_waiting(node, NULL, error);
    if (rc) return rc;
    *stuck = waited == ENGINE_IDLE || waited == ENGINE_STUCK;
    if (waited != ENGINE_FAILED) return 0;
    rc = node_check_store(node, error);
    return rc ? rc : error_set(error, STEMMA_UNAVAILABLE, "the store has failed");
}

void node_interrupt(struct node *node, const struct error *reason) {
    pthread_mutex_lock(&node->lock);
    if (!node->interruption.code) node->interruption = *reason;
    if (node->waiting) engine_wake(node->engine, node->waiting);
    pthread_mutex_unlock(&node->lock);
}

void node_carry_on(struct node *node) {
    pthread_mutex_lock(&node->lock);
    node->interruption.code = STEMMA_OK;
    pthread_mutex_unlock(&node->lock);
}
