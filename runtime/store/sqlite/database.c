#include "store/sqlite/database.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/hash.h"
#include "store/sqlite/seal.h"
#include "store/scan.h"

enum { APPLICATION_ID = 0x5374656d /* "Stem" */ };

/* Debian's SQLite would otherwise overwrite all of the log once more as it is deleted. */
static const char writing_settings[] =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
    "PRAGMA secure_delete = OFF; PRAGMA cell_size_check = ON;"
    "PRAGMA cache_size = -16384; PRAGMA temp_store = MEMORY;"
    "PRAGMA wal_autocheckpoint = 2048; PRAGMA journal_size_limit = 67108864;";

static const char schema[] =
    "CREATE TABLE head (id INTEGER PRIMARY KEY, writes, number, time_ms, log_first, log_last, log_folded,"
    " log_transit, versions, checksum);"
    "INSERT INTO head (id) VALUES (1);"
    "CREATE TABLE log (id INTEGER PRIMARY KEY, checksum, changes, transit);"
    "CREATE TABLE instances (path, scope, part, incarnation, version, status, faults, wake_ms, expire_ms,"
    " through, size, chunk, checksum, body, PRIMARY KEY (path, scope)) WITHOUT ROWID;"
    "CREATE INDEX waking ON instances (wake_ms) WHERE wake_ms IS NOT NULL;"
    "CREATE INDEX expiring ON instances (expire_ms) WHERE expire_ms IS NOT NULL;"
    "CREATE INDEX troubled ON instances (path, scope) WHERE " DATABASE_TROUBLED ";"
    "CREATE TABLE chunks (id INTEGER PRIMARY KEY, previous, checksum, data);"
    "CREATE TABLE census (process, version, live, checksum, PRIMARY KEY (process, version)) WITHOUT ROWID;"
    "CREATE TABLE versions (process, number, is_current, deployed_ms, traits, digest,"
    " PRIMARY KEY (process, number)) WITHOUT ROWID;"
    "CREATE TABLE sources (digest PRIMARY KEY, checksum, source);"
    "CREATE TABLE notes (kind, name, checksum, value, PRIMARY KEY (kind, name)) WITHOUT ROWID;";

/* What an older store may lack. The release that made it keeps these up to date too. */
static const char additions[] =
    "CREATE INDEX IF NOT EXISTS unusual ON instances (status, path, scope) WHERE " SCAN_UNUSUAL;

void database_damaged(struct database *database, const char *format, ...) {
    if (!database_ok(database)) return;
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_set(&database->failure, STEMMA_UNAVAILABLE, "the store in %s is damaged: %s", database->name,
              cause);
}

/* Call it straight after SQLite, with errno cleared before: a rollback makes SQLite forget the cause. */
static void check(struct database *database, int rc) {
    if (LIKELY(rc == SQLITE_OK || rc == SQLITE_ROW || rc == SQLITE_DONE) || !database_ok(database)) return;
    int cause = rc == SQLITE_IOERR || rc == SQLITE_CANTOPEN ? errno : 0;
    if (rc == SQLITE_FULL) cause = ENOSPC;
    const char *message = sqlite3_errmsg(database->connection);
    struct error *failure = &database->failure;
    if (cause == ENOSPC || cause == EDQUOT || cause == EFBIG)
        error_set(failure, STEMMA_UNAVAILABLE, "cannot write to the store in %s: the disk is full (%s)",
                  database->name, strerror(cause));
    else if (rc == SQLITE_BUSY)
        error_set(failure, STEMMA_REFUSED, "the store in %s is in use by another process", database->name);
    else if (rc == SQLITE_CORRUPT || rc == SQLITE_NOTADB || rc == SQLITE_ERROR || rc == SQLITE_CONSTRAINT)
        database_damaged(database, "%s", message);
    else
        error_set(failure, STEMMA_UNAVAILABLE, "the store in %s has failed: %s%s%s", database->name, message,
                  cause ? ": " : "", cause ? strerror(cause) : "");
}

static void execute(struct database *database, const char *sql) {
    errno = 0;
    if (database_ok(database)) check(database, sqlite3_exec(database->connection, sql, NULL, NULL, NULL));
}

static int bind_parameter(sqlite3_stmt *statement, int index, const struct parameter *parameter) {
    if (parameter->type == SQLITE_NULL) return sqlite3_bind_null(statement, index);
    if (parameter->type == SQLITE_INTEGER) return sqlite3_bind_int64(statement, index, parameter->number);
    struct bytes blob = parameter->bytes.size ? parameter->bytes : NO_BYTES; /* No pointer would bind NULL. */
    return sqlite3_bind_blob64(statement, index, blob.data, blob.size, SQLITE_STATIC);
}

sqlite3_stmt *database_query(struct database *database, const char *sql, const struct parameter *parameters) {
    if (!database_ok(database)) return NULL;
    sqlite3_stmt *statement = g_hash_table_lookup(database->statements, sql);
    if (!statement) {
        errno = 0;
        check(database,
              sqlite3_prepare_v3(database->connection, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL));
        if (!statement) return NULL;
        g_hash_table_insert(database->statements, (gpointer)sql, statement);
    }
    sqlite3_reset(statement);
    for (int i = 0; parameters && parameters[i].type; i++)
        check(database, bind_parameter(statement, i + 1, &parameters[i]));
    return statement;
}

bool database_step(struct database *database, sqlite3_stmt *statement) {
    if (!database_ok(database)) return false;
    errno = 0;
    int rc = sqlite3_step(statement);
    check(database, rc);
    return rc == SQLITE_ROW;
}

int database_run(struct database *database, sqlite3_stmt *statement) {
    database_step(database, statement);
    return database_ok(database) ? sqlite3_changes(database->connection) : 0;
}

void database_end_reads(struct database *database) {
    if (!database->connection) return;
    for (sqlite3_stmt *each = NULL; (each = sqlite3_next_stmt(database->connection, each));)
        if (sqlite3_stmt_busy(each)) sqlite3_reset(each);
}

void database_give_way(struct database *database) {
    database_end_reads(database);
    turn_end(&database->turn);
    turn_take(&database->turn);
}

struct bytes database_blob(sqlite3_stmt *statement, int column) {
    const char *data = sqlite3_column_blob(statement, column);
    return data ? (struct bytes){data, (size_t)sqlite3_column_bytes(statement, column)} : NO_BYTES;
}

int64_t database_time(sqlite3_stmt *statement, int column) {
    return sqlite3_column_type(statement, column) == SQLITE_NULL ? NEVER_MS
                                                                 : sqlite3_column_int64(statement, column);
}

static int64_t head_checksum(const struct head *head) {
    return DATABASE_CHECKSUM(head->writes, head->number, head->time_ms, head->log_first, head->log_last,
                             head->log_folded, head->log_transit, head->versions);
}

int64_t database_checksum(const uint64_t *numbers, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) sum = hash_mix(sum, numbers[i]);
    return (int64_t)sum;
}

static void head_read(struct database *database) {
    struct head *head = &database->head;
    int64_t checksum = 0;
    int64_t *fields[] = {&head->writes,      &head->number,   &head->time_ms,
                         &head->log_first,   &head->log_last, &head->log_folded,
                         &head->log_transit, &head->versions, &checksum};
    sqlite3_stmt *row = database_query(database,
                                       "SELECT writes, number, time_ms, log_first, log_last, log_folded,"
                                       " log_transit, versions, checksum FROM head WHERE id = 1",
                                       NULL);
    bool found = database_step(database, row);
    for (size_t i = 0; found && i < COUNT_OF(fields); i++) *fields[i] = sqlite3_column_int64(row, (int)i);
    if (!found || checksum != head_checksum(head))
        database_damaged(database, "its head row is missing or changed");
}

void database_begin(struct database *database) {
    if (database_ok(database) && sqlite3_get_autocommit(database->connection))
        database_run(database, database_query(database, "BEGIN IMMEDIATE", NULL));
}

void database_commit(struct database *database) {
    if (!database_ok(database) || sqlite3_get_autocommit(database->connection)) return;
    struct head *head = &database->head;
    head->writes++;
    DATABASE_RUN(database,
                 "UPDATE head SET writes = ?, number = ?, time_ms = ?, log_first = ?, log_last = ?,"
                 " log_folded = ?, log_transit = ?, versions = ?, checksum = ? WHERE id = 1",
                 AS_NUMBER(head->writes), AS_NUMBER(head->number), AS_NUMBER(head->time_ms),
                 AS_NUMBER(head->log_first), AS_NUMBER(head->log_last), AS_NUMBER(head->log_folded),
                 AS_NUMBER(head->log_transit), AS_NUMBER(head->versions), AS_NUMBER(head_checksum(head)));
    database_end_reads(database);
    database_run(database, database_query(database, "COMMIT", NULL));
    if (database_ok(database)) folder_witness(&database->folder, head->writes);
}

static int64_t read_number(struct database *database, const char *sql) {
    sqlite3_stmt *row = database_query(database, sql, NULL);
    return database_step(database, row) ? sqlite3_column_int64(row, 0) : 0;
}

/* Reads the head, if there is one. Writes nothing, so that what is refused stays as it was. */
static void identify(struct database *database) {
    int64_t application = read_number(database, "PRAGMA application_id");
    int64_t format = read_number(database, "PRAGMA user_version");
    if (!database_ok(database)) return;
    if (application == APPLICATION_ID && format > STORE_FORMAT)
        error_set(&database->failure, STEMMA_UNAVAILABLE,
                  "the store in %s has format %" PRId64 ", from a newer Stemma; this one reads format %d",
                  database->name, format, STORE_FORMAT);
    else if (application == APPLICATION_ID)
        head_read(database);
    else if (application || format || read_number(database, "SELECT count(*) FROM sqlite_master"))
        error_set(&database->failure, STEMMA_UNAVAILABLE,
                  FOLDER_DATABASE " in %s is not a Stemma store: it is damaged, or another program's",
                  database->name);

    int64_t witnessed = folder_witnessed(&database->folder);
    if (witnessed > database->head.writes)
        database_damaged(database,
                         FOLDER_DATABASE " holds %" PRId64 " of the %" PRId64 " writes made to it. To go on "
                                         "without the rest, as from a backup, delete " FOLDER_LOCK,
                         database->head.writes, witnessed);
    database_end_reads(database);
}

static void create(struct database *database) {
    char marks[128];
    snprintf(marks, sizeof marks, "PRAGMA application_id = %d; PRAGMA user_version = %d;", APPLICATION_ID,
             STORE_FORMAT);
    database->head = (struct head){.log_first = 1, .log_transit = 1};
    database_begin(database);
    execute(database, marks);
    execute(database, schema);
    execute(database, additions);
    database_commit(database);
}

static void statement_free(gpointer statement) { sqlite3_finalize(statement); }

void database_open(struct database *database, const char *folder) {
    *database = (struct database){.name = bytes_copy(bytes_of(folder ? folder : "memory")),
                                  .statements = g_hash_table_new_full(NULL, NULL, NULL, statement_free)};
    turn_open(&database->turn);
    if (folder && folder_open(&database->folder, folder, &database->failure)) return;
    errno = 0;
    check(database, sqlite3_open_v2(folder ? database->folder.database : ":memory:", &database->connection,
                                    SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, seal_vfs()));
    /* So that SQLite maps no shared memory, which on a full disk raises SIGBUS. */
    execute(database, "PRAGMA locking_mode = EXCLUSIVE");
    identify(database);
    if (database_ok(database) && database->head.writes == 0)
        check(database, seal_lay_out(database->connection));
    execute(database, writing_settings);
    if (database->head.writes == 0)
        create(database);
    else
        execute(database, additions);
}

void database_close(struct database *database) {
    g_hash_table_destroy(database->statements);
    /* A checkpoint would delete the WAL, and with it what a repair might save. */
    if (database->connection && !database_ok(database))
        sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(database->connection);
    folder_close(&database->folder);
    turn_close(&database->turn);
    free(database->name);
}
