/* Markers, and commits in two phases. A prepared transaction is named "stemma:KEY:N:IDENTITY", for the n-th
 * other database of an attempt and the identity of its decider, so that any node can settle it. */
#include "base/pack.h"
#include "effects/sql/runner.h"

enum { NAME_BYTES = 160 };

/* A statement about the markers, which the caller frees. A new connection finds them by their bare name. */
static char *on_markers(const struct runner *runner, const struct database *database, const char *before,
                        const char *after) {
    const struct connection *connection = runner_line(runner, database)->connection;
    return g_strconcat(before, connection ? connection->markers : MARKERS, after, NULL);
}

static const char *identify(struct runner *runner, const struct database *database) {
    static const char query[] = "select concat_ws('.', system_identifier, oid, $1::regclass::oid) as identity"
                                " from pg_control_system(), pg_database where datname = current_database()";
    struct line *line = runner_line(runner, database);
    if (*line->identity) return line->identity;
    struct buffer packed = {0};
    struct tree rows;
    char *table = on_markers(runner, database, "", "");
    if (runner_query(runner, database, query, bytes_of(table), &packed, &rows))
        snprintf(line->identity, sizeof line->identity, "%.*s",
                 BYTES_ARGS(tree_text(tree_get(rows.root.via.array.ptr, "identity"))));
    tree_free(&rows);
    buffer_free(&packed);
    g_free(table);
    return *line->identity ? line->identity : NULL;
}

/* Nothing to finish means that it has been finished. */
static bool finish(struct runner *runner, const struct database *database, const char *verb,
                   const char *name) {
    char text[NAME_BYTES + 32];
    snprintf(text, sizeof text, "%s prepared '%s'", verb, name);
    return runner_command(runner, database, text) || strcmp(runner->trouble.sqlstate, "42704") == 0;
}

static const char *name_part(char name[NAME_BYTES], const char *key, guint index, const char *identity) {
    snprintf(name, NAME_BYTES, "stemma:%s:%u:%s", key, index + 1, identity);
    return name;
}

static bool finish_others(struct runner *runner, guint count, const char *verb, const char *key,
                          const char *identity) {
    char name[NAME_BYTES];
    bool ok = true;
    for (guint i = 0; i < count; i++)
        ok &= finish(runner, runner->others->pdata[i], verb, name_part(name, key, i, identity));
    return ok;
}

/* `is_new` says whether the key was free. */
static bool insert_marker(struct runner *runner, const struct database *decider, const char *key,
                          struct bytes record, struct bytes others, bool *is_new) {
    const msgpack_object values[] = {tree_of_text(bytes_of(key)), tree_of_text(record), tree_of_text(others)};
    char *text = on_markers(runner, decider, "insert into ",
                            is_new ? " values ($1, $2, $3) on conflict do nothing" : " values ($1, $2, $3)");
    struct statement insert = {.text = text, .parameters = values, .parameter_count = COUNT_OF(values)};
    bool ok = runner_run(runner, decider, &insert);
    g_free(text);
    if (is_new) *is_new = insert.changed;
    if (ok || strcmp(runner->trouble.sqlstate, "42P01") != 0) return ok;
    runner_hang_up(runner, decider); /* The table has been dropped, and a new connection makes it again. */
    runner->trouble.kind = TROUBLE_CONFLICT;
    return false;
}

static bool mark(struct runner *runner, const char *key, struct bytes record) {
    struct buffer others = {0};
    for (guint i = 0; i < runner->others->len; i++) {
        const char *name = ((const struct database *)runner->others->pdata[i])->name;
        buffer_append(&others, name, strlen(name) + 1);
    }
    bool ok = insert_marker(runner, runner->database, key, record, buffer_bytes(&others), NULL);
    buffer_free(&others);
    return ok;
}

enum verdict commit_attempt(struct runner *runner, const char *key, struct bytes record) {
    const struct database *decider = runner->database;
    char identity[sizeof runner->lines->identity], name[NAME_BYTES], text[NAME_BYTES + 32];
    guint count = runner->others->len, asked = 0;
    if (!mark(runner, key, record) || (count && !identify(runner, decider))) return VERDICT_ABORTED;
    g_strlcpy(identity, runner_line(runner, decider)->identity, sizeof identity);
    bool ok = true;
    for (; ok && asked < count; asked++) {
        snprintf(text, sizeof text, "prepare transaction '%s'", name_part(name, key, asked, identity));
        ok = runner_end(runner, runner->others->pdata[asked], text);
    }
    if (ok && runner_end(runner, decider, "commit"))
        return finish_others(runner, count, "commit", key, identity) ? VERDICT_COMMITTED : VERDICT_UNKNOWN;
    if (ok && runner->trouble.kind == TROUBLE_LOST) return VERDICT_UNKNOWN;
    struct trouble cause = runner->trouble;
    const struct database *troubled = runner->troubled;
    for (guint i = 0; i < count; i++) runner_roll_back(runner, runner->others->pdata[i]);
    finish_others(runner, asked, "rollback", key, identity); /* What this cannot reach is swept up later. */
    runner->trouble = cause;
    runner->troubled = troubled;
    return VERDICT_ABORTED;
}

/* Appends the marker's record and others. It waits for a commit that is on its way, but not for long. Where
 * it finds none it commits a change, which in SQLite overwrites a commit that had failed to sync. */
static enum verdict probe(struct runner *runner, const struct database *decider, const char *key,
                          struct buffer *record, struct buffer *others) {
    struct buffer packed = {0};
    struct tree rows;
    bool is_new = false;
    bool ok = runner_begin(runner, decider, ISOLATION_READ_COMMITTED, NULL) &&
              (decider->driver != &driver_postgresql ||
               runner_command(runner, decider, "set local lock_timeout = '2s'")) &&
              insert_marker(runner, decider, key, NO_BYTES, NO_BYTES, &is_new);
    if (ok) {
        char *text =
            on_markers(runner, decider, is_new ? "delete from " : "select * from ", " where key = $1");
        ok = runner_query(runner, decider, text, bytes_of(key), &packed, &rows) &&
             runner_end(runner, decider, "commit");
        const msgpack_object *row = rows.root.via.array.size ? rows.root.via.array.ptr : NULL;
        buffer_add(record, tree_text(tree_get(row, "record")));
        buffer_add(others, tree_text(tree_get(row, "others")));
        tree_free(&rows);
        g_free(text);
    }
    buffer_free(&packed);
    runner_roll_back(runner, decider);
    return !ok ? VERDICT_UNKNOWN : is_new ? VERDICT_ABORTED : VERDICT_COMMITTED;
}

static bool is_postgresql(const struct database *database) {
    return database->url && database->driver == &driver_postgresql;
}

static void settle_prepared(struct runner *runner, const struct database *database, char *name) {
    char **parts = g_strsplit(name, ":", 0);
    const struct pool *pool = runner->pool;
    for (const struct database *decider = pool->databases; g_strv_length(parts) == 4 && decider->url;
         decider++) {
        if (!is_postgresql(decider) || g_strcmp0(identify(runner, decider), parts[3]) != 0) continue;
        struct buffer unused = {0};
        enum verdict verdict = probe(runner, decider, parts[1], &unused, &unused);
        if (verdict != VERDICT_UNKNOWN)
            finish(runner, database, verdict == VERDICT_COMMITTED ? "commit" : "rollback", name);
        buffer_free(&unused);
        break;
    }
    g_strfreev(parts);
}

/* A young one is most likely in the hands of its runner. The pattern also makes a name safe to quote. */
void commit_sweep(struct runner *runner, const struct database *database, const char *key) {
    static const char query[] = "select gid from pg_prepared_xacts where database = current_database()"
                                " and gid ~ '^stemma:[0-9a-f]{32}:[0-9]{1,9}:[-0-9.]{1,63}$'"
                                " and (split_part(gid, ':', 2) = $1 or ($1 = '' and prepared not between "
                                "now() - interval '1s' and now()))";
    struct buffer packed = {0};
    struct tree rows;
    runner_query(runner, database, query, bytes_of(key), &packed, &rows);
    for (uint32_t i = 0; i < rows.root.via.array.size; i++) {
        char *name = bytes_copy(tree_text(tree_get(&rows.root.via.array.ptr[i], "gid")));
        settle_prepared(runner, database, name);
        free(name);
    }
    tree_free(&rows);
    buffer_free(&packed);
}

enum verdict commit_settle(struct runner *runner, const char *key, struct buffer *record) {
    const struct database *decider = runner->database;
    struct buffer others = {0};
    if (!runner_oust(runner, decider, 0, key)) return VERDICT_UNKNOWN;
    enum verdict verdict = probe(runner, decider, key, record, &others);
    for (size_t at = 0; at < others.size; at += strlen(others.data + at) + 1)
        g_ptr_array_add(runner->others, pool_find(runner->pool, bytes_of(others.data + at)));
    buffer_free(&others);
    if (verdict == VERDICT_COMMITTED && runner->others->len) {
        char *identity = g_strdup(identify(runner, decider));
        if (!identity || !finish_others(runner, runner->others->len, "commit", key, identity))
            verdict = VERDICT_UNKNOWN;
        g_free(identity);
    }
    for (const struct database *other = runner->pool->databases; other->url; other++)
        if (verdict == VERDICT_ABORTED && other != decider && is_postgresql(other) && is_postgresql(decider))
            commit_sweep(runner, other, key);
    return verdict;
}

/* Not serializable, or it would be in conflict with every commit. */
bool commit_unmark(struct runner *runner, const char *keys) {
    if (!runner_begin(runner, runner->database, ISOLATION_READ_COMMITTED, NULL)) return false;
    char *condition = g_strconcat(" where key in (", keys, ")", NULL),
         *text = on_markers(runner, runner->database, "delete from ", condition);
    bool ok =
        runner_command(runner, runner->database, text) && runner_end(runner, runner->database, "commit");
    runner_roll_back(runner, runner->database);
    g_free(text);
    g_free(condition);
    return ok;
}
