/* What the store keeps beside rows: versions and notes. */
#include "database.h"

struct note {
    const char *kind;
    struct bytes name, value;
};

static struct database *database_of(struct store *store) { return ((struct connection *)store)->database; }

static int arrive(struct store *store, struct error *error) {
    struct connection *self = (struct connection *)store;
    int rc = database_travel(self, error);
    if (rc == 0) rc = database_meet_doom(self, false, error);
    return rc || !self->run ? rc : members_check(self, NULL, error);
}

static int depart(struct store *store, struct error *error) {
    members_announce(database_of(store));
    int rc = database_meet_doom((struct connection *)store, true, error);
    return rc ? rc : database_travel((struct connection *)store, error);
}

static int compare_versions(const void *left, const void *right) {
    const struct version_row *a = left, *b = right;
    int order = bytes_compare(a->process, b->process);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

static struct version_row *find_version(struct store *store, const struct version_row *key) {
    EACH_IN(struct version_row, row, database_of(store)->versions)
    if (compare_versions(row, key) == 0) return row;
    return NULL;
}

static void add_version(struct store *store, struct version_row row) {
    struct bytes *borrowed[] = {&row.process, &row.traits, &row.digest, &row.source};
    for (size_t i = 0; i < COUNT_OF(borrowed); i++) *borrowed[i] = bytes_own(*borrowed[i]);
    buffer_append(&database_of(store)->versions, &row, sizeof row);
    qsort(database_of(store)->versions.data, database_of(store)->versions.size / sizeof row, sizeof row,
          compare_versions);
}

static void write_note(struct store *store, const char *kind, struct bytes name, struct bytes value) {
    EACH_IN(struct note, note, database_of(store)->notes) {
        if (strcmp(note->kind, kind) == 0 && bytes_equal(note->name, name)) note->value = NO_BYTES;
    }
    struct note note = {bytes_copy(bytes_of(kind)), bytes_own(name), bytes_own(value)};
    buffer_append(&database_of(store)->notes, &note, sizeof note);
}

static int deploy(struct store *store, const struct version_row *rows, size_t count, struct error *error) {
    if (arrive(store, error)) return (int)error->code;
    for (size_t i = 0; i < count; i++) {
        const struct version_row *old = find_version(store, &rows[i]);
        if (old && !bytes_equal(old->digest, rows[i].digest))
            return error_set(error, STEMMA_EXISTS, "the version's number is taken");
    }
    for (size_t i = 0; i < count; i++) {
        if (!find_version(store, &rows[i])) add_version(store, rows[i]);
        EACH_IN(struct version_row, row, database_of(store)->versions) {
            if (bytes_equal(row->process, rows[i].process)) row->current = row->number == rows[i].number;
        }
        if (rows[i].rollback.size) write_note(store, STORE_ROLLBACK_NOTE, rows[i].process, rows[i].rollback);
    }
    return depart(store, error);
}

/* Gives a copy, as of the middle of the call. */
static int read_all(struct store *store, const struct buffer *all, struct buffer *copy, struct error *error) {
    int rc = database_travel((struct connection *)store, error);
    buffer_add(copy, buffer_bytes(all));
    if (rc == 0) rc = database_travel((struct connection *)store, error);
    if (rc) buffer_free(copy);
    return rc;
}

static int versions(struct store *store, version_visitor visit, void *context, struct error *error) {
    struct buffer copy = {0};
    int rc = read_all(store, &database_of(store)->versions, &copy, error);
    EACH_IN(struct version_row, row, copy) visit(context, row);
    buffer_free(&copy);
    return rc;
}

static int source(struct store *store, struct bytes digest, struct buffer *out, struct error *error) {
    static const char stride[] = "STRIDE = 1";
    if (database_persist((struct connection *)store, error)) return (int)error->code;
    EACH_IN(struct version_row, row, database_of(store)->versions) {
        if (!bytes_equal(row->digest, digest)) continue;
        buffer_add(out, row->source);
        char *found = memmem(out->data, out->size, stride, strlen(stride));
        if (found && line_of((struct connection *)store)->garbled) found[strlen(stride) - 1] = '2';
        return 0;
    }
    return error_set(error, STEMMA_UNAVAILABLE, "the source of a version is missing");
}

static int set_note(struct store *store, const char *kind, struct bytes name, struct bytes value,
                    struct error *error) {
    if (arrive(store, error)) return (int)error->code;
    write_note(store, kind, name, value);
    return depart(store, error);
}

static int notes(struct store *store, const char *kind, note_visitor visit, void *context,
                 struct error *error) {
    struct buffer copy = {0};
    int rc = read_all(store, &database_of(store)->notes, &copy, error);
    EACH_IN(struct note, note, copy) {
        if (note->value.size && strcmp(note->kind, kind) == 0) visit(context, note->name, note->value);
    }
    buffer_free(&copy);
    return rc;
}

void shelves_attach(struct store *store) {
    store->deploy = deploy;
    store->versions = versions;
    store->source = source;
    store->set_note = set_note;
    store->notes = notes;
}
