#include "store/sqlite/table.h"

#include "base/hash.h"
#include "base/quote.h"

/* With its path and columns, this fits in a page's cell. SQLite reads all of a row that overflows
 * each time that a search passes it. */
enum { INLINE_BYTES = 1536 };

static int64_t row_checksum(const struct table_row *stored) {
    const struct row *row = &stored->row;
    return DATABASE_CHECKSUM(row_key_hash(row), row->partition, row->incarnation, row->version, row->status,
                             row->faults, row->wake_ms, row->expire_ms, stored->through, stored->size,
                             stored->chunk, hash_bytes(row->body));
}

static int64_t chunk_checksum(const struct row *owner, size_t end, int64_t previous, struct bytes data) {
    return DATABASE_CHECKSUM(row_key_hash(owner), end, previous, hash_bytes(data));
}

static void damaged(struct database *database, const char *what, const struct row *row) {
    database_damaged(database, "%s %s", what, quote_text(row->path).text);
}

bool table_next(struct database *database, sqlite3_stmt *query, struct table_row *stored) {
    if (!database_step(database, query)) return false;
    *stored = (struct table_row){.row = {.path = database_blob(query, 0),
                                         .scope = (uint32_t)sqlite3_column_int64(query, 1),
                                         .partition = (uint32_t)sqlite3_column_int64(query, 2),
                                         .incarnation = (uint64_t)sqlite3_column_int64(query, 3),
                                         .version = (uint32_t)sqlite3_column_int64(query, 4),
                                         .status = (enum status)sqlite3_column_int64(query, 5),
                                         .faults = (uint32_t)sqlite3_column_int64(query, 6),
                                         .wake_ms = database_time(query, 7),
                                         .expire_ms = database_time(query, 8),
                                         .body = database_blob(query, 13)},
                                 .through = sqlite3_column_int64(query, 9),
                                 .size = (size_t)sqlite3_column_int64(query, 10),
                                 .chunk = sqlite3_column_int64(query, 11)};
    if (row_checksum(stored) == sqlite3_column_int64(query, 12)) return true;
    damaged(database, "a wrong checksum in the row of", &stored->row);
    return false;
}

bool table_find(struct database *database, const struct row *key, struct table_row *stored) {
    sqlite3_stmt *query = DATABASE_QUERY(database, TABLE_SELECT "WHERE path = ? AND scope = ?",
                                         AS_BLOB(key->path), AS_NUMBER(key->scope));
    return table_next(database, query, stored);
}

/* Checks each chunk of a row, and copies it to its place in `body`, or deletes it if that is NULL. */
static void walk_chunks(struct database *database, const struct table_row *stored, char *body) {
    size_t end = stored->size;
    for (int64_t id = stored->chunk; id;) {
        sqlite3_stmt *chunk = DATABASE_QUERY(
            database, "SELECT previous, checksum, data FROM chunks WHERE id = ?", AS_NUMBER(id));
        if (!database_step(database, chunk)) break;
        int64_t previous = sqlite3_column_int64(chunk, 0);
        struct bytes data = database_blob(chunk, 2);
        if (data.size == 0 || data.size > end ||
            chunk_checksum(&stored->row, end, previous, data) != sqlite3_column_int64(chunk, 1))
            break;
        end -= data.size;
        if (body) memcpy(body + end, data.data, data.size);
        sqlite3_reset(chunk);
        if (!body) DATABASE_RUN(database, "DELETE FROM chunks WHERE id = ?", AS_NUMBER(id));
        id = previous;
    }
    if (end != stored->row.body.size) damaged(database, "a missing or changed chunk of", &stored->row);
}

void table_read_body(struct database *database, const struct table_row *stored, struct buffer *out) {
    char *body = buffer_reserve(out, stored->size);
    memcpy(body, stored->row.body.data, stored->row.body.size);
    walk_chunks(database, stored, body);
    out->size += stored->size;
}

static void append_chunks(struct database *database, struct table_row *stored, struct bytes more) {
    for (size_t at = 0; at < more.size && database_ok(database); at += DATABASE_PIECE_BYTES) {
        struct bytes data = {more.data + at, MIN(more.size - at, DATABASE_PIECE_BYTES)};
        stored->size += data.size;
        DATABASE_RUN(database, "INSERT INTO chunks (previous, checksum, data) VALUES (?, ?, ?)",
                     AS_NUMBER(stored->chunk),
                     AS_NUMBER(chunk_checksum(&stored->row, stored->size, stored->chunk, data)),
                     AS_BLOB(data));
        stored->chunk = sqlite3_last_insert_rowid(database->connection);
    }
}

#define INTO_INSTANCES "INTO instances VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"

static bool write_row(struct database *database, const char *sql, const struct table_row *stored) {
    const struct row *row = &stored->row;
    return DATABASE_RUN(database, sql, AS_BLOB(row->path), AS_NUMBER(row->scope), AS_NUMBER(row->partition),
                        AS_NUMBER(row->incarnation), AS_NUMBER(row->version), AS_NUMBER(row->status),
                        AS_NUMBER(row->faults), AS_TIME(row->wake_ms), AS_TIME(row->expire_ms),
                        AS_NUMBER(stored->through), AS_NUMBER(stored->size), AS_NUMBER(stored->chunk),
                        AS_NUMBER(row_checksum(stored)), AS_BLOB(row->body));
}

/* Writes `next`, whose body is to follow that of `kept`. */
static void write_after(struct database *database, const struct table_row *kept, struct table_row next) {
    struct bytes more = next.row.body;
    char joined[INLINE_BYTES];
    if (!kept->chunk && kept->size + more.size <= INLINE_BYTES) {
        memcpy(joined, kept->row.body.data, kept->size);
        memcpy(joined + kept->size, more.data, more.size);
        next.size = kept->size + more.size;
        next.row.body = (struct bytes){joined, next.size};
    } else {
        next.row.body = kept->row.body;
        next.size = kept->size;
        next.chunk = kept->chunk;
        append_chunks(database, &next, more);
    }
    write_row(database, "REPLACE " INTO_INSTANCES, &next);
}

void table_apply(struct database *database, const struct row *change, int64_t through,
                 struct census *census) {
    struct table_row stored;
    if (change->change == ROW_DELETE) {
        if (table_find(database, change, &stored)) table_delete(database, &stored, census);
        return;
    }
    census_add(census, change, 1);
    struct table_row next = {.row = *change, .through = through, .size = change->body.size};
    /* Most rows are new and small, and need nothing but this. */
    if (change->change == ROW_REPLACE && next.size <= INLINE_BYTES &&
        write_row(database, "INSERT OR IGNORE " INTO_INSTANCES, &next))
        return;

    struct table_row kept = {.row.body = NO_BYTES};
    if (table_find(database, change, &stored)) {
        census_add(census, &stored.row, -1);
        if (change->change == ROW_APPEND)
            kept = stored;
        else
            walk_chunks(database, &stored, NULL);
    }
    write_after(database, &kept, next);
}

void table_delete(struct database *database, const struct table_row *stored, struct census *census) {
    census_add(census, &stored->row, -1);
    walk_chunks(database, stored, NULL);
    DATABASE_RUN(database, "DELETE FROM instances WHERE path = ? AND scope = ?", AS_BLOB(stored->row.path),
                 AS_NUMBER(stored->row.scope));
}
