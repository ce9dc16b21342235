/* Every statement is prepared once a connection, which also tells the types of its parameters. */
#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <libpq-fe.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>

#include "base/pack.h"
#include "effects/sql/driver.h"

enum { LOOK_MS = 100, CONNECT_MS = 10000, MOST_PREPARED = 256, NUMBER_BYTES = 32 };
enum {
    OID_BOOL = 16,
    OID_BYTEA = 17,
    OID_INT8 = 20,
    OID_INT2 = 21,
    OID_INT4 = 23,
    OID_OID = 26,
    OID_FLOAT4 = 700,
    OID_FLOAT8 = 701
};

struct postgresql {
    struct connection connection;
    PGconn *handle;
    GHashTable *prepared; /* By text. */
    unsigned serial;
};

struct prepared {
    char name[NUMBER_BYTES];
    size_t count;
    Oid types[];
};

static struct postgresql *postgresql_of(struct connection *connection) {
    return (struct postgresql *)connection;
}

static bool lose(struct postgresql *self, struct trouble *trouble) {
    self->connection.broken = true;
    const char *reason = PQerrorMessage(self->handle);
    return trouble_set(trouble, TROUBLE_LOST, "08006", "%s", *reason ? reason : "the server does not answer");
}

/* False if it is interrupted, or the time is over. */
static bool await_socket(const struct postgresql *self, short events, int64_t until_us) {
    struct pollfd socket = {PQsocket(self->handle), events, 0};
    while (!*self->connection.interrupted && (!until_us || g_get_monotonic_time() < until_us)) {
        int ready = poll(&socket, 1, LOOK_MS);
        if (ready > 0 || (ready < 0 && errno != EINTR)) return true;
    }
    return false;
}

static void note_error(struct postgresql *self, const PGresult *result, struct trouble *trouble) {
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE),
               *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL),
               *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    if (!state) {
        lose(self, trouble);
        return;
    }
    /* What we have prepared is out of date, or the server is going away. */
    bool is_stale = !strcmp(state, "26000") ||
                    !g_strcmp0(PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION), "RevalidateCachedQuery");
    bool is_lost =
        is_stale || g_strcmp0(PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED), "ERROR") != 0;
    bool is_conflict = !strcmp(state, "40001") || !strcmp(state, "40P01");
    self->connection.broken |= is_lost;
    trouble_set(trouble,
                is_lost       ? TROUBLE_LOST
                : is_conflict ? TROUBLE_CONFLICT
                              : TROUBLE_ERROR,
                state, "%s%s%s%s%s", PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), detail ? ". " : "",
                detail ? detail : "", hint ? " " : "", hint ? hint : "");
}

static void pack_cell(struct buffer *out, Oid type, const char *text) {
    size_t size;
    unsigned char *bytes;
    switch (type) {
    case OID_BOOL: pack_flag(out, *text == 't'); break;
    case OID_INT2:
    case OID_INT4:
    case OID_INT8:
    case OID_OID: pack_int64(out, strtoll(text, NULL, 10)); break;
    case OID_FLOAT4:
    case OID_FLOAT8: pack_double(out, g_ascii_strtod(text, NULL)); break;
    case OID_BYTEA:
        bytes = memory_checked(PQunescapeBytea((const unsigned char *)text, &size));
        pack_string(out, (struct bytes){(const char *)bytes, size});
        PQfreemem(bytes);
        break;
    default: pack_text(out, text);
    }
}

static void pack_row(struct buffer *out, const PGresult *result) {
    int columns = PQnfields(result), present = 0;
    for (int i = 0; i < columns; i++) present += !PQgetisnull(result, 0, i);
    pack_map(out, (size_t)present);
    for (int i = 0; i < columns; i++) {
        if (PQgetisnull(result, 0, i)) continue;
        pack_text(out, PQfname(result, i));
        pack_cell(out, PQftype(result, i), PQgetvalue(result, 0, i));
    }
}

static PGresult *next_result(struct postgresql *self, struct trouble *trouble) {
    while (PQisBusy(self->handle))
        if (!await_socket(self, POLLIN, 0) || !PQconsumeInput(self->handle)) {
            lose(self, trouble);
            return NULL;
        }
    return PQgetResult(self->handle);
}

/* Reads all results of what was `sent`, and gives the last, which the caller clears; NULL after trouble. Rows
 * come one at a time, so that too many cost no memory. */
static PGresult *collect(struct postgresql *self, bool sent, struct statement *statement,
                         struct trouble *trouble) {
    struct buffer *rows = statement ? statement->rows : NULL;
    size_t mark = rows ? pack_open(rows) : 0, count = 0;
    PGresult *last = NULL;
    trouble->kind = TROUBLE_NONE;
    if (!sent) lose(self, trouble);
    if (sent && statement) PQsetSingleRowMode(self->handle);
    for (PGresult *result; !self->connection.broken && (result = next_result(self, trouble));) {
        PQclear(last);
        last = result;
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_SINGLE_TUPLE && rows) {
            pack_row(rows, result);
            count++;
            self->connection.broken = !trouble_check_rows(statement, trouble);
        } else if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT) {
            self->connection.broken =
                !trouble_own(trouble, STEMMA_REFUSED, "COPY has nowhere to read from or write to");
        } else if (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE) {
            note_error(self, result, trouble);
        }
    }
    if (rows) pack_close_array(rows, mark, count);
    if (!last && !trouble->kind) lose(self, trouble);
    if (!trouble->kind) return last;
    PQclear(last);
    return NULL;
}

static bool succeeds(PGresult *result) {
    bool is_there = result;
    PQclear(result);
    return is_there;
}

static bool command(struct connection *connection, const char *text, struct trouble *trouble) {
    struct postgresql *self = postgresql_of(connection);
    return succeeds(collect(self, PQsendQuery(self->handle, text), NULL, trouble));
}

static const struct prepared *prepare(struct postgresql *self, const char *text, struct trouble *trouble) {
    struct prepared *prepared = g_hash_table_lookup(self->prepared, text);
    if (prepared) return prepared;
    if (g_hash_table_size(self->prepared) == MOST_PREPARED) {
        if (!command(&self->connection, "deallocate all", trouble)) return NULL;
        g_hash_table_remove_all(self->prepared);
    }
    char name[NUMBER_BYTES];
    snprintf(name, sizeof name, "stemma%u", ++self->serial);
    if (!succeeds(collect(self, PQsendPrepare(self->handle, name, text, 0, NULL), NULL, trouble)))
        return NULL;
    PGresult *shape = collect(self, PQsendDescribePrepared(self->handle, name), NULL, trouble);
    if (!shape) return NULL;
    size_t count = (size_t)PQnparams(shape);
    prepared = memory_alloc(sizeof *prepared + count * sizeof(Oid));
    memcpy(prepared->name, name, sizeof name);
    prepared->count = count;
    for (size_t i = 0; i < count; i++) prepared->types[i] = PQparamtype(shape, (int)i);
    PQclear(shape);
    g_hash_table_insert(self->prepared, g_strdup(text), prepared);
    return prepared;
}

/* With the fewest digits that read back, so that 0.1 is 0.1 in a `numeric` too. A whole one has no
 * exponent, which a `bigint` would refuse. */
static char *spell_float(double number) {
    if (number != 0 && fabs(number) < 0x1p63 && number == trunc(number))
        return g_strdup_printf("%" PRId64, (int64_t)number);
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    for (const char *const *format = (const char *[]){"%.15g", "%.16g", "%.17g", NULL}; *format; format++)
        if (g_ascii_strtod(g_ascii_formatd(text, sizeof text, *format, number), NULL) == number) break;
    return g_strdup(text);
}

static char *spell(const msgpack_object *value) {
    if (value->type == MSGPACK_OBJECT_NIL) return NULL;
    if (value->type == MSGPACK_OBJECT_BOOLEAN) return g_strdup(value->via.boolean ? "true" : "false");
    if (tree_is_integer(value)) return g_strdup_printf("%" PRId64, value->via.i64);
    if (value->type != MSGPACK_OBJECT_STR) return spell_float(value->via.f64);
    return memcpy(g_malloc0(value->via.str.size + 1), tree_text(value).data, value->via.str.size);
}

static PGresult *execute(struct postgresql *self, const struct prepared *prepared,
                         struct statement *statement, struct trouble *trouble) {
    size_t count = prepared->count;
    char **values = g_new0(char *, count);
    int *sizes = g_new0(int, count), *is_binary = g_new0(int, count);
    bool fit = true;
    for (size_t i = 0; i < count; i++) {
        struct bytes text = tree_text(&statement->parameters[i]);
        values[i] = spell(&statement->parameters[i]);
        sizes[i] = (int)text.size;
        is_binary[i] = prepared->types[i] == OID_BYTEA && text.size;
        if (!is_binary[i] && memchr(text.data, 0, text.size)) /* libpq would cut it short there. */
            fit = trouble_set(trouble, TROUBLE_ERROR, "22021",
                              "$%zu has a zero byte, which only a bytea can hold", i + 1);
    }
    PGresult *result = NULL;
    if (fit)
        result = collect(self,
                         PQsendQueryPrepared(self->handle, prepared->name, (int)count,
                                             (const char *const *)values, sizes, is_binary, 0),
                         statement, trouble);
    for (size_t i = 0; i < count; i++) g_free(values[i]);
    g_free((void *)values);
    g_free(sizes);
    g_free(is_binary);
    return result;
}

static bool run(struct connection *connection, struct statement *statement, struct trouble *trouble) {
    struct postgresql *self = postgresql_of(connection);
    const struct prepared *prepared = prepare(self, statement->text, trouble);
    if (!prepared) return false;
    if (prepared->count != statement->parameter_count)
        return trouble_set(trouble, TROUBLE_ERROR, "07001", WRONG_PARAMETERS, prepared->count,
                           statement->parameter_count);
    PGresult *result = execute(self, prepared, statement, trouble);
    bool writes = result && !g_str_has_prefix(PQcmdStatus(result), "SELECT");
    statement->changed = writes ? strtoll(PQcmdTuples(result), NULL, 10) : 0;
    if (result && strcmp(PQcmdStatus(result), "SET") == 0)
        connection->altered |= !g_regex_match_simple("^\\s*set\\s+(local|transaction|constraints)\\s",
                                                     statement->text, G_REGEX_CASELESS | G_REGEX_RAW, 0);
    return succeeds(result);
}

static void close_connection(struct connection *connection) {
    struct postgresql *self = postgresql_of(connection);
    PQfinish(self->handle);
    g_hash_table_unref(self->prepared);
    free(self);
}

static void ignore_notice(void *context, const char *message) { (void)context, (void)message; }

static bool connect_to(struct postgresql *self, struct trouble *trouble) {
    int64_t until_us = g_get_monotonic_time() + CONNECT_MS * G_TIME_SPAN_MILLISECOND;
    PostgresPollingStatusType status =
        PQstatus(self->handle) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (status != PGRES_POLLING_OK) {
        if (status == PGRES_POLLING_FAILED ||
            !await_socket(self, status == PGRES_POLLING_READING ? POLLIN : POLLOUT, until_us))
            return lose(self, trouble);
        status = PQconnectPoll(self->handle);
    }
    return true;
}

/* A commit must be on disk when it is answered, and what a dead node has left running must not hold locks for
 * long. Two connections may race to make the table. */
static const char SETUP[] =
    "select set_config(name, value, false) from (values ('synchronous_commit', 'off', 'on'),"
    "  ('client_connection_check_interval', '0', '1s'), ('idle_in_transaction_session_timeout', '0', "
    "'10min'))"
    "  as wanted (name, unless, value) where current_setting(name, true) = unless;"
    "do $$ begin if to_regclass('" MARKERS "') is null then"
    "  create table " MARKERS " (key text collate \"C\" primary key, record bytea, others bytea);"
    "end if; exception when duplicate_table or duplicate_object or unique_violation then end $$;"
    "select relnamespace::regnamespace || '." MARKERS "' from pg_class where oid = '" MARKERS "'::regclass";

static bool set_up(struct postgresql *self, struct trouble *trouble) {
    PGresult *result = collect(self, PQsendQuery(self->handle, SETUP), NULL, trouble);
    if (result)
        g_strlcpy(self->connection.markers, PQntuples(result) ? PQgetvalue(result, 0, 0) : MARKERS,
                  sizeof self->connection.markers);
    return succeeds(result);
}

static struct connection *open_connection(const char *url, const atomic_bool *interrupted,
                                          struct trouble *trouble) {
    /* The URL may override what comes before it. */
    const char *const names[] = {"fallback_application_name", "tcp_user_timeout",
                                 "keepalives_idle",           "dbname",
                                 "client_encoding",           NULL};
    const char *const values[] = {"stemma", "30000", "30", url, "UTF8", NULL};
    struct postgresql *self = memory_alloc(sizeof *self);
    *self = (struct postgresql){.connection = {.driver = &driver_postgresql, .interrupted = interrupted},
                                .handle = memory_checked(PQconnectStartParams(names, values, true)),
                                .prepared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free)};
    PQsetNoticeProcessor(self->handle, ignore_notice, NULL);
    if (connect_to(self, trouble) && set_up(self, trouble)) return &self->connection;
    close_connection(&self->connection);
    return NULL;
}

const struct driver driver_postgresql = {
    .open = open_connection,
    .close = close_connection,
    .run = run,
    .command = command,
    .begin = {"begin", "begin isolation level read committed", "begin isolation level repeatable read",
              "begin isolation level serializable"},
};
