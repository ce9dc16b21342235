#include <glib.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include "base/pack.h"
#include "effects/sql/driver.h"

enum { BUSY_NAP_US = 2000, MOST_BUSY_NAPS = 500, LOOK_INSTRUCTIONS = 10000 };

struct sqlite {
    struct connection connection;
    sqlite3 *handle;
    bool is_own; /* The statement that is running. */
};

static struct sqlite *sqlite_of(struct connection *connection) { return (struct sqlite *)connection; }

/* As PostgreSQL would have it, so that a script reads the same on both. */
static const char *sqlstate_of(int code, const char *message) {
    switch (code) {
    case SQLITE_CONSTRAINT_PRIMARYKEY:
    case SQLITE_CONSTRAINT_ROWID:
    case SQLITE_CONSTRAINT_UNIQUE: return "23505";
    case SQLITE_CONSTRAINT_NOTNULL: return "23502";
    case SQLITE_CONSTRAINT_FOREIGNKEY: return "23503";
    case SQLITE_CONSTRAINT_CHECK: return "23514";
    case SQLITE_CONSTRAINT_DATATYPE:
    case SQLITE_MISMATCH: return "42804";
    case SQLITE_AUTH: return "42501";
    case SQLITE_FULL: return "53100";
    case SQLITE_ERROR:
        if (g_str_has_prefix(message, "no such table")) return "42P01";
        if (g_str_has_prefix(message, "no such column")) return "42703";
        if (g_str_has_suffix(message, "already exists")) return "42P07";
        return g_str_has_suffix(message, "syntax error") ? "42601" : "42000";
    default: return (code & 0xff) == SQLITE_CONSTRAINT ? "23000" : "XX000";
    }
}

static bool fail(struct sqlite *self, struct trouble *trouble) {
    int code = sqlite3_extended_errcode(self->handle), primary = code & 0xff;
    const char *message = sqlite3_errmsg(self->handle);
    if (primary == SQLITE_BUSY) return trouble_set(trouble, TROUBLE_DOWN, "55P03", "%s", message);
    self->connection.broken |= primary == SQLITE_IOERR;
    return trouble_set(trouble, primary == SQLITE_IOERR ? TROUBLE_LOST : TROUBLE_ERROR,
                       sqlstate_of(code, message), "%s", message);
}

static bool command(struct connection *connection, const char *text, struct trouble *trouble) {
    struct sqlite *self = sqlite_of(connection);
    if (strcmp(text, "rollback") == 0 && sqlite3_get_autocommit(self->handle))
        return true; /* An error did it. */
    self->is_own = true;
    int rc = sqlite3_exec(self->handle, text, NULL, NULL, NULL);
    self->is_own = false;
    return rc == SQLITE_OK || fail(self, trouble);
}

static int bind_value(sqlite3_stmt *prepared, int index, const msgpack_object *value) {
    struct bytes text = tree_text(value);
    if (value->type == MSGPACK_OBJECT_NIL) return sqlite3_bind_null(prepared, index);
    if (value->type == MSGPACK_OBJECT_BOOLEAN) return sqlite3_bind_int(prepared, index, value->via.boolean);
    if (tree_is_integer(value)) return sqlite3_bind_int64(prepared, index, value->via.i64);
    if (value->type != MSGPACK_OBJECT_STR) return sqlite3_bind_double(prepared, index, value->via.f64);
    if (text.size == 0) return sqlite3_bind_text(prepared, index, "", 0, SQLITE_STATIC);
    return g_utf8_validate_len(text.data, text.size, NULL)
               ? sqlite3_bind_text(prepared, index, text.data, (int)text.size, SQLITE_STATIC)
               : sqlite3_bind_blob(prepared, index, text.data, (int)text.size, SQLITE_STATIC);
}

/* To SQLite, $2 is a name, and it numbers names as they come. */
static bool bind_all(struct sqlite *self, sqlite3_stmt *prepared, const struct statement *statement,
                     struct trouble *trouble) {
    size_t highest = 0;
    for (int i = 1; i <= sqlite3_bind_parameter_count(prepared); i++) {
        const char *name = sqlite3_bind_parameter_name(prepared, i);
        guint64 number;
        if (!name || *name != '$' || !g_ascii_string_to_unsigned(name + 1, 10, 1, UINT32_MAX, &number, NULL))
            return trouble_set(trouble, TROUBLE_ERROR, "42601", "write parameters as $1, $2, not as %s",
                               name ? name : "?");
        highest = MAX(highest, number);
        if (number <= statement->parameter_count &&
            bind_value(prepared, i, &statement->parameters[number - 1]))
            return fail(self, trouble);
    }
    return highest == statement->parameter_count ||
           trouble_set(trouble, TROUBLE_ERROR, "07001", WRONG_PARAMETERS, highest,
                       statement->parameter_count);
}

/* SQLite keeps such a column as integers and floats. */
static bool is_numeric(sqlite3_stmt *row, int column) {
    const char *declared = sqlite3_column_decltype(row, column);
    return declared &&
           (!g_ascii_strncasecmp(declared, "numeric", 7) || !g_ascii_strncasecmp(declared, "decimal", 7));
}

static void pack_row(struct buffer *out, sqlite3_stmt *row) {
    int columns = sqlite3_column_count(row), present = 0;
    for (int i = 0; i < columns; i++) present += sqlite3_column_type(row, i) != SQLITE_NULL;
    pack_map(out, (size_t)present);
    for (int i = 0; i < columns; i++) {
        int type = sqlite3_column_type(row, i);
        if (type == SQLITE_NULL) continue;
        pack_text(out, sqlite3_column_name(row, i));
        if (type != SQLITE_BLOB && is_numeric(row, i)) type = SQLITE_TEXT;
        if (type == SQLITE_INTEGER) {
            pack_int64(out, sqlite3_column_int64(row, i));
        } else if (type == SQLITE_FLOAT) {
            pack_double(out, sqlite3_column_double(row, i));
        } else {
            const char *data =
                type == SQLITE_TEXT ? (const void *)sqlite3_column_text(row, i) : sqlite3_column_blob(row, i);
            pack_string(out, (struct bytes){data, (size_t)sqlite3_column_bytes(row, i)});
        }
    }
}

static bool step_through(struct sqlite *self, sqlite3_stmt *prepared, struct statement *statement,
                         struct trouble *trouble) {
    struct buffer *rows = statement->rows;
    size_t mark = rows ? pack_open(rows) : 0, count = 0;
    sqlite3_int64 before = sqlite3_total_changes64(self->handle);
    int rc;
    for (; (rc = sqlite3_step(prepared)) == SQLITE_ROW; count++) {
        if (rows) pack_row(rows, prepared);
        if (rows && !trouble_check_rows(statement, trouble)) return false;
    }
    if (rows) pack_close_array(rows, mark, count);
    statement->changed =
        sqlite3_total_changes64(self->handle) == before ? 0 : sqlite3_changes64(self->handle);
    return rc == SQLITE_DONE || fail(self, trouble);
}

static bool run(struct connection *connection, struct statement *statement, struct trouble *trouble) {
    struct sqlite *self = sqlite_of(connection);
    sqlite3_stmt *prepared = NULL, *second = NULL;
    const char *rest;
    bool ok = sqlite3_prepare_v2(self->handle, statement->text, -1, &prepared, &rest) == SQLITE_OK ||
              fail(self, trouble);
    if (ok && (!prepared || sqlite3_prepare_v2(self->handle, rest, -1, &second, NULL) != SQLITE_OK || second))
        ok = trouble_set(trouble, TROUBLE_ERROR, "42601", "give one statement at a time");
    ok = ok && bind_all(self, prepared, statement, trouble) &&
         step_through(self, prepared, statement, trouble);
    sqlite3_finalize(second);
    sqlite3_finalize(prepared);
    return ok;
}

static int on_busy(void *context, int naps) {
    const struct connection *connection = context;
    g_usleep(BUSY_NAP_US);
    return naps < MOST_BUSY_NAPS && !*connection->interrupted;
}

static int on_progress(void *connection) { return *((const struct connection *)connection)->interrupted; }

/* ATTACH would let a script open any file. */
static int authorize(void *self, int action, const char *first, const char *second, const char *database,
                     const char *trigger) {
    (void)first, (void)second, (void)database, (void)trigger;
    bool is_ours = action == SQLITE_TRANSACTION || action == SQLITE_ATTACH;
    return is_ours && !((const struct sqlite *)self)->is_own ? SQLITE_DENY : SQLITE_OK;
}

static void close_connection(struct connection *connection) {
    sqlite3_close(sqlite_of(connection)->handle);
    free(connection);
}

/* The journal mode of a database that has anything in it is its owner's choice. */
static bool set_up(struct sqlite *self, struct trouble *trouble) {
    sqlite3_busy_handler(self->handle, on_busy, self);
    sqlite3_progress_handler(self->handle, LOOK_INSTRUCTIONS, on_progress, self);
    sqlite3_set_authorizer(self->handle, authorize, self);
    sqlite3_db_config(self->handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    struct stat file;
    bool is_new = stat(sqlite3_db_filename(self->handle, "main"), &file) == 0 && file.st_size == 0;
    return (!is_new || command(&self->connection, "pragma journal_mode = wal", trouble)) &&
           command(&self->connection,
                   "pragma synchronous = extra; pragma foreign_keys = on;"
                   "create table if not exists " MARKERS
                   " (key text primary key, record blob, others blob) without rowid",
                   trouble);
}

static struct connection *open_connection(const char *url, const atomic_bool *interrupted,
                                          struct trouble *trouble) {
    struct sqlite *self = memory_alloc(sizeof *self);
    *self = (struct sqlite){
        .connection = {.driver = &driver_sqlite, .interrupted = interrupted, .markers = "main." MARKERS}};
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    bool ok =
        sqlite3_open_v2(strchr(url, ':') + 1, &self->handle, flags, NULL) == SQLITE_OK || fail(self, trouble);
    if (ok && set_up(self, trouble)) return &self->connection;
    close_connection(&self->connection);
    return NULL;
}

const struct driver driver_sqlite = {
    .open = open_connection,
    .close = close_connection,
    .run = run,
    .command = command,
    .begin = {"begin immediate", "begin immediate", "begin immediate", "begin immediate"},
};
