/* Questions about all instances: the store knows the durable ones, and the workers the rest. */
#include <glib.h>

#include "base/pack.h"
#include "engine/membership.h"
#include "store/row.h"

enum { ALL_INSTANCES = (1U << STATUS_HANGUP) - 1, LIVE_INSTANCES = (1U << STATUS_COMPLETED) - 1 };
enum { HOLDERS_PATIENCE_MS = 2 * ROLL_LEASE_MS, HOLDERS_PAUSE_US = 20000 };

struct census {
    row_visitor visit;
    void *context;
};

static void count_in(struct core *core, void *context) {
    const struct census *census = context;
    core_census(core, census->visit, census->context);
}

static void take_census(struct engine *engine, const struct row_filter *filter, row_visitor visit,
                        void *context) {
    if (!(filter->statuses & LIVE_INSTANCES)) return; /* What is memory only leaves no record. */
    bool has_any = false;
    pthread_mutex_lock(&engine->lock);
    EACH_WORKER(worker, engine) has_any |= worker->counts.memory_only > 0;
    if (has_any) workers_visit(engine, count_in, &(struct census){visit, context});
    pthread_mutex_unlock(&engine->lock);
}

static void count_in_remote(void *context, const char *node, struct bytes rows) {
    const struct census *census = context;
    (void)node;
    for (struct row row; row_unpack(&rows, &row);) census->visit(census->context, &row);
}

static int ask_others(struct engine *engine, const struct row_filter *filter, row_visitor visit,
                      void *context, struct error *error) {
    struct buffer question = {0};
    pack_array(&question, 9);
    pack_string(&question, filter->top);
    pack_uint32(&question, filter->max_depth);
    pack_string(&question, filter->process);
    pack_uint32(&question, filter->version);
    pack_uint32(&question, filter->statuses);
    pack_flag(&question, filter->faulty);
    pack_string(&question, filter->after);
    pack_uint64(&question, filter->limit);
    pack_int64(&question, filter->now_ms);
    int rc = engine_hail(engine, BYTES(HAIL_SURVEY), buffer_bytes(&question), count_in_remote,
                         &(struct census){visit, context}, error);
    buffer_free(&question);
    return rc;
}

/* Each flushes before it answers. */
static int flush_others(struct engine *engine, struct error *error) {
    return ask_others(engine, &(struct row_filter){0}, NULL, NULL, error);
}

/* Gives whether each partition has a holder, and this node has taken up its own. */
static bool note_holders(struct engine *engine, uint64_t holders[STORE_PARTITIONS]) {
    const struct roster *roster = engine->roster;
    bool is_whole = true;
    pthread_mutex_lock(&engine->lock);
    for (uint32_t i = 0; i < STORE_PARTITIONS; i++) {
        holders[i] = roster->owners[i];
        is_whole &= holders[i] == engine->run ? partitions_have(&roster->held, i) : holders[i] != 0;
    }
    pthread_mutex_unlock(&engine->lock);
    return is_whole;
}

/* What a node that is gone has left for a named store shows only once its partitions have been taken up. */
static int await_holders(struct engine *engine, struct error *error) {
    if (!engine->membership || !engine->started || !engine->options.store->name_count) return 0;
    int64_t until_ms = clock_steady_ms() + HOLDERS_PATIENCE_MS;
    uint64_t before[STORE_PARTITIONS], after[STORE_PARTITIONS];
    do {
        if (note_holders(engine, before)) {
            if (flush_others(engine, error)) return (int)error->code;
            if (note_holders(engine, after) && memcmp(before, after, sizeof before) == 0) return 0;
        } else {
            if (membership_refresh_for_client(engine, error)) return (int)error->code;
            g_usleep(HOLDERS_PAUSE_US);
        }
    } while (clock_steady_ms() < until_ms);
    return error_set(error, STEMMA_UNAVAILABLE, "some instances are between two nodes; try again");
}

/* Visits at least the first of those that match, on each node. The store then has all that was answered. */
static int take_whole_census(struct engine *engine, const struct row_filter *filter, row_visitor visit,
                             void *context, struct error *error) {
    if (await_holders(engine, error)) return (int)error->code;
    take_census(engine, filter, visit, context);
    return ask_others(engine, filter, visit, context, error);
}

struct listing {
    struct row_filter filter;
    GArray *rows; /* The memory-only ones, which own their paths. */
    size_t next, visited;
    row_visitor visit;
    void *context;
};

static int compare_rows(const void *a, const void *b) {
    return bytes_compare(((const struct row *)a)->path, ((const struct row *)b)->path);
}

static void free_row(void *row) { free((char *)((struct row *)row)->path.data); }

static void keep_first(struct listing *listing) {
    g_array_sort(listing->rows, compare_rows);
    if (listing->filter.limit && listing->rows->len > listing->filter.limit)
        g_array_set_size(listing->rows, (guint)listing->filter.limit);
}

static void gather(void *context, const struct row *row) {
    struct listing *listing = context;
    if (!row_matches(row, &listing->filter)) return;
    struct row copy = *row;
    copy.path.data = bytes_copy(row->path);
    g_array_append_val(listing->rows, copy);
    if (listing->filter.limit && listing->rows->len > 4 * listing->filter.limit) keep_first(listing);
}

static void pass_on(struct listing *listing, const struct row *row) {
    if (!listing->filter.limit || listing->visited++ < listing->filter.limit)
        listing->visit(listing->context, row);
}

/* `stored` is NULL at the end. */
static void merge(void *context, const struct row *stored) {
    struct listing *listing = context;
    for (; listing->next < listing->rows->len; listing->next++) {
        const struct row *row = &g_array_index(listing->rows, struct row, listing->next);
        if (stored && compare_rows(row, stored) > 0) break;
        pass_on(listing, row);
    }
    if (stored) pass_on(listing, stored);
}

int engine_list(struct engine *engine, const struct row_filter *filter, row_visitor visit, void *context,
                struct error *error) {
    struct listing listing = {*filter, g_array_new(false, false, sizeof(struct row)), 0, 0, visit, context};
    g_array_set_clear_func(listing.rows, free_row);
    listing.filter.now_ms = engine_now_ms(engine);
    listing.filter.statuses = (filter->statuses ? filter->statuses : ALL_INSTANCES) & ALL_INSTANCES;
    if (filter->faulty) listing.filter.statuses |= 1U << STATUS_FAULTS;
    int rc = take_whole_census(engine, &listing.filter, gather, &listing, error);
    keep_first(&listing);
    if (rc == 0)
        rc = engine->options.store->list(engine->options.store, &listing.filter, merge, &listing, error);
    if (rc == 0) merge(&listing, NULL);
    g_array_unref(listing.rows);
    return rc;
}

int engine_flush(struct engine *engine, struct error *error) {
    return engine->options.store->name_count ? await_holders(engine, error) : flush_others(engine, error);
}

int survey_answer(struct engine *engine, struct bytes question, struct buffer *out, struct error *error) {
    struct listing listing = {.rows = g_array_new(false, false, sizeof(struct row))};
    struct row_filter *filter = &listing.filter;
    struct record record;
    record_read(&record, &question);
    filter->top = record_bytes(&record);
    filter->max_depth = (unsigned)record_number(&record);
    filter->process = record_bytes(&record);
    filter->version = (uint32_t)record_number(&record);
    filter->statuses = (uint32_t)record_number(&record);
    filter->faulty = record_number(&record);
    filter->after = record_bytes(&record);
    filter->limit = record_number(&record);
    filter->now_ms = (int64_t)record_number(&record);
    g_array_set_clear_func(listing.rows, free_row);
    take_census(engine, filter, gather, &listing);
    keep_first(&listing);
    for (guint i = 0; i < listing.rows->len; i++) row_pack(out, &g_array_index(listing.rows, struct row, i));
    g_array_unref(listing.rows);
    return engine->membership->commons->flush(engine->membership->commons, error);
}

struct tally {
    struct catalog *catalog;
    GHashTable *live; /* Counts, by version. */
};

static void add_live(void *context, struct bytes process, uint32_t number, uint64_t live) {
    struct tally *tally = context;
    struct version *version = catalog_version(tally->catalog, process, number);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): how GLib holds numbers. */
    g_hash_table_insert(tally->live, version,
                        GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(tally->live, version)) + live));
}

static void add_row(void *tally, const struct row *row) {
    add_live(tally, path_process(row->path), row->version, 1);
}

static int compare_versions(const void *left, const void *right) {
    const struct version *a = *(struct version *const *)left, *b = *(struct version *const *)right;
    int order = bytes_compare(a->process->name, b->process->name);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

static void pack_version(struct buffer *out, const struct version *version, uint64_t live) {
    bool automatic = version->traits & TRAIT_UPGRADE_AUTO;
    pack_map(out, 6 + automatic);
    pack_text(out, "process");
    pack_string(out, version->process->name);
    pack_text(out, "version");
    pack_uint32(out, version->number);
    pack_text(out, "current");
    pack_flag(out, version == version->process->current);
    pack_text(out, "deployed");
    pack_double(out, (double)version->deployed_ms / 1000);
    pack_text(out, "file");
    pack_text(out, version->file);
    pack_text(out, "live");
    pack_uint64(out, live);
    if (automatic) pack_text(out, "auto");
    if (automatic) pack_true(out);
}

int engine_versions(struct engine *engine, struct bytes name, struct buffer *out, struct error *error) {
    struct catalog *catalog = &engine->catalog;
    if (name.size && !catalog_version(catalog, name, 0)) return catalog_missing(name, 0, error);
    struct tally tally = {catalog, g_hash_table_new(NULL, NULL)};
    GPtrArray *versions = g_ptr_array_new();
    struct row_filter all = {.process = name, .statuses = ALL_INSTANCES};
    int rc = take_whole_census(engine, &all, add_row, &tally, error);
    if (rc == 0) rc = engine->options.store->count(engine->options.store, add_live, &tally, error);
    for (size_t i = 0; i < CATALOG_BUCKETS; i++) {
        for (struct process *process = catalog->buckets[i]; process; process = process->next) {
            if (name.size && !bytes_equal(name, process->name)) continue;
            if (process->newest && process->newest->built_in) continue;
            for (struct version *version = process->newest; version; version = version->older)
                g_ptr_array_add(versions, version);
        }
    }
    g_ptr_array_sort(versions, compare_versions);
    if (rc == 0) pack_array(out, versions->len);
    for (guint i = 0; rc == 0 && i < versions->len; i++)
        pack_version(out, versions->pdata[i],
                     GPOINTER_TO_SIZE(g_hash_table_lookup(tally.live, versions->pdata[i])));
    g_ptr_array_unref(versions);
    g_hash_table_unref(tally.live);
    return rc;
}
