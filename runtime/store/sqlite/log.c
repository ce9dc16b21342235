#include "store/sqlite/log.h"

#include <assert.h>
#include <inttypes.h>

#include "base/hash.h"
#include "store/sqlite/table.h"

void log_init(struct log *log, struct database *database) {
    *log = (struct log){.database = database, .backlog.since_ms = database->head.time_ms};
    overlay_init(&log->overlay);
}

void log_free(struct log *log) {
    overlay_free(&log->overlay);
    buffer_free(&log->piece);
}

static int64_t piece_checksum(int64_t id, struct bytes changes, struct bytes transit) {
    return DATABASE_CHECKSUM(id, hash_bytes(changes), hash_bytes(transit));
}

static void count_piece(struct log *log, struct bytes changes, struct bytes transit) {
    log->backlog.pieces++;
    log->backlog.bytes += changes.size + transit.size;
}

static void write_piece(struct log *log, struct bytes changes, struct bytes transit) {
    int64_t id = ++log->database->head.log_last;
    DATABASE_RUN(log->database, "INSERT INTO log VALUES (?, ?, ?, ?)", AS_NUMBER(id),
                 AS_NUMBER(piece_checksum(id, changes, transit)), AS_BLOB(changes), AS_BLOB(transit));
    count_piece(log, changes, transit);
}

static struct bytes take(struct bytes *from, size_t most) {
    struct bytes taken = {from->data, MIN(from->size, most)};
    if (taken.size) *from = (struct bytes){from->data + taken.size, from->size - taken.size};
    return taken;
}

/* Writes whole pieces straight from the part, and gathers only what is left over. */
static void write_part(struct log *log, struct bytes part) {
    struct buffer *piece = &log->piece;
    if (piece->size && piece->size + part.size > DATABASE_PIECE_BYTES) {
        write_piece(log, buffer_bytes(piece), NO_BYTES);
        piece->size = 0;
    }
    while (part.size > DATABASE_PIECE_BYTES) write_piece(log, take(&part, DATABASE_PIECE_BYTES), NO_BYTES);
    buffer_add(piece, part);
}

void log_append(struct log *log, const struct commit *commit) {
    struct head *head = &log->database->head;
    if (log->backlog.pieces == 0) log->backlog.since_ms = commit->time_ms;
    database_begin(log->database);
    for (size_t i = 0; i < commit->part_count; i++) write_part(log, commit->parts[i]);
    head->log_transit = head->log_last + 1;
    for (struct bytes transit = commit->transit; log->piece.size || transit.size; log->piece.size = 0)
        write_piece(log, buffer_bytes(&log->piece), take(&transit, DATABASE_PIECE_BYTES));
    if (commit->transit.size == 0) head->log_transit = head->log_last + 1;
    head->number = (int64_t)commit->number;
    head->time_ms = commit->time_ms;
    database_commit(log->database);

    for (size_t i = 0; i < commit->part_count; i++) {
        struct bytes part = commit->parts[i];
        for (struct row row; row_unpack(&part, &row);)
            log->backlog.keys += overlay_apply(&log->overlay, &row, head->log_last);
        assert(part.size == 0);
    }
}

/* A fold takes several transactions, and writes each row as it is by then, so the tables may hold a
 * change that the log still has. Only an append does harm if it is made twice. */
static bool is_folded(struct log *log, const struct row *change, int64_t id) {
    struct table_row stored;
    return change->change == ROW_APPEND && !overlay_find(&log->overlay, change) &&
           table_find(log->database, change, &stored) && stored.through >= id;
}

/* A row may begin in one piece and end in a later one: `pending` holds its beginning. */
static void replay_piece(struct log *log, int64_t id, struct bytes changes, struct buffer *pending) {
    buffer_add(pending, changes);
    struct bytes rest = buffer_bytes(pending);
    for (struct row row; row_unpack(&rest, &row);)
        if (!is_folded(log, &row, id)) log->backlog.keys += overlay_apply(&log->overlay, &row, id);
    if (rest.size < pending->size) memmove(pending->data, rest.data, rest.size);
    pending->size = rest.size;
}

void log_replay(struct log *log, struct buffer *transit_out) {
    struct database *database = log->database;
    const struct head *head = &database->head;
    struct buffer pending = {0};
    int64_t id = head->log_first;
    sqlite3_stmt *query =
        database_query(database, "SELECT id, checksum, changes, transit FROM log ORDER BY id", NULL);
    for (; id <= head->log_last && database_step(database, query); id++) {
        struct bytes changes = database_blob(query, 2), transit = database_blob(query, 3);
        if (sqlite3_column_int64(query, 0) != id ||
            sqlite3_column_int64(query, 1) != piece_checksum(id, changes, transit))
            break;
        if (transit_out && id >= head->log_transit) buffer_add(transit_out, transit);
        if (id <= head->log_folded) continue;
        count_piece(log, changes, transit);
        replay_piece(log, id, changes, &pending);
    }
    if (id <= head->log_last || pending.size)
        database_damaged(database, "row %" PRId64 " of its log is missing or changed", id);
    buffer_free(&pending);
}

void log_trim(struct log *log, int64_t folded) {
    struct head *head = &log->database->head;
    head->log_folded = folded;
    head->log_first = MIN(folded + 1, head->log_transit);
    DATABASE_RUN(log->database, "DELETE FROM log WHERE id < ?", AS_NUMBER(head->log_first));
}
