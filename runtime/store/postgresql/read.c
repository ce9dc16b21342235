/* The reads of store.h that visit rows. */
#include "store/postgresql/parts.h"

enum { FIRST_PAGE_ROWS = 32, MOST_PAGE_ROWS = 4096 };

/* The stretches that the tables may lack, the newest first. A fold may end while they are held. */
struct unfolded {
    struct pg_stretch *stretches[SCAN_MOST_OVERLAYS];
    const struct overlay *overlays[SCAN_MOST_OVERLAYS];
    size_t count;
};

static struct unfolded unfolded_hold(struct pg_store *self) {
    pthread_mutex_lock(&self->lock);
    struct unfolded held = {.stretches = {self->filling, self->folding}, .count = self->folding ? 2 : 1};
    for (size_t i = 0; i < held.count; i++) {
        held.stretches[i]->holders++;
        held.overlays[i] = &held.stretches[i]->overlay;
    }
    pthread_mutex_unlock(&self->lock);
    return held;
}

static void unfolded_release(struct unfolded *held) {
    for (size_t i = 0; i < held->count; i++) pg_stretch_release(held->stretches[i]);
}

static bool needs_table(const struct unfolded *held, const struct row *key) {
    for (size_t i = 0; i < held->count; i++) {
        const struct overlay_entry *entry = overlay_find(held->overlays[i], key);
        if (entry && entry->row.change != ROW_APPEND) return false;
    }
    return true;
}

/* Its place among the keys, a row, its size and body, and how far the log was folded at that moment. */
/* clang-format off */
static const char load_rows[] =
    "SELECT k.place, i.* FROM unnest($2, $3, $4) WITH ORDINALITY AS k(path, scope, place, n), LATERAL ("
    "  SELECT " PG_COLUMNS ", size, body,"
    "    CASE WHEN size > length(body) THEN ("
    "      SELECT string_agg(data, '' ORDER BY start) FROM chunks WHERE " PG_KEY_IS("k.path", "k.scope") ")"
    "    END,"
    "    (SELECT number FROM folds WHERE run = $1)"
    "  FROM instances WHERE " PG_KEY_IS("k.path", "k.scope") " LIMIT 1) i"
    " ORDER BY k.n";
/* clang-format on */

/* `stored` stands at the key's row, or is NULL. */
static void load_one(struct pg_session *session, const struct unfolded *held, const struct row *key,
                     struct pg_rows *stored, row_visitor visit, void *context) {
    struct row row = {.change = ROW_DELETE};
    struct buffer body = {0};
    uint64_t folded = 0;
    if (stored) {
        row = pg_take_columns(stored);
        size_t size = (size_t)pg_take_number(stored);
        buffer_add(&body, pg_take_bytes(stored));
        buffer_add(&body, pg_take_bytes(stored));
        folded = (uint64_t)pg_take_number(stored);
        if (body.size != size)
            pg_fail(session, PG_BROKEN, "is damaged: a part of %.*s is missing", BYTES_ARGS(row.path));
        if (folded == NEVER_MS && session->run) pg_fail_buried(session);
    }
    for (size_t i = held->count; i--;) {
        const struct overlay_entry *entry = overlay_find(held->overlays[i], key);
        if (!entry || held->stretches[i]->last <= folded) continue;
        row = entry->row;
        if (row.change != ROW_APPEND) body.size = 0;
        buffer_add(&body, row.body);
    }
    if (row.change != ROW_DELETE && !session->trouble)
        row_visit_with(row, buffer_bytes(&body), visit, context);
    buffer_free(&body);
}

static int64_t next_place(struct pg_rows *rows) { return pg_next(rows) ? pg_take_number(rows) : -1; }

static int load_many(struct store *store, const struct row *keys, size_t count, row_visitor visit,
                     void *context, struct error *error) {
    struct pg_session *session = pg_use(pg_of(store), PG_FOR_STEPS);
    struct unfolded held = unfolded_hold(pg_of(store));
    struct pg_array asked[3] = {0};
    for (size_t i = 0; i < count; i++) {
        if (!needs_table(&held, &keys[i])) continue;
        pg_add_bytes(&asked[0], keys[i].path);
        pg_add_number(&asked[1], keys[i].scope);
        pg_add_number(&asked[2], i);
    }
    struct pg_rows rows = {0};
    do
        if (asked->count)
            rows = PG_ASK(session, load_rows, pg_number(session->run), pg_byteas(&asked[0]),
                          pg_numbers(&asked[1]), pg_numbers(&asked[2]));
    while (pg_again(session));
    for (int64_t i = 0, place = next_place(&rows); i < (int64_t)count; i++) {
        load_one(session, &held, &keys[i], i == place ? &rows : NULL, visit, context);
        if (i == place) place = next_place(&rows);
    }
    pg_arrays_free(asked, COUNT_OF(asked));
    unfolded_release(&held);
    return pg_leave(session, error);
}

/* Reads the table in pages, which grow as long as they are read to their ends. */
struct pager {
    struct scan scan;
    struct pg_session *session;
    struct pg_rows (*fetch)(struct pager *); /* Those past `row`. */
    PGresult *page;
    struct pg_rows rows;
    size_t page_rows;
    struct row row;
    bool ended;
    const struct row_filter *filter; /* Of a list. */
    struct bytes before;
};

static const struct row *next(struct scan *scan) {
    struct pager *pager = CONTAINER_OF(scan, struct pager, scan);
    if (!pg_next(&pager->rows)) {
        if (pager->ended) return NULL;
        pager->rows = pager->fetch(pager);
        PQclear(pager->page);
        pager->page = g_steal_pointer(&pager->session->result); /* It must outlast other queries. */
        pager->ended = (size_t)PQntuples(pager->rows.result) < pager->page_rows;
        pager->page_rows = MIN(pager->page_rows * 2, MOST_PAGE_ROWS);
        if (!pg_next(&pager->rows)) return NULL;
    }
    pager->row = pg_take_columns(&pager->rows);
    return &pager->row;
}

static struct pg_rows fetch_by_key(struct pager *pager) {
#define BY_KEY                                                                                               \
    "stem(path) BETWEEN stem($1) AND stem($3) AND (path, scope) > ($1, $2) AND path < $3"                    \
    " ORDER BY stem(path), path, scope LIMIT $4"
#define KEY_RANGE                                                                                            \
    pg_bytes(pager->row.path), pg_number(pager->page ? pager->row.scope : UINT64_MAX),                       \
        pg_bytes(pager->before), pg_number(pager->page_rows)
    enum status unusual = scan_unusual_status(pager->filter);
    if (unusual)
        return PG_ASK(pager->session,
                      "SELECT " PG_COLUMNS " FROM instances WHERE " SCAN_UNUSUAL
                      " AND status = $5 AND " BY_KEY,
                      KEY_RANGE, pg_number(unusual));
    return PG_ASK(pager->session,
                  scan_is_for_troubled(pager->filter) ? "SELECT " PG_COLUMNS
                                                        " FROM instances WHERE " PG_TROUBLED " AND " BY_KEY
                                                      : "SELECT " PG_COLUMNS " FROM instances WHERE " BY_KEY,
                  KEY_RANGE);
}

static void seek(struct scan *scan, struct bytes from, struct bytes before) {
    struct pager *pager = CONTAINER_OF(scan, struct pager, scan);
    /* A jump over a small subtree lands in the same page. */
    for (struct pg_rows ahead = pager->rows; pg_next(&ahead); pager->rows = ahead)
        if (bytes_compare(pg_take_bytes(&ahead), from) >= 0) return;
    PQclear(pager->page);
    *pager = (struct pager){
        pager->scan,      pager->session,          pager->fetch,    .page_rows = FIRST_PAGE_ROWS,
        .row.path = from, .filter = pager->filter, .before = before};
}

static bool is_forward(struct scan *scan, const struct row *key) {
    struct pg_rows rows = PG_ASK(CONTAINER_OF(scan, struct pager, scan)->session,
                                 "SELECT status FROM instances WHERE " PG_KEY_IS("$1", "$2"),
                                 pg_bytes(key->path), pg_number(key->scope));
    return pg_next(&rows) && pg_take_number(&rows) == STATUS_FORWARD;
}

static int list(struct store *store, const struct row_filter *filter, row_visitor visit, void *context,
                struct error *error) {
    if (pg_flush(store->commons, error)) return (int)error->code;
    struct pager pager = {
        {seek, next, is_forward, NULL}, pg_use(pg_of(store), PG_FOR_CLIENTS), fetch_by_key, .filter = filter};
    scan_list(&pager.scan, filter, visit, context);
    PQclear(pager.page);
    return pg_leave(pager.session, error);
}

static struct pg_rows fetch_by_wake(struct pager *pager) {
    struct pg_rows rows;
    do
        rows = PG_ASK(pager->session,
                      "SELECT " PG_COLUMNS " FROM instances WHERE wake_ms IS NOT NULL"
                      " AND (wake_ms, stem(path)) >= ($2, stem($3)) AND (wake_ms, path, scope) > ($2, $3, $4)"
                      " AND " PG_IS_LEASED_BY("$1") " ORDER BY wake_ms, stem(path), path, scope LIMIT $5",
                      pg_number(pager->session->run), pg_number((uint64_t)pager->row.wake_ms),
                      pg_bytes(pager->row.path), pg_number(pager->row.scope), pg_number(pager->page_rows));
    while (pg_again(pager->session));
    return rows;
}

static int due(struct store *store, struct wake_cursor *cursor, int64_t until_ms, size_t limit,
               row_visitor visit, void *context, int64_t *next_ms, struct error *error) {
    struct row start = scan_wake_start(cursor);
    struct pager pager = {{.next = next},
                          pg_use(pg_of(store), PG_FOR_STEPS),
                          fetch_by_wake,
                          .page_rows = FIRST_PAGE_ROWS,
                          .row = start};
    struct unfolded held = unfolded_hold(pg_of(store));
    *next_ms = scan_due(&pager.scan, held.overlays, held.count, cursor, until_ms, limit, visit, context);
    unfolded_release(&held);
    PQclear(pager.page);
    free((char *)start.path.data);
    return pg_leave(pager.session, error);
}

static int count(struct store *store, count_visitor visit, void *context, struct error *error) {
    if (pg_flush(store->commons, error)) return (int)error->code;
    struct pg_session *session = pg_use(pg_of(store), PG_FOR_CLIENTS);
    pg_queue(session,
             "SELECT process, version, sum(live)::int8 FROM census"
             " GROUP BY 1, 2 HAVING sum(live) > 0 ORDER BY 1, 2",
             NULL);
    for (struct pg_rows rows = pg_sync(session); pg_next(&rows);) {
        struct bytes process = pg_take_bytes(&rows);
        uint32_t version = (uint32_t)pg_take_number(&rows);
        visit(context, process, version, (uint64_t)pg_take_number(&rows));
    }
    return pg_leave(session, error);
}

void pg_offer_reads(struct store *store) {
    store->load = row_load_as_many;
    store->load_many = load_many;
    store->list = list;
    store->due = due;
    store->count = count;
}
