/* store.h on SQLite: makes calls take turns, and hands each to the module that does the work. */
#include "store/sqlite/backup.h"
#include "store/sqlite/census.h"
#include "store/sqlite/fold.h"
#include "store/sqlite/notes.h"
#include "store/sqlite/read.h"
#include "store/sqlite/versions.h"

struct sqlite_store {
    struct store store;
    struct database database;
    struct log log;
    struct fold fold;
    bool replayed;
};

static struct sqlite_store *enter(struct store *store) {
    struct sqlite_store *self = CONTAINER_OF(store, struct sqlite_store, store);
    turn_take(&self->database.turn);
    return self;
}

/* Forgets all that is only in memory, so that a simulated crash goes through real recovery. */
static void replay(struct sqlite_store *self, struct buffer *transit) {
    fold_abandon(&self->fold);
    log_free(&self->log);
    log_init(&self->log, &self->database);
    log_replay(&self->log, transit);
    self->replayed = true;
}

/* For calls that need the rows, which may come without a `recover`. */
static struct sqlite_store *enter_replayed(struct store *store) {
    struct sqlite_store *self = enter(store);
    if (!self->replayed) replay(self, NULL);
    return self;
}

static int leave(struct sqlite_store *self, struct error *error) {
    database_end_reads(&self->database);
    int rc = self->database.failure.code;
    if (rc) *error = self->database.failure;
    turn_end(&self->database.turn);
    return rc;
}

static int sqlite_recover(struct store *store, uint64_t *number, int64_t *time_ms, struct buffer *transit,
                          struct error *error) {
    struct sqlite_store *self = enter(store);
    replay(self, transit);
    *number = (uint64_t)self->database.head.number;
    *time_ms = self->database.head.time_ms;
    return leave(self, error);
}

static int sqlite_commit(struct store *store, const struct commit *commit, struct error *error) {
    struct sqlite_store *self = enter_replayed(store);
    log_append(&self->log, commit);
    fold_keep_pace(&self->fold, &self->log, commit->time_ms);
    return leave(self, error);
}

static int sqlite_tidy(struct store *store, int64_t now_ms, bool *more, struct error *error) {
    struct sqlite_store *self = enter_replayed(store);
    *more = fold_tidy(&self->fold, &self->log, now_ms) && database_ok(&self->database);
    return leave(self, error);
}

static int sqlite_load(struct store *store, struct bytes path, uint32_t scope, row_visitor visit,
                       void *context, struct error *error) {
    struct sqlite_store *self = enter_replayed(store);
    read_row(&self->log, &(struct row){.path = path, .scope = scope}, visit, context);
    return leave(self, error);
}

static int sqlite_list(struct store *store, const struct row_filter *filter, row_visitor visit, void *context,
                       struct error *error) {
    struct sqlite_store *self = enter_replayed(store);
    fold_all(&self->fold, &self->log);
    read_list(&self->database, filter, visit, context);
    return leave(self, error);
}

static int sqlite_due(struct store *store, struct wake_cursor *cursor, int64_t until_ms, size_t limit,
                      row_visitor visit, void *context, int64_t *next_ms, struct error *error) {
    struct sqlite_store *self = enter_replayed(store);
    *next_ms = read_due(&self->log, cursor, until_ms, limit, visit, context);
    return leave(self, error);
}

static int sqlite_count(struct store *store, count_visitor visit, void *context, struct error *error) {
    struct sqlite_store *self = enter_replayed(store);
    fold_all(&self->fold, &self->log);
    census_visit(&self->database, visit, context);
    return leave(self, error);
}

static int sqlite_deploy(struct store *store, const struct version_row *versions, size_t count,
                         struct error *error) {
    struct sqlite_store *self = enter(store);
    stored_versions_deploy(&self->database, versions, count);
    return leave(self, error);
}

static int sqlite_versions(struct store *store, version_visitor visit, void *context, struct error *error) {
    struct sqlite_store *self = enter(store);
    stored_versions_visit(&self->database, visit, context);
    return leave(self, error);
}

static int sqlite_source(struct store *store, struct bytes digest, struct buffer *out, struct error *error) {
    struct sqlite_store *self = enter(store);
    stored_versions_source(&self->database, digest, out);
    return leave(self, error);
}

static int sqlite_set_note(struct store *store, const char *kind, struct bytes name, struct bytes value,
                           struct error *error) {
    struct sqlite_store *self = enter(store);
    database_begin(&self->database);
    notes_write(&self->database, bytes_of(kind), name, value);
    database_commit(&self->database);
    return leave(self, error);
}

static int sqlite_notes(struct store *store, const char *kind, note_visitor visit, void *context,
                        struct error *error) {
    struct sqlite_store *self = enter(store);
    if (kind)
        notes_visit(&self->database, bytes_of(kind), visit, context);
    else
        notes_visit_kinds(&self->database, visit, context);
    return leave(self, error);
}

static int sqlite_backup(struct store *store, const char *folder, uint64_t *size, struct error *error) {
    return backup_write(&CONTAINER_OF(store, struct sqlite_store, store)->database, folder, size, error);
}

static void sqlite_close(struct store *store) {
    struct sqlite_store *self = CONTAINER_OF(store, struct sqlite_store, store);
    fold_abandon(&self->fold);
    log_free(&self->log);
    database_close(&self->database);
    free(self);
}

int store_open_sqlite(const char *folder, struct store **store, struct error *error) {
    struct sqlite_store *self = memory_zeroed(sizeof *self);
    self->store = (struct store){.recover = sqlite_recover,
                                 .commit = sqlite_commit,
                                 .tidy = sqlite_tidy,
                                 .load = sqlite_load,
                                 .list = sqlite_list,
                                 .due = sqlite_due,
                                 .count = sqlite_count,
                                 .deploy = sqlite_deploy,
                                 .versions = sqlite_versions,
                                 .source = sqlite_source,
                                 .set_note = sqlite_set_note,
                                 .notes = sqlite_notes,
                                 .backup = sqlite_backup,
                                 .close = sqlite_close};
    database_open(&self->database, folder);
    log_init(&self->log, &self->database);
    int rc = leave(enter(&self->store), error);
    if (rc) sqlite_close(&self->store);
    *store = rc ? NULL : &self->store;
    return rc;
}
