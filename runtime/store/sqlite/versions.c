#include "store/sqlite/versions.h"

#include "base/hash.h"
#include "store/sqlite/notes.h"

static void visit_unchecked(struct database *database, version_visitor visit, void *context) {
    sqlite3_stmt *query = database_query(database,
                                         "SELECT process, number, is_current, deployed_ms, traits, digest"
                                         " FROM versions ORDER BY process, number",
                                         NULL);
    while (database_step(database, query))
        visit(context, &(struct version_row){.process = database_blob(query, 0),
                                             .number = (uint32_t)sqlite3_column_int64(query, 1),
                                             .current = sqlite3_column_int64(query, 2) != 0,
                                             .deployed_ms = sqlite3_column_int64(query, 3),
                                             .traits = database_blob(query, 4),
                                             .digest = database_blob(query, 5),
                                             .source = NO_BYTES});
}

static void add_to_checksum(void *context, const struct version_row *version) {
    int64_t *sum = context;
    *sum = DATABASE_CHECKSUM(*sum, hash_bytes(version->process), version->number, version->current,
                             version->deployed_ms, hash_bytes(version->traits), hash_bytes(version->digest));
}

/* One checksum for all, so that a version that is missing shows too. */
static int64_t checksum_all(struct database *database) {
    int64_t sum = 0;
    visit_unchecked(database, add_to_checksum, &sum);
    return sum;
}

static void check_all(struct database *database) {
    if (checksum_all(database) != database->head.versions)
        database_damaged(database, "a deployed version is missing or changed");
}

static int64_t source_checksum(struct bytes digest, struct bytes source) {
    return DATABASE_CHECKSUM(hash_bytes(digest), hash_bytes(source));
}

static void deploy_one(struct database *database, const struct version_row *version) {
    if (DATABASE_RUN(database, "INSERT OR IGNORE INTO versions VALUES (?, ?, 0, ?, ?, ?)",
                     AS_BLOB(version->process), AS_NUMBER(version->number), AS_NUMBER(version->deployed_ms),
                     AS_BLOB(version->traits), AS_BLOB(version->digest)))
        DATABASE_RUN(database, "INSERT OR IGNORE INTO sources VALUES (?, ?, ?)", AS_BLOB(version->digest),
                     AS_NUMBER(source_checksum(version->digest, version->source)), AS_BLOB(version->source));
    DATABASE_RUN(database,
                 "UPDATE versions SET is_current = (number = ?2) WHERE process = ?1"
                 " AND is_current != (number = ?2)",
                 AS_BLOB(version->process), AS_NUMBER(version->number));
    if (version->rollback.size)
        notes_write(database, BYTES(STORE_ROLLBACK_NOTE), version->process, version->rollback);
}

void stored_versions_deploy(struct database *database, const struct version_row *versions, size_t count) {
    check_all(database); /* Or the new checksum would vouch for old damage. */
    database_begin(database);
    for (size_t i = 0; i < count; i++) deploy_one(database, &versions[i]);
    database->head.versions = checksum_all(database);
    database_commit(database);
}

void stored_versions_visit(struct database *database, version_visitor visit, void *context) {
    check_all(database);
    visit_unchecked(database, visit, context);
}

void stored_versions_source(struct database *database, struct bytes digest, struct buffer *out) {
    sqlite3_stmt *query =
        DATABASE_QUERY(database, "SELECT checksum, source FROM sources WHERE digest = ?", AS_BLOB(digest));
    if (database_step(database, query) &&
        sqlite3_column_int64(query, 0) == source_checksum(digest, database_blob(query, 1)))
        buffer_add(out, database_blob(query, 1));
    else
        database_damaged(database, "the source of a version is missing or changed");
}
