/* Moves changes into `instances`. Whoever does so for a member holds its row of `folds`, as does whoever ends
 * its leases: so nobody writes a row of a partition that has changed hands. */
#include "base/path.h"
#include "store/postgresql/parts.h"

_Static_assert(ROW_APPEND == 1 && ROW_DELETE == 2 && STATUS_ENDING == 3, "the SQL spells them out");

enum { SLICE_ROWS = 2048, SLICE_BYTES = 4 << 20, REMAINS_COMMITS = 16384 };
enum {
    PATH,
    SCOPE,
    PART,
    INCARNATION,
    VERSION,
    STATUS,
    FAULTS,
    WAKE,
    EXPIRE,
    CHANGE,
    PROCESS,
    BODY,
    COLUMNS
};

/* An append that would make a body long becomes a chunk, and leaves the body where it is. There are no joins
 * but lateral ones, since a plan that was made for an empty table would turn them inside out. */
/* clang-format off */
#define INTO_INSTANCES \
    "INSERT INTO instances AS i (" PG_COLUMNS ", size, body) SELECT " PG_COLUMNS ", kept + length(body),"
static const char apply[] =
    "WITH given AS ("
    "  SELECT c.*, old.*, CASE WHEN change = 1 THEN coalesce(old_size, 0) ELSE 0 END AS kept,"
    "    change = 1 AND old_size > 0 AND old_size + length(body) > 1536 AS apart,"
    "    nullif(wake, 9223372036854775807) AS wake_ms, nullif(expire, 9223372036854775807) AS expire_ms"
    "  FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)"
    "    AS c(path, scope, part, incarnation, version, status, faults, wake, expire, change, process, body)"
    "  LEFT JOIN LATERAL ("
    "    SELECT ctid AS place, status AS old_status, version AS old_version, size AS old_size,"
    "      size > length(body) AS chunked"
    "    FROM instances WHERE " PG_KEY_IS("c.path", "c.scope") " LIMIT 1) old ON true),"
    " counted AS ("
    "  INSERT INTO census (process, version, live) SELECT process, version, sum(live) FROM ("
    "    SELECT process, version, 1 AS live FROM given WHERE change <> 2 AND status <= 3"
    "    UNION ALL SELECT process, old_version, -1 FROM given WHERE old_status <= 3) t"
    "  GROUP BY 1, 2 HAVING sum(live) <> 0),"
    " unchunked AS ("
    "  DELETE FROM chunks WHERE ctid = ANY(ARRAY("
    "    SELECT found.ctid FROM given g,"
    "      LATERAL (SELECT ctid FROM chunks WHERE " PG_KEY_IS("g.path", "g.scope") " OFFSET 0) found"
    "    WHERE chunked AND change <> 1))),"
    " chunked AS ("
    "  INSERT INTO chunks (path, scope, start, data)"
    "  SELECT path, scope, kept, body FROM given WHERE apart AND length(body) > 0),"
    " deleted AS ("
    "  DELETE FROM instances"
    "  WHERE ctid = ANY(ARRAY(SELECT place FROM given WHERE change = 2 AND place IS NOT NULL))),"
    " added AS (" INTO_INSTANCES " body FROM given WHERE change <> 2 AND place IS NULL)"
    " " INTO_INSTANCES " CASE WHEN NOT apart THEN body END FROM given WHERE change <> 2 AND place IS NOT NULL"
    " ON CONFLICT (" PG_KEY ") DO UPDATE SET"
    "  part = excluded.part, incarnation = excluded.incarnation, version = excluded.version,"
    "  status = excluded.status, faults = excluded.faults, wake_ms = excluded.wake_ms,"
    "  expire_ms = excluded.expire_ms, size = excluded.size,"
    "  body = CASE WHEN excluded.body IS NULL THEN i.body"
    "              WHEN excluded.size > length(excluded.body) THEN i.body || excluded.body"
    "              ELSE excluded.body END";
/* clang-format on */

static void slice_add(struct pg_array *slice, const struct row *row) {
    const uint64_t numbers[] = {
        [SCOPE] = row->scope, row->partition,         row->incarnation,         row->version, row->status,
        row->faults,          (uint64_t)row->wake_ms, (uint64_t)row->expire_ms, row->change};
    for (size_t i = SCOPE; i <= CHANGE; i++) pg_add_number(&slice[i], numbers[i]);
    pg_add_bytes(&slice[PATH], row->path);
    pg_add_bytes(&slice[PROCESS], path_process(row->path));
    pg_add_bytes(&slice[BODY], row->body);
}

/* Empties the slice. */
static void slice_queue(struct pg_session *session, struct pg_array *slice) {
    struct pg_value values[COLUMNS + 1] = {0};
    for (size_t i = 0; i < COLUMNS; i++)
        values[i] = i >= SCOPE && i <= CHANGE ? pg_numbers(&slice[i]) : pg_byteas(&slice[i]);
    if (slice->count) pg_queue(session, apply, values);
    pg_arrays_free(slice, COLUMNS);
}

struct pg_stretch *pg_stretch_new(void) {
    struct pg_stretch *stretch = memory_zeroed(sizeof *stretch);
    stretch->holders = 1;
    overlay_init(&stretch->overlay);
    return stretch;
}

void pg_stretch_release(struct pg_stretch *stretch) {
    if (!stretch || --stretch->holders) return;
    overlay_free(&stretch->overlay);
    free(stretch);
}

bool pg_stretch_add(struct pg_stretch *stretch, uint64_t number, struct bytes rows) {
    if (!stretch->last) stretch->since_us = g_get_monotonic_time();
    stretch->commits += stretch->last != number;
    stretch->last = number;
    stretch->bytes += rows.size;
    for (struct row row; row_unpack(&rows, &row);) overlay_apply(&stretch->overlay, &row, (int64_t)number);
    return rows.size == 0;
}

static void begin(struct pg_session *session, uint64_t run) {
    pg_queue(session, "BEGIN", NULL);
    PG_QUEUE(session, "SELECT " PG_OR_BURIED("(SELECT true FROM folds WHERE run = $1 FOR UPDATE)"),
             pg_number(run));
}

static void end(struct pg_session *session, struct pg_array *slice) {
    slice_queue(session, slice);
    pg_queue(session, "COMMIT", NULL);
    pg_sync(session);
}

void pg_fold(struct pg_session *session, uint64_t run, uint64_t after, const struct pg_stretch *stretch) {
    struct overlay_entry **entries = overlay_sorted(&stretch->overlay);
    struct pg_array slice[COLUMNS] = {0};
    begin(session, run);
    PG_QUEUE(session,
             "WITH moved AS (UPDATE folds SET number = $3 WHERE run = $1 AND number = $2 RETURNING 1),"
             " trimmed AS (DELETE FROM log WHERE run = $1 AND number > $2 AND number <= $3)"
             " SELECT " PG_OR_OVERTAKEN("EXISTS (TABLE moved)"),
             pg_number(run), pg_number(after), pg_number(stretch->last));
    for (size_t i = 0; i < overlay_size(&stretch->overlay) && !session->trouble; i++) {
        if (slice->count == SLICE_ROWS || slice[BODY].data.size >= SLICE_BYTES) {
            slice_queue(session, slice);
            pg_sync(session);
        }
        slice_add(slice, &entries[i]->row);
    }
    end(session, slice);
    g_free(entries);
}

/* True if there was nothing left. */
static bool fold_some_remains(struct pg_session *session, uint64_t run) {
    struct pg_stretch *stretch = pg_stretch_new();
    uint64_t after = 0;
    struct pg_rows rows = PG_ASK(session,
                                 "SELECT (SELECT number FROM folds WHERE run = $1), number, changes FROM log"
                                 " WHERE run = $1 ORDER BY log.number LIMIT $2",
                                 pg_number(run), pg_number(REMAINS_COMMITS));
    while (pg_next(&rows)) {
        after = (uint64_t)pg_take_number(&rows);
        uint64_t number = (uint64_t)pg_take_number(&rows);
        if (number <= after || !pg_stretch_add(stretch, number, pg_take_bytes(&rows)))
            pg_fail(session, PG_BROKEN, "is damaged: a commit in its log cannot be read");
    }
    bool done = !stretch->last;
    if (!done) pg_fold(session, run, after, stretch);
    pg_stretch_release(stretch);
    return done;
}

void pg_fold_remains(struct pg_session *session, uint64_t run) {
    while (!session->trouble && !fold_some_remains(session, run)) /* Another is at it too, or has finished. */
        if (session->trouble == PG_OVERTAKEN || session->trouble == PG_BURIED) pg_resume(session);
}

bool pg_sweep(struct pg_store *self, struct pg_session *session, int64_t now_ms) {
    static const char expired[] =
        "SELECT " PG_COLUMNS " FROM instances"
        " WHERE expire_ms <= $2 AND " PG_IS_LEASED_BY("$1") " ORDER BY expire_ms LIMIT $3";
    uint64_t run = self->site.run;
    /* A lock is a write, which an idle node should not make. */
    struct pg_rows rows = PG_ASK(session, expired, pg_number(run), pg_number((uint64_t)now_ms), pg_number(1));
    if (!pg_next(&rows)) return false;
    begin(session, run);
    rows = PG_ASK(session, expired, pg_number(run), pg_number((uint64_t)now_ms), pg_number(SLICE_ROWS));
    struct pg_array slice[COLUMNS] = {0};
    pthread_mutex_lock(&self->lock);
    while (pg_next(&rows)) {
        struct row row = pg_take_columns(&rows);
        row.change = ROW_DELETE;
        if (!overlay_find(&self->filling->overlay, &row)) slice_add(slice, &row); /* Or it may live on. */
    }
    pthread_mutex_unlock(&self->lock);
    bool more = rows.taken == SLICE_ROWS && slice->count > 0;
    end(session, slice);
    return more;
}

/* Autovacuum comes once a minute, by when these tables would be nearly all dead rows. */
void pg_vacuum(struct pg_session *session) {
    pg_queue(session,
             "WITH strays AS (DELETE FROM parcels WHERE id = ANY(ARRAY("
             "  SELECT id FROM parcels WHERE run <> 0 AND run NOT IN (SELECT run FROM members)"
             "  FOR UPDATE SKIP LOCKED))),"
             " summed AS (DELETE FROM census WHERE ctid = ANY(ARRAY("
             "  SELECT ctid FROM census WHERE (process, version) IN"
             "    (SELECT process, version FROM census GROUP BY 1, 2 HAVING count(*) > 8)"
             "  FOR UPDATE SKIP LOCKED)) RETURNING *)"
             " INSERT INTO census (process, version, live) SELECT process, version, sum(live) FROM summed"
             " GROUP BY 1, 2 HAVING sum(live) <> 0",
             NULL);
    pg_sync(session);
    pg_queue(session, "VACUUM (SKIP_LOCKED, TRUNCATE false, INDEX_CLEANUP on) log, parcels, cuts, census",
             NULL);
    pg_sync(session);
}
