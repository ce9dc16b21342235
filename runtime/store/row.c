#include "store/row.h"

#include <assert.h>

#include "base/hash.h"
#include "base/pack.h"
#include "base/path.h"
#include "base/record.h"

enum { ROW_FIELDS = 11, PAGE_ROWS = 4096 };
/* These share the field of the change, and are never stored. */
enum { CHANGE_BITS = 3, ASTRAY_BIT = 4, STORE_UNIT = 8 };

const char *status_name(enum status status) {
    static const char *const names[] = {"running",   "suspended",  "stalled", "ending", "completed", "failed",
                                        "cancelled", "terminated", "lost",    "hangup", "forward",   "shadow",
                                        "key",       "totals",     "page",    "faults", "outbox"};
    assert(status < COUNT_OF(names));
    return names[status];
}

/* Its own inverse. Most times are "never", which so packs into one byte. */
static uint64_t before_never(uint64_t time_ms) { return (uint64_t)NEVER_MS - time_ms; }

size_t row_pack_begin(struct buffer *out, const struct row *row) {
    pack_array(out, ROW_FIELDS);
    pack_string(out, row->path);
    PACK_NUMBERS(out, row->scope, row->partition,
                 row->change | row->astray * ASTRAY_BIT | row->store * STORE_UNIT, row->incarnation,
                 row->version, row->status, row->faults, before_never((uint64_t)row->wake_ms),
                 before_never((uint64_t)row->expire_ms));
    return pack_open(out);
}

void row_pack_end(struct buffer *out, size_t mark) {
    assert(out->size - mark <= UINT32_MAX);
    pack_close_blob(out, mark);
}

void row_pack(struct buffer *out, const struct row *row) {
    size_t mark = row_pack_begin(out, row);
    buffer_add(out, row->body);
    row_pack_end(out, mark);
}

void row_gather(void *buffer, const struct row *row) { row_pack_end(buffer, row_pack_begin(buffer, row)); }

void row_visit_with(struct row row, struct bytes body, row_visitor visit, void *context) {
    row.change = ROW_REPLACE;
    row.body = body;
    visit(context, &row);
}

int row_load_many(struct store *store, const struct row *keys, size_t count, row_visitor visit, void *context,
                  struct error *error) {
    if (store->load_many) return store->load_many(store, keys, count, visit, context, error);
    int rc = 0;
    for (size_t i = 0; i < count && !rc; i++)
        rc = store->load(store, keys[i].path, keys[i].scope, visit, context, error);
    return rc;
}

int row_load_as_many(struct store *store, struct bytes path, uint32_t scope, row_visitor visit, void *context,
                     struct error *error) {
    return store->load_many(store, &(struct row){.path = path, .scope = scope}, 1, visit, context, error);
}

bool row_unpack(struct bytes *input, struct row *row) {
    struct record record;
    if (!record_read(&record, input)) return false;
    row->path = record_bytes(&record);
    row->scope = (uint32_t)record_number(&record);
    row->partition = (uint32_t)record_number(&record);
    uint64_t change = record_number(&record);
    row->change = (enum row_change)(change & CHANGE_BITS);
    row->astray = change & ASTRAY_BIT;
    row->store = (uint8_t)(change / STORE_UNIT);
    row->incarnation = record_number(&record);
    row->version = (uint32_t)record_number(&record);
    row->status = (enum status)record_number(&record);
    row->faults = (uint32_t)record_number(&record);
    row->wake_ms = (int64_t)before_never(record_number(&record));
    row->expire_ms = (int64_t)before_never(record_number(&record));
    row->body = record_bytes(&record);
    return true;
}

bool row_matches(const struct row *row, const struct row_filter *filter) {
    return (filter->statuses >> row->status & 1) && row->expire_ms > filter->now_ms &&
           (!filter->faulty || row->faults > 0) && (!filter->version || row->version == filter->version) &&
           (!filter->top.size || path_within(row->path, filter->top)) &&
           bytes_compare(row->path, filter->after) > 0 &&
           (!filter->max_depth || path_depth(row->path) <= filter->max_depth) &&
           (!filter->process.size || bytes_equal(path_process(row->path), filter->process));
}

uint64_t row_key_hash(const struct row *row) { return hash_mix(hash_bytes(row->path), row->scope); }

int row_compare_keys(const struct row *a, const struct row *b) {
    int order = bytes_compare(a->path, b->path);
    return order ? order : (a->scope > b->scope) - (a->scope < b->scope);
}

int row_compare_wakes(const struct row *a, const struct row *b) {
    if (a->wake_ms != b->wake_ms) return a->wake_ms < b->wake_ms ? -1 : 1;
    return row_compare_keys(a, b);
}

void wake_cursor_move(struct wake_cursor *cursor, const struct row *row) {
    cursor->wake_ms = row->wake_ms;
    cursor->scope = row->scope;
    cursor->path.size = 0;
    buffer_add(&cursor->path, row->path);
}

bool row_pages_next(struct row_pages *pages, struct row *row, struct error *error) {
    if (!pages->rest.size) {
        struct buffer before = pages->page; /* The filter points into it. */
        pages->page = (struct buffer){0};
        pages->filter.limit = PAGE_ROWS;
        int rc = pages->store->list(pages->store, &pages->filter, row_gather, &pages->page, error);
        pages->rest = rc ? NO_BYTES : buffer_bytes(&pages->page);
        buffer_free(&before);
    }
    bool found = row_unpack(&pages->rest, row);
    pages->filter.after = found ? row->path : NO_BYTES;
    return found;
}

void row_pages_free(struct row_pages *pages) { buffer_free(&pages->page); }
