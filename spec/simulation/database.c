#include "database.h"

#include "base/path.h"
#include "store/row.h"
#include "trace.h"

enum { GIVING_UP_US = 2 * SECOND, RETRY_US = 100 * MS, SLOW_ODDS = 300, SLOW_US = 300 * MS };
enum { PAST_A_LEASE_US = 8 * SECOND };

struct database_setup setup;

struct database main_database;
static struct database second_database;
static bool has_second;

static struct connection *connection_of(struct store *store) { return (struct connection *)store; }
static struct disk *disk_of(struct store *store) { return &connection_of(store)->database->disk; }
static bool is_cut(const struct connection *self) { return line_of(self)->cut_until_us > sim_now_us(); }

static void linger(void) { sim_sleep(sim_below(sim_one_in(SLOW_ODDS) ? SLOW_US : setup.latency_us)); }

static int away(struct error *error) { return error_set(error, STEMMA_UNAVAILABLE, "the database is away"); }

int database_travel(struct connection *self, struct error *error) {
    linger();
    if (self->failed) return away(error);
    if (!is_cut(self)) return 0;
    sim_sleep(sim_one_in(2) ? sim_below(GIVING_UP_US) : 0);
    return away(error);
}

int database_persist(struct connection *self, struct error *error) {
    for (linger(); is_cut(self); sim_sleep(RETRY_US))
        if (self->abandoned) return away(error);
    return self->failed ? away(error) : 0;
}

int database_meet_doom(struct connection *self, bool after, struct error *error) {
    enum doom doom = line_of(self)->doom;
    if (!doom || after != (doom == DOOM_CRASH_AFTER || doom == DOOM_FAIL_AFTER)) return 0;
    line_of(self)->doom = DOOM_NONE;
    if (doom == DOOM_FREEZE_BEFORE) {
        trace(NO_BYTES, "freezes before a write");
        self->host->frozen_until_us = sim_now_us() + PAST_A_LEASE_US;
        return database_persist(self, error);
    }
    bool crashes = doom == DOOM_CRASH_BEFORE || doom == DOOM_CRASH_AFTER;
    trace(NO_BYTES, "%s %s a write", crashes ? "crashes" : "fails", after ? "after" : "before");
    if (crashes) sim_kill(self->host);
    self->failed = !setup.shared;
    return error_set(error, STEMMA_UNAVAILABLE, "the write has failed");
}

static int recover(struct store *store, uint64_t *number, int64_t *time_ms, struct buffer *transit,
                   struct error *error) {
    const struct database *database = connection_of(store)->database;
    *number = database->number;
    *time_ms = database->time_ms;
    buffer_add(transit, buffer_bytes(&database->transit));
    return database_travel(connection_of(store), error);
}

static void check_leased(const struct commit *commit, struct partitions leased) {
    for (size_t i = 0; i < commit->part_count; i++) {
        struct bytes rows = commit->parts[i];
        for (struct row row; row_unpack(&rows, &row);)
            if (!partitions_have(&leased, row.partition))
                sim_fail("%.*s is written by a node that has no lease on it", BYTES_ARGS(row.path));
    }
}

static void write_parts(struct connection *self, const struct commit *commit, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) disk_write(&self->database->disk, commit->parts[i], self->run);
}

static int commit(struct store *store, const struct commit *commit, struct error *error) {
    struct connection *self = connection_of(store);
    struct database *database = self->database;
    struct partitions leased;
    if (database_persist(self, error) || database_meet_doom(self, false, error)) return (int)error->code;
    if (members_check(self, &leased, error) == 0)
        check_leased(commit, leased);
    else if (setup.plant != PLANT_NO_FENCE)
        return (int)error->code;
    trace(NO_BYTES, "commit %lu%s, with %zu bytes in transit", commit->number,
          database == &main_database ? "" : " to the second store", commit->transit.size);
    size_t late = setup.plant == PLANT_OPEN_CUT && commit->part_count > 1;
    write_parts(self, commit, late, commit->part_count);
    if (setup.shared) {
        members_keep_transit(self, commit->transit);
        if (commit->mail) parcels_commit(commit->mail);
    } else {
        if (commit->number <= database->number) sim_fail("the number of a commit does not rise");
        database->number = commit->number;
        database->time_ms = commit->time_ms;
        database->transit.size = 0;
        buffer_add(&database->transit, commit->transit);
    }
    int rc = database_meet_doom(self, true, error);
    if (rc == 0) write_parts(self, commit, 0, late);
    if (!has_second) disk_check_tree(&database->disk); /* Or a tree may be partly in each. */
    error->code = rc;
    return rc ? rc : database_persist(self, error);
}

/* A write that is doomed before it is durable is told that it has succeeded. Nothing follows it. */
static int commit_early(struct store *store, const struct commit *written, struct error *error) {
    struct connection *self = connection_of(store);
    if (self->deceived) sim_kill(self->host);
    if (line_of(self)->doom != DOOM_CRASH_BEFORE) return commit(store, written, error);
    line_of(self)->doom = DOOM_NONE;
    self->deceived = true;
    return 0;
}

/* Frees the rows. A visitor may give way to another thread, so it gets copies. */
static int visit_rows(struct buffer *rows, int rc, row_visitor visit, void *context) {
    struct bytes rest = buffer_bytes(rows);
    for (struct row row; rc == 0 && row_unpack(&rest, &row);) visit(context, &row);
    buffer_free(rows);
    return rc;
}

/* Only a commit is sure to find out that this node is buried. */
static int reach_leased(struct store *store, struct partitions *leased, struct error *error) {
    struct error unnoticed;
    if (leased) *leased = NO_PARTITIONS;
    if (database_persist(connection_of(store), error)) return (int)error->code;
    if (sim_one_in(2)) return members_check(connection_of(store), leased, error);
    members_check(connection_of(store), leased, &unnoticed);
    return 0;
}

static int tidy(struct store *store, int64_t now_ms, bool *more, struct error *error) {
    struct partitions leased;
    *more = sim_one_in(8);
    if (setup.shared && sim_one_in(2)) return 0; /* It has nothing to ask the database. */
    int rc = reach_leased(store, &leased, error);
    if (rc == 0) disk_expire(disk_of(store), leased, now_ms);
    return rc;
}

static int load_many(struct store *store, const struct row *keys, size_t count, row_visitor visit,
                     void *context, struct error *error) {
    struct buffer rows = {0};
    int rc = reach_leased(store, NULL, error);
    for (size_t i = 0; i < count; i++) disk_load(disk_of(store), &keys[i], &rows);
    linger();
    return visit_rows(&rows, rc, visit, context);
}

static int load(struct store *store, struct bytes path, uint32_t scope, row_visitor visit, void *context,
                struct error *error) {
    return load_many(store, &(struct row){.path = path, .scope = scope}, 1, visit, context, error);
}

static int due(struct store *store, struct wake_cursor *cursor, int64_t until_ms, size_t limit,
               row_visitor visit, void *context, int64_t *next_ms, struct error *error) {
    struct buffer rows = {0};
    struct partitions leased;
    int rc = reach_leased(store, &leased, error);
    if (rc == 0) *next_ms = disk_due(disk_of(store), leased, cursor, until_ms, limit, &rows);
    linger();
    return visit_rows(&rows, rc, visit, context);
}

static int list(struct store *store, const struct row_filter *filter, row_visitor visit, void *context,
                struct error *error) {
    struct buffer rows = {0};
    int rc = database_travel(connection_of(store), error);
    disk_list(disk_of(store), filter, connection_of(store)->run, &rows);
    linger();
    return visit_rows(&rows, rc, visit, context);
}

struct counting {
    count_visitor visit;
    void *context;
};

static void count_row(void *context, const struct row *row) {
    struct counting *counting = context;
    counting->visit(counting->context, path_process(row->path), row->version, 1);
}

static int count(struct store *store, count_visitor visit, void *context, struct error *error) {
    struct row_filter live = {.statuses = (2 << STATUS_ENDING) - 1, .after = NO_BYTES};
    return list(store, &live, count_row, &(struct counting){visit, context}, error);
}

static void close_store(struct store *store) { connection_of(store)->closed = true; }

int store_open_sqlite(const char *folder, struct store **store, struct error *error) {
    bool is_second = folder && strstr(folder, "second");
    has_second |= is_second;
    struct connection *self = memory_zeroed(sizeof *self);
    self->host = sim_host();
    self->database = is_second ? &second_database : &main_database;
    self->store = (struct store){.recover = recover,
                                 .commit = setup.plant == PLANT_EARLY_ANSWER ? commit_early : commit,
                                 .tidy = tidy,
                                 .load = load,
                                 .load_many = load_many,
                                 .list = list,
                                 .due = due,
                                 .count = count,
                                 .close = close_store};
    shelves_attach(&self->store);
    members_attach(self);
    int rc = database_travel(self, error);
    *store = rc ? NULL : &self->store;
    return rc;
}

int store_open_postgresql(const char *url, struct store **store, struct error *error) {
    return store_open_sqlite(url, store, error);
}
