#include "store/sqlite/read.h"

#include "store/scan.h"
#include "store/sqlite/table.h"

_Static_assert(STATUS_STALLED == 2, "DATABASE_TROUBLED spells it out");

void read_row(struct log *log, const struct row *key, row_visitor visit, void *context) {
    const struct overlay_entry *entry = overlay_find(&log->overlay, key);
    if (entry && entry->row.change == ROW_DELETE) return;
    struct table_row stored;
    if ((entry && entry->row.change == ROW_REPLACE) || !table_find(log->database, key, &stored)) {
        if (entry && database_ok(log->database)) row_visit_with(entry->row, entry->row.body, visit, context);
        return;
    }
    struct buffer body = {0};
    buffer_reserve(&body, stored.size + (entry ? entry->body.size : 0));
    table_read_body(log->database, &stored, &body);
    if (entry) buffer_add(&body, entry->row.body);
    if (database_ok(log->database))
        row_visit_with(entry ? entry->row : stored.row, buffer_bytes(&body), visit, context);
    buffer_free(&body);
}

struct table_scan {
    struct scan scan;
    struct database *database;
    const struct row_filter *filter; /* Of a list. */
    sqlite3_stmt *query;
    struct table_row stored;
};

static void seek(struct scan *scan, struct bytes from, struct bytes before) {
    (void)before;
    static const char all[] = TABLE_SELECT "WHERE path >= ? ORDER BY path, scope";
    static const char troubled[] =
        TABLE_SELECT "INDEXED BY troubled WHERE " DATABASE_TROUBLED " AND path >= ? ORDER BY path, scope";
    static const char unusual[] = TABLE_SELECT "INDEXED BY unusual WHERE " SCAN_UNUSUAL
                                               " AND status = ? AND path >= ? ORDER BY path, scope";
    struct table_scan *self = CONTAINER_OF(scan, struct table_scan, scan);
    enum status status = scan_unusual_status(self->filter);
    if (status)
        self->query = DATABASE_QUERY(self->database, unusual, AS_NUMBER(status), AS_BLOB(from));
    else
        self->query = DATABASE_QUERY(self->database, scan_is_for_troubled(self->filter) ? troubled : all,
                                     AS_BLOB(from));
}

static const struct row *next(struct scan *scan) {
    struct table_scan *self = CONTAINER_OF(scan, struct table_scan, scan);
    return table_next(self->database, self->query, &self->stored) ? &self->stored.row : NULL;
}

static bool is_forward(struct scan *scan, const struct row *key) {
    struct table_row stub;
    return table_find(CONTAINER_OF(scan, struct table_scan, scan)->database, key, &stub) &&
           stub.row.status == STATUS_FORWARD;
}

static void give_way(struct scan *scan) {
    database_give_way(CONTAINER_OF(scan, struct table_scan, scan)->database);
}

void read_list(struct database *database, const struct row_filter *filter, row_visitor visit, void *context) {
    struct table_scan table = {{seek, next, is_forward, give_way}, database, .filter = filter};
    scan_list(&table.scan, filter, visit, context);
    sqlite3_reset(table.query);
}

int64_t read_due(struct log *log, struct wake_cursor *cursor, int64_t until_ms, size_t limit,
                 row_visitor visit, void *context) {
    struct row start = scan_wake_start(cursor); /* SQLite borrows the path while the cursor moves on. */
    struct table_scan table = {.scan.next = next, .database = log->database};
    table.query =
        DATABASE_QUERY(log->database,
                       TABLE_SELECT "INDEXED BY waking WHERE wake_ms IS NOT NULL"
                                    " AND (wake_ms, path, scope) > (?, ?, ?) ORDER BY wake_ms, path, scope",
                       AS_NUMBER(start.wake_ms), AS_BLOB(start.path), AS_NUMBER(start.scope));
    const struct overlay *overlay = &log->overlay;
    int64_t next_ms = scan_due(&table.scan, &overlay, 1, cursor, until_ms, limit, visit, context);
    sqlite3_reset(table.query);
    free((char *)start.path.data);
    return next_ms;
}
