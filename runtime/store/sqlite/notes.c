#include "store/sqlite/notes.h"

#include "base/hash.h"

static int64_t note_checksum(struct bytes kind, struct bytes name, struct bytes value) {
    return DATABASE_CHECKSUM(hash_bytes(kind), hash_bytes(name), hash_bytes(value));
}

void notes_write(struct database *database, struct bytes kind, struct bytes name, struct bytes value) {
    if (value.size)
        DATABASE_RUN(database, "REPLACE INTO notes VALUES (?, ?, ?, ?)", AS_BLOB(kind), AS_BLOB(name),
                     AS_NUMBER(note_checksum(kind, name, value)), AS_BLOB(value));
    else
        DATABASE_RUN(database, "DELETE FROM notes WHERE kind = ? AND name = ?", AS_BLOB(kind), AS_BLOB(name));
}

void notes_visit(struct database *database, struct bytes kind, note_visitor visit, void *context) {
    sqlite3_stmt *query = DATABASE_QUERY(
        database, "SELECT name, checksum, value FROM notes WHERE kind = ? ORDER BY name", AS_BLOB(kind));
    while (database_step(database, query)) {
        struct bytes name = database_blob(query, 0), value = database_blob(query, 2);
        if (sqlite3_column_int64(query, 1) == note_checksum(kind, name, value))
            visit(context, name, value);
        else
            database_damaged(database, "a wrong checksum in a note on a %.*s", BYTES_ARGS(kind));
    }
}

void notes_visit_kinds(struct database *database, note_visitor visit, void *context) {
    sqlite3_stmt *query = database_query(database, "SELECT DISTINCT kind FROM notes ORDER BY kind", NULL);
    while (database_step(database, query)) visit(context, database_blob(query, 0), NO_BYTES);
}
