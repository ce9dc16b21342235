#include "effects/sql/runner.h"

#include <inttypes.h>
#include <stdio.h>

/* In virtual time nothing else keeps the tries at a database that is down apart. */
enum { FAILED_CONNECT_NAP_US = 5000 };

struct database *pool_find(const struct pool *pool, struct bytes name) {
    struct database *database = pool->databases;
    while (database->url && !bytes_equal(bytes_of(database->name), name)) database++;
    return database;
}

void runner_hang_up(struct runner *runner, const struct database *database) {
    struct line *line = runner_line(runner, database);
    if (line->connection) line->connection->driver->close(line->connection);
    *line = (struct line){0};
}

static struct connection *connect_to(struct runner *runner, const struct database *database) {
    struct connection *connection = NULL;
    if (database->url)
        connection = database->driver->open(database->url, &runner->interrupted, &runner->trouble);
    if (!database->url) trouble_set(&runner->trouble, TROUBLE_DOWN, "08001", "the config no longer names it");
    if (connection) return connection;
    runner->trouble.kind = TROUBLE_DOWN;
    g_usleep(FAILED_CONNECT_NAP_US);
    return NULL;
}

/* Runs the statement, or else the command. */
static bool perform(struct runner *runner, const struct database *database, struct statement *statement,
                    const char *text) {
    struct line *line = runner_line(runner, database);
    size_t size = statement && statement->rows ? statement->rows->size : 0;
    runner->troubled = database;
    for (;;) {
        bool may_be_stale = line->connection && !line->in_transaction;
        if (!line->connection) line->connection = connect_to(runner, database);
        if (!line->connection) return false;
        bool ok = statement ? database->driver->run(line->connection, statement, &runner->trouble)
                            : database->driver->command(line->connection, text, &runner->trouble);
        if (line->connection->broken) runner_hang_up(runner, database);
        if (ok || line->connection || !may_be_stale || runner->interrupted) return ok;
        if (statement && statement->rows) statement->rows->size = size;
    }
}

bool runner_command(struct runner *runner, const struct database *database, const char *text) {
    return perform(runner, database, NULL, text);
}

bool runner_run(struct runner *runner, const struct database *database, struct statement *statement) {
    return perform(runner, database, statement, NULL);
}

static bool is_named(const struct runner *runner, const struct database *database) {
    return runner->pool->effects->member && database->driver == &driver_postgresql;
}

bool runner_oust(struct runner *runner, const struct database *database, uint64_t run, const char *key) {
    char node[17] = "%", text[256];
    if (run) snprintf(node, sizeof node, "%016" PRIx64, run);
    snprintf(text, sizeof text,
             "select pg_terminate_backend(pid) from pg_stat_activity"
             " where datname = current_database() and application_name like 'stemma:%s:%s'",
             node, run ? "%" : key);
    return !is_named(runner, database) || runner_command(runner, database, text);
}

bool runner_begin(struct runner *runner, const struct database *database, enum isolation isolation,
                  const char *key) {
    const char *begin = database->driver->begin[isolation];
    char named[192];
    if (key && is_named(runner, database)) {
        snprintf(named, sizeof named, "%s; set local application_name = 'stemma:%016" PRIx64 ":%s'", begin,
                 runner->pool->effects->member, key);
        begin = named;
    }
    const struct connection *connection = runner_line(runner, database)->connection;
    if (connection && connection->altered) runner_hang_up(runner, database);
    bool ok = runner_command(runner, database, begin);
    runner_line(runner, database)->in_transaction = ok;
    if (!ok) runner->trouble.kind = TROUBLE_DOWN;
    return ok;
}

bool runner_end(struct runner *runner, const struct database *database, const char *text) {
    bool ok = runner_command(runner, database, text);
    if (ok) runner_line(runner, database)->in_transaction = false;
    return ok;
}

void runner_roll_back(struct runner *runner, const struct database *database) {
    struct line *line = runner_line(runner, database);
    struct trouble unused;
    if (line->in_transaction && !database->driver->command(line->connection, "rollback", &unused))
        runner_hang_up(runner, database);
    line->in_transaction = false;
}

bool runner_query(struct runner *runner, const struct database *database, const char *text,
                  struct bytes parameter, struct buffer *packed, struct tree *rows) {
    msgpack_object value = tree_of_text(parameter);
    struct statement statement = {
        .text = text, .parameters = &value, .parameter_count = 1, .rows = packed, .most_bytes = SIZE_MAX};
    bool ok = runner_run(runner, database, &statement);
    tree_parse(rows, ok ? buffer_bytes(packed) : BYTES("\x90"), LIMITS_MAX_LEVELS, &(struct error){0});
    return ok;
}
