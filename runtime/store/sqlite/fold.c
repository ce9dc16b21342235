#include "store/sqlite/fold.h"

#include "store/sqlite/table.h"

/* A backlog of any of these sizes begins a fold, which is over before the next is as large. Larger
 * folds write each page of the tables less often, but take more memory, and longer to replay. */
enum { FULL_KEYS = 1 << 16, FULL_BYTES = 16 << 20, FULL_PIECES = 1 << 15 };
enum { SLICE_ROWS = 4096, SLICE_BYTES = 4 << 20, OLD_MS = 30000, LULL_KEYS = 1024 };
/* A fold may fall this far behind, so that small commits do not each pay for a slice. */
enum { LAG_ROWS = 512 };

/* 1 when full. */
static double fullness(const struct backlog *backlog) {
    double keys = (double)backlog->keys / FULL_KEYS, bytes = (double)backlog->bytes / FULL_BYTES;
    return MAX(MAX(keys, bytes), (double)backlog->pieces / FULL_PIECES);
}

void fold_abandon(struct fold *fold) {
    g_free(fold->entries);
    *fold = (struct fold){0};
}

static void begin(struct fold *fold, struct log *log) {
    fold_abandon(fold);
    *fold = (struct fold){.entries = overlay_sorted(&log->overlay),
                          .count = overlay_size(&log->overlay),
                          .through = log->database->head.log_last,
                          /* Or a node that is always killed in mid-fold would grow its log for ever. */
                          .overdue = MAX(0, fullness(&log->backlog) - 2)};
    log->backlog = (struct backlog){0};
}

static void fold_slice(struct fold *fold, struct log *log, struct census *census) {
    database_begin(log->database);
    size_t end = MIN(fold->count, fold->done + SLICE_ROWS);
    for (size_t bytes = 0; fold->done < end && bytes < SLICE_BYTES; fold->done++) {
        struct overlay_entry *entry = fold->entries[fold->done];
        bytes += entry->body.size;
        table_apply(log->database, &entry->row, entry->through, census);
        overlay_remove(&log->overlay, entry);
    }
    if (fold->done < fold->count) return;
    log_trim(log, fold->through);
    fold_abandon(fold);
}

/* True if more may have expired. */
static bool sweep_slice(struct log *log, int64_t now_ms, struct census *census) {
    struct database *database = log->database;
    sqlite3_stmt *query =
        DATABASE_QUERY(database, TABLE_SELECT "INDEXED BY expiring WHERE expire_ms <= ? ORDER BY expire_ms",
                       AS_NUMBER(now_ms));
    size_t bytes = 0, deleted = 0;
    for (size_t seen = 0; seen < SLICE_ROWS && bytes < SLICE_BYTES; seen++) {
        struct table_row stored;
        if (!table_next(database, query, &stored)) return false;
        /* While the log has a change to it, a replay would bring back part of a deleted row. */
        if (stored.through > database->head.log_folded || overlay_find(&log->overlay, &stored.row)) continue;
        database_begin(database);
        table_delete(database, &stored, census);
        bytes += stored.size;
        deleted++;
    }
    return deleted > 0;
}

/* One transaction: a slice of the fold, if one is under way, and of the sweep. True if more is left. */
static bool advance(struct fold *fold, struct log *log, int64_t now_ms) {
    struct census census = {0};
    if (fold->entries) fold_slice(fold, log, &census);
    bool more = sweep_slice(log, now_ms, &census);
    census_store(&census, log->database);
    database_commit(log->database);
    return more || fold->entries;
}

void fold_keep_pace(struct fold *fold, struct log *log, int64_t now_ms) {
    while (database_ok(log->database)) {
        double full = fullness(&log->backlog), owed = full + fold->overdue;
        if (!fold->entries && full < 1) return;
        if (!fold->entries)
            begin(fold, log);
        else if (owed >= 1 || owed * (double)fold->count >= (double)(fold->done + LAG_ROWS))
            advance(fold, log, now_ms);
        else
            return;
    }
}

static bool is_worth_folding(const struct backlog *backlog, int64_t now_ms) {
    /* A clock that was set back must not put it off. */
    bool old = now_ms < backlog->since_ms - OLD_MS || now_ms > backlog->since_ms + OLD_MS;
    return backlog->pieces > 0 && (old || fullness(backlog) >= 0.5);
}

bool fold_tidy(struct fold *fold, struct log *log, int64_t now_ms) {
    /* A lull is the time for it, and leaves a restart with nothing to replay. */
    bool lull = log->backlog.keys >= LULL_KEYS && log->tidied == log->database->head.log_last;
    log->tidied = log->database->head.log_last;
    if (!fold->entries && (lull || is_worth_folding(&log->backlog, now_ms))) begin(fold, log);
    return advance(fold, log, now_ms) || is_worth_folding(&log->backlog, now_ms);
}

void fold_all(struct fold *fold, struct log *log) {
    if (overlay_size(&log->overlay) == 0) return;
    struct database *database = log->database;
    for (int64_t last = database->head.log_last; database->head.log_folded < last && database_ok(database);) {
        if (!fold->entries) begin(fold, log);
        advance(fold, log, INT64_MIN);
        database_give_way(database);
    }
}
