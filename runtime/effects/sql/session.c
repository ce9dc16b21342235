/* The errands of one attempt. */
#include "base/pack.h"
#include "base/quote.h"
#include "effects/sql/runner.h"

enum { LEAST_LOCK_WAIT_MS = 500, MOST_LOCK_WAIT_MS = 1000 };

static void session_roll_back(struct runner *runner) {
    for (guint i = 0; i < runner->others->len; i++) runner_roll_back(runner, runner->others->pdata[i]);
    runner_roll_back(runner, runner->database);
    g_ptr_array_set_size(runner->others, 0);
}

/* No database can see a deadlock that goes through another, so there a long wait for a lock is a conflict. */
static bool join(struct runner *runner, struct database *database, enum isolation isolation,
                 const char *key) {
    if (runner_line(runner, database)->in_transaction) return true;
    if (database == runner->database || !database->url) return runner_begin(runner, database, isolation, key);
    runner->troubled = database;
    if (database->driver != &driver_postgresql || runner->database->driver != &driver_postgresql)
        return trouble_own(&runner->trouble, STEMMA_REFUSED,
                           "SQLite cannot share a transaction with another database");
    char limit[64];
    snprintf(limit, sizeof limit, "set local lock_timeout = %d",
             g_random_int_range(LEAST_LOCK_WAIT_MS, MOST_LOCK_WAIT_MS));
    g_ptr_array_add(runner->others, database);
    return runner_begin(runner, database, isolation, key) && runner_command(runner, database, limit) &&
           (runner->others->len > 1 || runner_command(runner, runner->database, limit));
}

static bool run_statement(struct runner *runner, const struct envelope *errand, struct buffer *value) {
    struct database *database = pool_find(runner->pool, errand->name);
    struct tree tree;
    if (tree_parse(&tree, errand->payload, LIMITS_MAX_LEVELS, &runner->trouble.error)) memory_exhausted();
    const msgpack_object *fields = tree.root.via.array.ptr;
    char *text = bytes_copy(tree_text(&fields[0]));
    struct statement statement = {.text = text,
                                  .parameters = fields[1].via.array.ptr,
                                  .parameter_count = fields[1].via.array.size,
                                  .rows = errand->number == SQL_QUERY ? value : NULL,
                                  .most_bytes = runner->pool->effects->limits.message_bytes};
    runner->troubled = database;
    bool ok = driver_check_text((struct bytes){text, fields[0].via.str.size}, &runner->trouble) &&
              join(runner, database, (enum isolation)fields[2].via.u64, errand->extra.data) &&
              runner_run(runner, database, &statement);
    if (ok && !statement.rows) pack_int64(value, statement.changed);
    free(text);
    tree_free(&tree);
    return ok;
}

/* A trouble's message is the answer's name, if it is that a database is down. */
static void explain(struct runner *runner, const struct envelope *errand, struct envelope *answer,
                    struct buffer *value) {
    struct trouble *trouble = &runner->trouble;
    const char *name = runner->troubled->url ? runner->troubled->name : errand->name.data;
    bool is_down = trouble->kind == TROUBLE_DOWN || answer->number == SQL_DELAYED;
    bool is_conflict =
        trouble->kind != TROUBLE_ERROR || (runner->others->len && !strcmp(trouble->sqlstate, "55P03"));
    error_prefix(&trouble->error, "database %s", quote_text(bytes_of(name)).text);
    if (is_down) answer->name = bytes_of(trouble->error.message);
    value->size = 0;
    if (!*trouble->sqlstate) {
        error_pack(value, &trouble->error, 0);
        return;
    }
    const char *const fields[] = {
        "code",     "sql", "message", trouble->error.message,       "sqlstate", trouble->sqlstate,
        "database", name,  "retry",   is_down ? "down" : "conflict"};
    size_t count = COUNT_OF(fields) - (is_conflict ? 0 : 2);
    pack_map(value, count / 2);
    for (size_t i = 0; i < count; i++) pack_text(value, fields[i]);
}

bool session_serve(struct runner *runner, const struct envelope *errand, struct envelope *answer,
                   struct buffer *value) {
    static const enum sql_finding settled[] = {SQL_ABORTED, SQL_COMMITTED, SQL_DELAYED};
    const char *key = errand->extra.data;
    bool ok = true;
    *answer = (struct envelope){.kind = MESSAGE_TRANSACTED, .number = SQL_ANSWERED, .extra = errand->extra};
    if (errand->number < SQL_COMMIT) {
        ok = run_statement(runner, errand, value);
        if (!ok && runner->trouble.kind == TROUBLE_DOWN && (errand->flags & MESSAGE_OPENS))
            answer->number = SQL_DELAYED;
    } else if (errand->number == SQL_COMMIT) {
        enum verdict verdict = commit_attempt(runner, key, errand->payload);
        ok = verdict != VERDICT_ABORTED;
        if (verdict == VERDICT_UNKNOWN) answer->number = SQL_DOUBTFUL;
        pack_true(value);
    } else if (errand->number == SQL_SETTLE) {
        answer->number = settled[commit_settle(runner, key, value)];
        ok = answer->number != SQL_DELAYED;
    }
    if (!ok) explain(runner, errand, answer, value);
    answer->payload = buffer_bytes(value);
    if (ok && errand->number < SQL_COMMIT) return true;
    session_roll_back(runner);
    return false;
}
