#include "store/sqlite/census.h"

#include "base/hash.h"
#include "base/path.h"

struct tally {
    struct bytes process;
    uint32_t version;
    int64_t live;
    char name[];
};

static guint tally_hash(gconstpointer data) {
    const struct tally *tally = data;
    return (guint)hash_mix(hash_bytes(tally->process), tally->version);
}

static gboolean tally_equal(gconstpointer first, gconstpointer second) {
    const struct tally *a = first, *b = second;
    return a->version == b->version && bytes_equal(a->process, b->process);
}

static int64_t tally_checksum(const struct tally *tally) {
    return DATABASE_CHECKSUM(hash_bytes(tally->process), tally->version, tally->live);
}

void census_add(struct census *census, const struct row *row, int change) {
    if (!status_is_live(row->status)) return;
    if (!census->changes) census->changes = g_hash_table_new_full(tally_hash, tally_equal, free, NULL);
    struct tally key = {.process = path_process(row->path), .version = row->version};
    struct tally *tally = g_hash_table_lookup(census->changes, &key);
    if (!tally) {
        tally = memory_alloc(sizeof *tally + key.process.size);
        *tally = key;
        tally->process.data = memcpy(tally->name, key.process.data, key.process.size);
        g_hash_table_add(census->changes, tally);
    }
    tally->live += change;
}

#define CENSUS_SELECT "SELECT process, version, live, checksum FROM census "

static bool tally_next(struct database *database, sqlite3_stmt *query, struct tally *tally) {
    if (!database_step(database, query)) return false;
    tally->process = database_blob(query, 0);
    tally->version = (uint32_t)sqlite3_column_int64(query, 1);
    tally->live = sqlite3_column_int64(query, 2);
    if (tally_checksum(tally) != sqlite3_column_int64(query, 3))
        database_damaged(database, "a wrong checksum in the count of live instances");
    return database_ok(database);
}

static void tally_store(gpointer key, gpointer value, gpointer context) {
    (void)value;
    struct tally *tally = key, stored;
    struct database *database = context;
    if (tally->live == 0) return;
    sqlite3_stmt *query = DATABASE_QUERY(database, CENSUS_SELECT "WHERE process = ? AND version = ?",
                                         AS_BLOB(tally->process), AS_NUMBER(tally->version));
    if (tally_next(database, query, &stored)) tally->live += stored.live;
    if (tally->live < 0) database_damaged(database, "a count of live instances is missing");
    DATABASE_RUN(database, "REPLACE INTO census VALUES (?, ?, ?, ?)", AS_BLOB(tally->process),
                 AS_NUMBER(tally->version), AS_NUMBER(tally->live), AS_NUMBER(tally_checksum(tally)));
}

void census_store(struct census *census, struct database *database) {
    if (!census->changes) return;
    g_hash_table_foreach(census->changes, tally_store, database);
    g_hash_table_destroy(census->changes);
    census->changes = NULL;
}

void census_visit(struct database *database, count_visitor visit, void *context) {
    sqlite3_stmt *query = database_query(database, CENSUS_SELECT "ORDER BY process, version", NULL);
    for (struct tally tally; tally_next(database, query, &tally);)
        if (tally.live > 0) visit(context, tally.process, tally.version, (uint64_t)tally.live);
}
