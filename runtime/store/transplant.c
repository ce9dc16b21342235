#include "store/transplant.h"

#include <glib.h>

#include "base/pack.h"
#include "base/record.h"
#include "store/commons.h"
#include "store/named/named.h"
#include "store/row.h"

/* Each store has one note of this kind: the name of the move, which is random, and how far it has come. */
#define NOTE_KIND "move"
#define LEAVING "leaving"
#define LEFT "left"
#define ARRIVING "arriving"
#define ARRIVED "arrived"

enum { COMMIT_BYTES = 4 << 20 };

struct progress {
    char name[64], stage[16];
};

struct transplant {
    struct store *source, *target;
    uint64_t run, number;
    struct buffer rows;
    struct error *error;
};

static void take_progress(void *context, struct bytes name, struct bytes value) {
    struct progress *progress = context;
    g_snprintf(progress->name, sizeof progress->name, "%.*s", BYTES_ARGS(name));
    g_snprintf(progress->stage, sizeof progress->stage, "%.*s", BYTES_ARGS(value));
}

static int read_progress(struct store *store, struct progress *progress, struct error *error) {
    *progress = (struct progress){0};
    return store->notes(store, NOTE_KIND, take_progress, progress, error);
}

static int note_progress(struct store *store, const char *name, const char *stage, struct error *error) {
    return store->set_note(store, NOTE_KIND, bytes_of(name), bytes_of(stage), error);
}

int transplant_check(struct store *store, struct error *error) {
    struct progress progress;
    if (read_progress(store, &progress, error)) return (int)error->code;
    if (g_str_equal(progress.stage, LEFT))
        return error_set(error, STEMMA_REFUSED,
                         "this store has been moved to PostgreSQL by `move --all`; give that with --store");
    if (g_str_equal(progress.stage, ARRIVING))
        return error_set(error, STEMMA_REFUSED,
                         "a `move --all` to this database has not finished; run it again");
    return 0;
}

static int commit(struct transplant *self, struct bytes transit, const struct mail *mail) {
    struct bytes rows = buffer_bytes(&self->rows);
    int rc = self->target->commit(self->target, &(struct commit){++self->number, 0, &rows, 1, transit, mail},
                                  self->error);
    buffer_recycle(&self->rows);
    return rc;
}

static void pack_whole(void *rows, const struct row *row) { row_pack(rows, row); }

static int copy_row(struct transplant *self, struct row *key) {
    return self->source->load(self->source, key->path, key->scope, pack_whole, &self->rows, self->error);
}

static int delete_row(struct transplant *self, struct row *key) {
    key->change = ROW_DELETE;
    row_pack(&self->rows, key);
    return 0;
}

static int each_row(struct transplant *self, struct store *store,
                    int (*act)(struct transplant *, struct row *)) {
    struct row_pages pages = {store, .filter = row_filter_raw(NO_BYTES)};
    int rc = 0;
    for (struct row key; !rc && row_pages_next(&pages, &key, self->error);) {
        rc = act(self, &key);
        if (rc == 0 && self->rows.size >= COMMIT_BYTES) rc = commit(self, NO_BYTES, NULL);
    }
    row_pages_free(&pages);
    return self->error->code ? (int)self->error->code : commit(self, NO_BYTES, NULL);
}

static void gather_note(void *out, struct bytes name, struct bytes value) {
    pack_array(out, 2);
    pack_string(out, name);
    pack_string(out, value);
}

/* Sets in the target each note that the store has, or deletes it if that is the target. */
static int each_note(struct transplant *self, struct store *store) {
    struct buffer kinds = {0}, notes = {0};
    struct record record;
    int rc = store->notes(store, NULL, gather_note, &kinds, self->error);
    for (struct bytes rest = buffer_bytes(&kinds); !rc && record_read(&record, &rest); notes.size = 0) {
        char *kind = bytes_copy(record_bytes(&record));
        if (!g_str_equal(kind, NOTE_KIND)) rc = store->notes(store, kind, gather_note, &notes, self->error);
        for (struct bytes left = buffer_bytes(&notes); !rc && record_read(&record, &left);) {
            struct bytes name = record_bytes(&record),
                         value = store == self->target ? NO_BYTES : record_bytes(&record);
            rc = self->target->set_note(self->target, kind, name, value, self->error);
        }
        free(kind);
    }
    buffer_free(&kinds);
    buffer_free(&notes);
    return rc;
}

static void gather_version(void *out, const struct version_row *version) {
    pack_array(out, 6);
    pack_uint32(out, version->number);
    pack_flag(out, version->current);
    pack_int64(out, version->deployed_ms);
    pack_string(out, version->process);
    pack_string(out, version->traits);
    pack_string(out, version->digest);
}

/* A deploy makes its version current, so those that are go last. */
static int copy_versions(struct transplant *self) {
    struct buffer all = {0}, source = {0};
    struct record record;
    int rc = self->source->versions(self->source, gather_version, &all, self->error);
    for (int current = false; current <= true; current++) {
        for (struct bytes rest = buffer_bytes(&all); !rc && record_read(&record, &rest); source.size = 0) {
            struct version_row version = {.number = (uint32_t)record_number(&record)};
            if (record_number(&record) != (uint64_t)current) continue;
            version.deployed_ms = (int64_t)record_number(&record);
            version.process = record_bytes(&record);
            version.traits = record_bytes(&record);
            version.digest = record_bytes(&record);
            rc = self->source->source(self->source, version.digest, &source, self->error);
            version.source = buffer_bytes(&source);
            if (rc == 0) rc = self->target->deploy(self->target, &version, 1, self->error);
        }
    }
    buffer_free(&all);
    buffer_free(&source);
    return rc;
}

static void gather_run(void *runs, const struct member *member) {
    buffer_append(runs, &member->run, sizeof member->run);
}

static void gather_receipt(void *receipts, const struct parcel *parcel) {
    buffer_append(receipts, &(struct receipt){parcel->id, parcel->partitions}, sizeof(struct receipt));
}

/* Becomes the target's one member, and takes away all that an earlier try has left. */
static int clear_target(struct transplant *self) {
    struct commons *commons = self->target->commons;
    struct buffer runs = {0}, receipts = {0};
    struct partitions leased;
    uint64_t stamp;
    int rc = commons->members(commons, gather_run, &runs, &stamp, self->error);
    for (size_t i = 0; !rc && i < runs.size / sizeof self->run; i++)
        rc = commons->bury(commons, ((uint64_t *)(void *)runs.data)[i], self->error);
    if (rc == 0)
        rc = commons->join(commons, &(struct member){.run = self->run, .name = BYTES("move")}, self->error);
    if (rc == 0) rc = commons->claim(commons, ALL_PARTITIONS, &leased, self->error);
    if (rc == 0)
        rc =
            commons->take(commons, leased, NULL, 0, SIZE_MAX, gather_receipt, &receipts, &stamp, self->error);
    struct mail mail = {.receipts = (struct receipt *)(void *)receipts.data,
                        .receipt_count = receipts.size / sizeof *mail.receipts};
    if (rc == 0) rc = commit(self, NO_BYTES, &mail);
    if (rc == 0) rc = each_row(self, self->target, delete_row);
    buffer_free(&runs);
    buffer_free(&receipts);
    return rc ? rc : each_note(self, self->target);
}

static int check_fit(struct transplant *self, bool is_begun) {
    struct store *target = self->target;
    struct buffer found = {0};
    struct row_filter outboxes = row_filter_raw(BYTES(NAMED_OUTBOX_PATH)), any = row_filter_raw(NO_BYTES);
    uint64_t stamp;
    any.limit = 1;
    int rc = self->source->list(self->source, &outboxes, row_gather, &found, self->error);
    if (rc == 0 && found.size)
        rc = error_set(self->error, STEMMA_REFUSED,
                       "some trees are in named stores; first `move PATH --store " STORE_MAIN "` each");
    if (rc == 0 && !is_begun) {
        rc = target->list(target, &any, row_gather, &found, self->error);
        if (rc == 0) rc = target->versions(target, gather_version, &found, self->error);
        if (rc == 0) rc = target->notes(target, NULL, gather_note, &found, self->error);
        if (rc == 0) rc = target->commons->members(target->commons, gather_run, &found, &stamp, self->error);
        if (rc == 0 && found.size)
            rc = error_set(self->error, STEMMA_EXISTS,
                           "the database has a store that is in use already; name a new one");
    }
    buffer_free(&found);
    return rc;
}

/* The burial turns the transit into a parcel for whoever comes next. */
static int copy_all(struct transplant *self, const char *name) {
    struct error *error = self->error;
    struct buffer transit = {0};
    uint64_t number;
    int64_t time_ms;
    bool failed = note_progress(self->target, name, ARRIVING, error) || clear_target(self) ||
                  self->source->recover(self->source, &number, &time_ms, &transit, error) ||
                  copy_versions(self) || each_note(self, self->source) ||
                  each_row(self, self->source, copy_row) || commit(self, buffer_bytes(&transit), NULL) ||
                  note_progress(self->source, name, LEFT, error) ||
                  self->target->commons->flush(self->target->commons, error) ||
                  self->target->commons->bury(self->target->commons, self->run, error);
    buffer_free(&transit);
    return failed ? (int)error->code : 0;
}

static void add_live(void *sum, struct bytes process, uint32_t version, uint64_t live) {
    (void)process, (void)version;
    *(uint64_t *)sum += live;
}

int transplant(struct store *source, const char *url, uint64_t *instances, struct error *error) {
    struct transplant self = {source, .run = (uint64_t)g_random_int() << 32 | g_random_int() | 1,
                              .error = error};
    struct progress here, there;
    error->code = STEMMA_OK;
    if (read_progress(source, &here, error) || store_open_postgresql(url, &self.target, error))
        return (int)error->code;
    int rc = read_progress(self.target, &there, error);
    bool is_begun = here.name[0] && g_str_equal(here.name, there.name);
    if (rc == 0 && !(is_begun && g_str_equal(there.stage, ARRIVED))) {
        rc = check_fit(&self, is_begun);
        if (rc == 0 && !here.name[0]) {
            g_snprintf(here.name, sizeof here.name, "%" G_GUINT64_FORMAT, self.run);
            rc = note_progress(source, here.name, LEAVING, error);
        }
        if (rc == 0) rc = copy_all(&self, here.name);
        /* A member that has been buried can write no more. */
        self.target->close(self.target);
        self.target = NULL;
        if (rc == 0) rc = store_open_postgresql(url, &self.target, error);
        if (rc == 0) rc = note_progress(self.target, here.name, ARRIVED, error);
    }
    *instances = 0;
    if (rc == 0) rc = self.target->count(self.target, add_live, instances, error);
    if (self.target) self.target->close(self.target);
    buffer_free(&self.rows);
    return rc;
}
