#include "store/named/parts.h"

/* In the `version` of a mark: its partition has no outbox. */
enum { MARK_IDLE = 1 };

static struct row row_of(const struct depot *depot, struct bytes path, uint32_t partition) {
    return (struct row){.path = path,
                        .scope = partition,
                        .partition = partition,
                        .incarnation = depot->batches[partition],
                        .status = STATUS_OUTBOX,
                        .wake_ms = NEVER_MS,
                        .expire_ms = NEVER_MS,
                        .body = NO_BYTES};
}

static void add_mark(struct depot *depot, uint32_t partition, uint32_t version) {
    struct row mark = row_of(depot, BYTES(NAMED_MARK_PATH), partition);
    mark.version = version;
    row_pack(&depot->rows, &mark);
}

static int write_depot(struct named *self, struct depot *depot, uint64_t number, const struct mail *mail,
                       struct error *error) {
    struct bytes rows = buffer_bytes(&depot->rows);
    struct bytes transit = depot == self->depots ? buffer_bytes(&self->transit) : NO_BYTES;
    depot->number = MAX(depot->number + 1, number);
    int rc = depot->store->commit(
        depot->store, &(struct commit){depot->number, self->time_ms, &rows, 1, transit, mail}, error);
    buffer_recycle(&depot->rows);
    return rc;
}

static void post(struct named *self, struct depot *depot) {
    struct buffer batches[STORE_PARTITIONS] = {0};
    struct bytes rest = buffer_bytes(&depot->rows);
    for (struct row row; row_unpack(&rest, &row);) row_pack(&batches[row.partition], &row);
    for (uint32_t partition = 0; partition < STORE_PARTITIONS; partition++) {
        if (!batches[partition].size) continue;
        depot->batches[partition]++;
        partitions_add(&depot->posted, partition);
        struct row outbox = row_of(depot, buffer_bytes(&depot->outbox_path), partition);
        outbox.body = buffer_bytes(&batches[partition]);
        row_pack(&self->depots->rows, &outbox);
        add_mark(depot, partition, 0);
        buffer_free(&batches[partition]);
    }
    depot->written = true;
}

int named_write(struct named *self, uint64_t number, const struct mail *mail, struct error *error) {
    EACH_NAMED(depot, self) if (depot->rows.size) post(self, depot);
    int rc = write_depot(self, self->depots, number, mail, error);
    EACH_NAMED(depot, self) if (depot->rows.size && !rc) rc = write_depot(self, depot, 0, NULL, error);
    return rc;
}

struct comparison {
    struct depot *depot;
    struct partitions busy, posted; /* By the marks, and by the outboxes. */
    bool fits;
};

static void take_mark(void *context, const struct row *mark) {
    struct comparison *comparison = context;
    comparison->depot->batches[mark->partition] = mark->incarnation;
    if (mark->version != MARK_IDLE) partitions_add(&comparison->busy, mark->partition);
}

static void take_outbox(void *context, const struct row *outbox) {
    struct comparison *comparison = context;
    struct depot *depot = comparison->depot;
    partitions_add(&comparison->posted, outbox->partition);
    if (outbox->incarnation == depot->batches[outbox->partition]) return;
    comparison->fits &= outbox->incarnation == ++depot->batches[outbox->partition];
    buffer_add(&depot->rows, outbox->body);
    add_mark(depot, outbox->partition, 0);
}

static int load_each(struct store *store, struct bytes path, struct partitions partitions, row_visitor visit,
                     void *context, struct error *error) {
    struct row keys[STORE_PARTITIONS];
    size_t count = 0;
    for (uint32_t partition = 0; partition < STORE_PARTITIONS; partition++)
        if (partitions_have(&partitions, partition))
            keys[count++] = (struct row){.path = path, .scope = partition};
    return row_load_many(store, keys, count, visit, context, error);
}

int named_catch_up(struct named *self, struct depot *depot, struct partitions partitions,
                   struct error *error) {
    struct comparison comparison = {depot, .fits = true};
    for (uint32_t partition = 0; partition < STORE_PARTITIONS; partition++)
        if (partitions_have(&partitions, partition)) depot->batches[partition] = 0;
    if (load_each(depot->store, BYTES(NAMED_MARK_PATH), partitions, take_mark, &comparison, error) ||
        load_each(self->depots->store, buffer_bytes(&depot->outbox_path), partitions, take_outbox,
                  &comparison, error))
        return (int)error->code;
    if (!comparison.fits || partitions_count(partitions_without(comparison.busy, comparison.posted)))
        return error_set(
            error, STEMMA_REFUSED,
            "the store '%s' does not go with the main store: it is in another place than before, or another"
            " system's, or only one of the two was restored from a backup",
            named_name(self, depot));
    depot->posted = partitions_either(partitions_without(depot->posted, partitions), comparison.posted);
    if (!depot->rows.size) return 0;
    struct commons *commons = depot->store->commons;
    int rc = write_depot(self, depot, 0, NULL, error);
    /* Others may look for these at any moment. If the store is away they cannot, and it is tried again. */
    if (rc == 0 && commons) commons->flush(commons, &(struct error){0});
    return rc;
}

int named_retire(struct named *self, struct depot *depot, struct error *error) {
    if (partitions_count(partitions_both(depot->posted, self->held)) == 0) return 0;
    struct row_filter any = row_filter_raw(NO_BYTES);
    any.after = BYTES(NAMED_MARK_PATH);
    any.limit = 1;
    struct buffer found = {0};
    bool is_empty = depot->store->list(depot->store, &any, row_gather, &found, error) == 0 && !found.size;
    buffer_free(&found);
    error->code = STEMMA_OK; /* If it could not be asked, the next tidy asks again. */
    if (!is_empty) return 0;
    for (uint32_t partition = 0; partition < STORE_PARTITIONS; partition++) {
        if (!partitions_have(&depot->posted, partition) || !partitions_have(&self->held, partition)) continue;
        add_mark(depot, partition, MARK_IDLE);
        struct row outbox = row_of(depot, buffer_bytes(&depot->outbox_path), partition);
        outbox.change = ROW_DELETE;
        row_pack(&self->depots->rows, &outbox);
    }
    depot->posted = NO_PARTITIONS;
    int rc = write_depot(self, depot, 0, NULL, error);
    return rc ? rc : write_depot(self, self->depots, 0, NULL, error);
}

struct search {
    struct named *self;
    struct buffer lacking;
};

static void check_outbox(void *context, const struct row *outbox) {
    struct search *search = context;
    EACH_NAMED(depot, search->self) if (bytes_equal(outbox->path, buffer_bytes(&depot->outbox_path))) return;
    size_t skipped = sizeof NAMED_OUTBOX_PATH;
    if (!search->lacking.size)
        buffer_printf(&search->lacking, "%.*s", (int)(outbox->path.size - skipped),
                      outbox->path.data + skipped);
}

int named_check_outboxes(struct named *self, struct error *error) {
    struct search search = {self, {0}};
    struct row_filter outboxes = row_filter_raw(BYTES(NAMED_OUTBOX_PATH));
    struct store *main = self->depots->store;
    int rc = main->list(main, &outboxes, check_outbox, &search, error);
    if (rc == 0 && search.lacking.size)
        rc = error_set(error, STEMMA_REFUSED,
                       "the store '%s' holds instances, but is not among the config's `stores`",
                       search.lacking.data);
    buffer_free(&search.lacking);
    return rc;
}
