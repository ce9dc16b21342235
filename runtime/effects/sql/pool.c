#include "base/thread.h"
#include "effects/sql/runner.h"

enum { DEFAULT_CONNECTIONS = 20, MOST_UNMARKS = 1000, EAGER_UNMARKS = 200 };
enum { UNMARK_DELAY_US = 100000, CHORE_PERIOD_US = 1000000, TIDY_US = 1000000 };
#define NEVER_US INT64_MAX

struct session {
    struct link link;
    char key[OUTSIDE_KEY_BYTES + 1];
    struct link *errands;
    struct runner *runner; /* NULL while it waits for one. */
    bool given_up;
};

static void wait_until(pthread_cond_t *condition, struct pool *pool, int64_t until_us) {
    struct timespec until = {until_us / G_USEC_PER_SEC, until_us % G_USEC_PER_SEC * 1000};
    pthread_cond_clockwait(condition, &pool->lock, CLOCK_MONOTONIC, &until);
}

static void free_session(void *session) {
    for (struct link *link; (link = ring_shift(&((struct session *)session)->errands));) free(link);
    free(session);
}

/* Like all below, with the lock, which it lets go of while it blocks. */
static void serve(struct runner *runner, struct session *session) {
    struct pool *pool = runner->pool;
    struct buffer value = {0};
    session->runner = runner;
    for (bool goes_on = true; goes_on && !pool->stopping; value.size = 0) {
        struct errand *errand = (struct errand *)ring_shift(&session->errands);
        if (!errand) {
            pthread_cond_wait(&runner->wake, &pool->lock);
            continue;
        }
        runner->interrupted = session->given_up && errand->envelope.number != SQL_ROLLBACK;
        pthread_mutex_unlock(&pool->lock);
        struct envelope answer;
        goes_on = session_serve(runner, &errand->envelope, &answer, &value);
        if (!goes_on) { /* Before the answer, which may bring the same key back. */
            pthread_mutex_lock(&pool->lock);
            g_hash_table_remove(pool->sessions, session->key);
            runner->interrupted = pool->stopping;
            pthread_mutex_unlock(&pool->lock);
        }
        if (errand_is_answered(&errand->envelope)) errand_answer(pool->effects, errand, &answer, false);
        free(errand);
        pthread_mutex_lock(&pool->lock);
    }
    buffer_free(&value);
}

static const struct envelope *unmark_at(const struct database *database, guint index) {
    return &((const struct errand *)database->unmarks->pdata[index])->envelope;
}

/* They stay on the list until they are gone, so that each commit of the node's still holds them. */
static void unmark(struct runner *runner) {
    struct database *database = runner->database;
    struct buffer keys = {0};
    guint count = MIN(database->unmarks->len, MOST_UNMARKS);
    for (guint i = 0; i < count; i++)
        buffer_printf(&keys, "%s'%s'", i ? "," : "", unmark_at(database, i)->extra.data);
    pthread_mutex_unlock(&runner->pool->lock);
    bool ok = commit_unmark(runner, keys.data);
    pthread_mutex_lock(&runner->pool->lock);
    buffer_free(&keys);
    if (ok) g_ptr_array_remove_range(database->unmarks, 0, count);
    int64_t delay_us = !ok ? CHORE_PERIOD_US : database->unmarks->len >= EAGER_UNMARKS ? 0 : UNMARK_DELAY_US;
    database->unmark_due_us = database->unmarks->len ? g_get_monotonic_time() + delay_us : NEVER_US;
    pthread_cond_signal(&runner->pool->tidied);
}

static void sweep(struct runner *runner) {
    pthread_mutex_unlock(&runner->pool->lock);
    commit_sweep(runner, runner->database, "");
    pthread_mutex_lock(&runner->pool->lock);
    runner->database->sweep_due_us = g_get_monotonic_time() + CHORE_PERIOD_US;
}

/* Or a frozen node would keep its locks. */
static void oust(struct runner *runner) {
    struct buffer *buried = &runner->database->buried;
    uint64_t run;
    buried->size -= sizeof run;
    memcpy(&run, buried->data + buried->size, sizeof run);
    pthread_mutex_unlock(&runner->pool->lock);
    runner_oust(runner, runner->database, run, NULL);
    pthread_mutex_lock(&runner->pool->lock);
}

static void rest(struct runner *runner, int64_t until_us) {
    struct database *database = runner->database;
    if (runner->takes_sessions) ring_append(&database->idle, &runner->rest);
    if (until_us == NEVER_US) pthread_cond_wait(&runner->wake, &runner->pool->lock);
    if (until_us != NEVER_US) wait_until(&runner->wake, runner->pool, until_us);
    if (runner->rest.next) ring_remove(&database->idle, &runner->rest);
}

static void *runner_main(void *context) {
    struct runner *runner = context;
    struct pool *pool = runner->pool;
    struct database *database = runner->database;
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        int64_t due_us =
            runner == database->janitor ? MIN(database->unmark_due_us, database->sweep_due_us) : NEVER_US;
        if (runner == database->janitor && database->buried.size) {
            oust(runner);
        } else if (due_us <= g_get_monotonic_time()) {
            (due_us == database->unmark_due_us ? unmark : sweep)(runner);
        } else if (runner->takes_sessions && database->waiting) {
            serve(runner, (struct session *)ring_shift(&database->waiting));
        } else {
            rest(runner, due_us);
        }
    }
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->count; i++) runner_hang_up(runner, &pool->databases[i]);
    return NULL;
}

static struct runner *start_runner(struct pool *pool, struct database *database, bool takes_sessions) {
    struct runner *runner = memory_alloc(sizeof *runner);
    *runner = (struct runner){.pool = pool,
                              .database = database,
                              .takes_sessions = takes_sessions,
                              .wake = PTHREAD_COND_INITIALIZER,
                              .lines = memory_zeroed(pool->count * sizeof *runner->lines),
                              .others = g_ptr_array_new()};
    g_ptr_array_add(pool->runners, runner);
    database->runner_count += takes_sessions;
    runner->thread = thread_start(runner_main, runner, "stemma-sql", THREAD_WITH_SOCKETS);
    return runner;
}

/* SQLite takes one writer, which is so its janitor too. */
static void rouse_janitor(struct pool *pool, struct database *database) {
    if (!database->janitor)
        database->janitor = start_runner(pool, database, database->driver == &driver_sqlite);
    pthread_cond_signal(&database->janitor->wake);
}

static void open_session(struct pool *pool, struct database *database, struct errand *errand) {
    struct session *session = memory_zeroed(sizeof *session);
    unsigned most =
        pool->effects->config->connections ? pool->effects->config->connections : DEFAULT_CONNECTIONS;
    g_strlcpy(session->key, errand->envelope.extra.data, sizeof session->key);
    g_hash_table_insert(pool->sessions, session->key, session);
    ring_append(&session->errands, &errand->link);
    ring_append(&database->waiting, &session->link);
    if (database->driver == &driver_sqlite) {
        rouse_janitor(pool, database);
    } else if (database->idle) {
        struct runner *runner = CONTAINER_OF(ring_last(database->idle), struct runner, rest);
        ring_remove(&database->idle, &runner->rest);
        pthread_cond_signal(&runner->wake);
    } else if (database->runner_count < most) {
        start_runner(pool, database, true);
    }
}

static void add_unmark(struct pool *pool, struct database *database, struct errand *errand) {
    g_ptr_array_add(database->unmarks, errand);
    if (database->unmarks->len != 1 && database->unmarks->len != EAGER_UNMARKS) return;
    database->unmark_due_us = g_get_monotonic_time() + (database->unmarks->len == 1 ? UNMARK_DELAY_US : 0);
    rouse_janitor(pool, database);
}

void pool_take(struct pool *pool, struct errand *errand) {
    const struct envelope *envelope = &errand->envelope;
    struct database *database = pool_find(pool, envelope->name);
    pthread_cond_t *wake = NULL;
    pthread_mutex_lock(&pool->lock);
    struct session *session = g_hash_table_lookup(pool->sessions, envelope->extra.data);
    if (envelope->kind == MESSAGE_UNMARK && database->url) {
        add_unmark(pool, database, errand);
    } else if ((envelope->flags & MESSAGE_OPENS) || envelope->number == SQL_SETTLE) {
        open_session(pool, database, errand);
    } else if (session) {
        session->given_up = envelope->number == SQL_ROLLBACK;
        ring_append(&session->errands, &errand->link);
        if (session->runner) session->runner->interrupted = session->given_up;
        if (session->runner) wake = &session->runner->wake;
    } else {
        free(errand); /* A rollback after an error, which has seen to that. */
    }
    pthread_mutex_unlock(&pool->lock);
    if (wake) pthread_cond_signal(wake);
}

void pool_bereave(struct pool *pool, uint64_t run) {
    pthread_mutex_lock(&pool->lock);
    for (struct database *database = pool->databases; database->url; database++) {
        if (database->driver != &driver_postgresql) continue;
        buffer_append(&database->buried, &run, sizeof run);
        rouse_janitor(pool, database);
    }
    pthread_mutex_unlock(&pool->lock);
}

void pool_owed(struct pool *pool, struct buffer *envelopes) {
    pthread_mutex_lock(&pool->lock);
    for (const struct database *database = pool->databases; database->url; database++)
        for (guint i = 0; i < database->unmarks->len; i++) envelope_pack(envelopes, unmark_at(database, i));
    pthread_mutex_unlock(&pool->lock);
}

static struct database new_database(const char *name, const char *url) {
    return (struct database){.name = name,
                             .url = url,
                             .driver = url ? driver_for(url) : &driver_postgresql,
                             .unmarks = g_ptr_array_new_with_free_func(free),
                             .unmark_due_us = NEVER_US,
                             .sweep_due_us = NEVER_US};
}

struct pool *pool_open(const struct effects *effects) {
    struct pool *pool = memory_alloc(sizeof *pool);
    GArray *databases = g_array_new(false, false, sizeof(struct database));
    size_t servers = 0;
    for (struct config_entry entry = {0}; config_next(effects->config, CONFIG_DATABASE, &entry);) {
        if (entry.value != config_find(effects->config, CONFIG_DATABASE, bytes_of(entry.name))) continue;
        struct database database = new_database(entry.name, entry.value);
        servers += database.driver == &driver_postgresql;
        g_array_append_val(databases, database);
    }
    struct database nameless = new_database(NULL, NULL);
    g_array_append_val(databases, nameless);
    *pool = (struct pool){.effects = effects,
                          .count = databases->len,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .runners = g_ptr_array_new_with_free_func(free),
                          .tidied = PTHREAD_COND_INITIALIZER,
                          .sessions = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_session)};
    pool->databases = (struct database *)(void *)g_array_free(databases, false);
    pthread_mutex_lock(&pool->lock);
    for (struct database *database = pool->databases; database->url && servers > 1; database++) {
        if (database->driver != &driver_postgresql) continue;
        database->sweep_due_us = 0;
        rouse_janitor(pool, database);
    }
    pthread_mutex_unlock(&pool->lock);
    return pool;
}

static void tidy_up(struct pool *pool) {
    int64_t until_us = g_get_monotonic_time() + TIDY_US;
    for (struct database *database = pool->databases; database->url; database++) {
        while (database->unmarks->len && g_get_monotonic_time() < until_us) {
            size_t before = database->unmarks->len;
            database->unmark_due_us = 0;
            rouse_janitor(pool, database);
            wait_until(&pool->tidied, pool, until_us);
            if (database->unmarks->len == before) break;
        }
    }
}

void pool_close(struct pool *pool, bool tidy) {
    pthread_mutex_lock(&pool->lock);
    if (tidy) tidy_up(pool);
    pool->stopping = true;
    for (guint i = 0; i < pool->runners->len; i++) {
        struct runner *runner = pool->runners->pdata[i];
        runner->interrupted = true;
        pthread_cond_signal(&runner->wake);
    }
    pthread_mutex_unlock(&pool->lock);
    for (guint i = 0; i < pool->runners->len; i++) {
        struct runner *runner = pool->runners->pdata[i];
        pthread_join(runner->thread, NULL);
        free(runner->lines);
        g_ptr_array_unref(runner->others);
    }
    g_ptr_array_unref(pool->runners);
    for (size_t i = 0; i < pool->count; i++) {
        g_ptr_array_unref(pool->databases[i].unmarks);
        buffer_free(&pool->databases[i].buried);
    }
    g_hash_table_unref(pool->sessions);
    g_free(pool->databases);
    free(pool);
}
