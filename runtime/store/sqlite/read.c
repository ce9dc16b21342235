#include "store/sqlite/read.h"

#include "base/path.h"
#include "store/sqlite/table.h"

_Static_assert(STATUS_STALLED == 2, "DATABASE_TROUBLED spells it out");

static void visit_with(struct row row, struct bytes body, row_visitor visit, void *context) {
    row.change = ROW_REPLACE;
    row.body = body;
    visit(context, &row);
}

void read_row(struct log *log, const struct row *key, row_visitor visit, void *context) {
    const struct overlay_entry *entry = overlay_find(&log->overlay, key);
    if (entry && entry->row.change == ROW_DELETE) return;
    struct table_row stored;
    if ((entry && entry->row.change == ROW_REPLACE) || !table_find(log->database, key, &stored)) {
        if (entry && database_ok(log->database)) visit_with(entry->row, entry->row.body, visit, context);
        return;
    }
    struct buffer body = {0};
    buffer_reserve(&body, stored.size + (entry ? entry->body.size : 0));
    table_read_body(log->database, &stored, &body);
    if (entry) buffer_add(&body, entry->row.body);
    if (database_ok(log->database))
        visit_with(entry ? entry->row : stored.row, buffer_bytes(&body), visit, context);
    buffer_free(&body);
}

enum { ROWS_A_TURN = 4096 };

struct listing {
    struct database *database;
    const struct row_filter *filter;
    size_t left;
    row_visitor visit;
    void *context;
    struct buffer parent; /* The last that was looked up, */
    size_t parent_scope;  /* and the scope that messages find it in. */
};

/* A place in the order of paths: a path and one more byte. No path holds a NUL, and '0' follows '/'. */
enum edge { JUST_AFTER = '\0', FIRST_BELOW = '/', AFTER_ALL_BELOW = '0' };

static void set_path(struct buffer *out, struct bytes path) {
    out->size = 0;
    buffer_add(out, path);
}

static void set_edge(struct buffer *out, struct bytes path, enum edge edge) {
    set_path(out, path);
    buffer_append(out, &(char){(char)edge}, 1);
}

static sqlite3_stmt *seek(const struct listing *listing, struct bytes from) {
    const struct row_filter *filter = listing->filter;
    const char *sql = filter->faulty || filter->statuses == 1U << STATUS_STALLED ? TABLE_SELECT
                          "INDEXED BY troubled WHERE " DATABASE_TROUBLED " AND path >= ? ORDER BY path, scope"
                                                                                 : TABLE_SELECT
                          "WHERE path >= ? ORDER BY path, scope";
    bool later = bytes_compare(filter->after, from) > 0;
    return DATABASE_QUERY(listing->database, sql, AS_BLOB(later ? filter->after : from));
}

/* The ancestor at the filter's greatest depth, or the path itself if it is no deeper. */
static struct bytes within_depth(struct bytes path, unsigned max_depth) {
    size_t size = max_depth ? 0 : path.size;
    for (unsigned depth = 0; depth < max_depth && size < path.size; depth++) size = path_descend(path, size);
    return (struct bytes){path.data, size};
}

static bool is_forwarded(struct database *database, struct bytes path, size_t scope) {
    struct table_row stub;
    return table_find(database, &(struct row){.path = path, .scope = (uint32_t)scope}, &stub) &&
           stub.row.status == STATUS_FORWARD;
}

/* A name that is spawned again in another place leaves records behind that no message can reach. */
static bool is_left_behind(struct listing *listing, const struct row *row) {
    struct bytes parent = path_parent(row->path);
    if (status_is_live(row->status) || parent.size == 0) return false;
    if (!bytes_equal(parent, buffer_bytes(&listing->parent))) {
        set_path(&listing->parent, parent);
        for (size_t size = listing->parent_scope = path_descend(parent, 0); size < parent.size;) {
            size = path_descend(parent, size);
            if (is_forwarded(listing->database, (struct bytes){parent.data, size}, listing->parent_scope))
                listing->parent_scope = size;
        }
    }
    return row->scope != listing->parent_scope &&
           (row->scope != row->path.size ||
            !is_forwarded(listing->database, row->path, listing->parent_scope));
}

static void list_range(struct listing *listing, struct bytes from, struct bytes before) {
    struct buffer resume = {0}, previous = {0};
    struct table_row stored;
    sqlite3_stmt *query = seek(listing, from);
    for (size_t seen = 0; listing->left && table_next(listing->database, query, &stored) &&
                          bytes_compare(stored.row.path, before) < 0;
         seen++) {
        struct bytes path = stored.row.path, ancestor = within_depth(path, listing->filter->max_depth);
        /* Rows with one path stay in one turn, since the scan goes on by path alone. */
        if (seen >= ROWS_A_TURN && !bytes_equal(path, buffer_bytes(&previous))) {
            set_path(&resume, path);
            database_give_way(listing->database);
            query = seek(listing, buffer_bytes(&resume));
            seen = 0;
            continue;
        }
        set_path(&previous, path);
        if (ancestor.size < path.size) { /* Jump over a subtree that is too deep. */
            set_edge(&resume, ancestor, AFTER_ALL_BELOW);
            query = seek(listing, buffer_bytes(&resume));
        } else if (row_matches(&stored.row, listing->filter) && !is_left_behind(listing, &stored.row)) {
            visit_with(stored.row, NO_BYTES, listing->visit, listing->context);
            listing->left--;
        }
    }
    buffer_free(&previous);
    sqlite3_reset(query);
    buffer_free(&resume);
}

void read_list(struct database *database, const struct row_filter *filter, row_visitor visit, void *context) {
    struct listing listing = {database, filter, filter->limit ? filter->limit : SIZE_MAX, visit,
                              .context = context};
    struct buffer from = {0}, before = {0};
    /* Two ranges, since "/a-b" and all below it lie between "/a" and "/a/b". */
    set_edge(&before, filter->top, JUST_AFTER);
    list_range(&listing, filter->top, buffer_bytes(&before));
    set_edge(&from, filter->top, FIRST_BELOW);
    set_edge(&before, filter->top, AFTER_ALL_BELOW);
    list_range(&listing, buffer_bytes(&from), buffer_bytes(&before));
    buffer_free(&from);
    buffer_free(&before);
    buffer_free(&listing.parent);
}

/* The next row of a query that the overlay has not changed, or NULL. */
static const struct row *next_unchanged(struct log *log, sqlite3_stmt *query, struct table_row *stored) {
    while (table_next(log->database, query, stored))
        if (!overlay_find(&log->overlay, &stored->row)) return &stored->row;
    return NULL;
}

int64_t read_due(struct log *log, struct wake_cursor *cursor, int64_t until_ms, size_t limit,
                 row_visitor visit, void *context) {
    /* SQLite borrows the path while the cursor moves on. An empty one is before all, also before 1970. */
    char *path = bytes_copy(buffer_bytes(&cursor->path));
    struct row start = {.path = {path, cursor->path.size},
                        .scope = cursor->scope,
                        .wake_ms = cursor->path.size || cursor->wake_ms ? cursor->wake_ms : INT64_MIN};
    sqlite3_stmt *query =
        DATABASE_QUERY(log->database,
                       TABLE_SELECT "INDEXED BY waking WHERE wake_ms IS NOT NULL"
                                    " AND (wake_ms, path, scope) > (?, ?, ?) ORDER BY wake_ms, path, scope",
                       AS_NUMBER(start.wake_ms), AS_BLOB(start.path), AS_NUMBER(start.scope));
    struct table_row stored;
    const struct row *folded = next_unchanged(log, query, &stored);
    const struct row *unfolded = overlay_next_wake(&log->overlay, &start);
    const struct row *next;
    for (;; limit--) {
        next = !folded || (unfolded && row_compare_wakes(unfolded, folded) < 0) ? unfolded : folded;
        if (!next || next->wake_ms > until_ms || limit == 0 || !database_ok(log->database)) break;
        visit_with(*next, NO_BYTES, visit, context);
        cursor->wake_ms = next->wake_ms;
        cursor->scope = next->scope;
        set_path(&cursor->path, next->path);
        if (next == folded)
            folded = next_unchanged(log, query, &stored);
        else
            unfolded = overlay_next_wake(&log->overlay, unfolded);
    }
    int64_t next_ms = next ? next->wake_ms : NEVER_MS;
    sqlite3_reset(query);
    free(path);
    return next_ms;
}
