#include <inttypes.h>

#include "base/pack.h"
#include "core/parts/storage.h"

#define PAGE_PROCESS ".page"
enum { NODE_PAGE_BYTES = 24 << 20 };

/* The path is in core->address. Below its owner's, so that it is in the same partition. */
static struct row row_of(struct core *core, const struct page *page, enum row_change change) {
    const struct instance *owner = page->owner;
    core->address.size = 0;
    buffer_printf(&core->address, "%.*s/" PAGE_PROCESS ":%016" PRIx64 "%016" PRIx64,
                  BYTES_ARGS(instance_path(owner)), owner->incarnation, page->number);
    return (struct row){.path = buffer_bytes(&core->address),
                        .scope = owner->scope,
                        .partition = envelope_partition(instance_path(owner), owner->scope),
                        .change = change,
                        .store = move_store_of(owner),
                        .astray = core->options.store_count && page->exists &&
                                  page->settled != core->pages.moves + 1,
                        .incarnation = owner->incarnation,
                        .status = STATUS_PAGE,
                        .wake_ms = NEVER_MS,
                        .expire_ms = NEVER_MS,
                        .body = NO_BYTES};
}

bool page_is_path(struct bytes path) { return bytes_equal(path_process(path), BYTES(PAGE_PROCESS)); }

/* A memory-only owner's pages are on no list, and so are never evicted. */
static void arrive(struct core *core, struct page *page) {
    page->state = PAGE_HERE;
    if (instance_is_durable(page->owner)) ring_append(&core->pages.here, &page->age);
}

void page_open(struct core *core, struct page *page, struct instance *owner, uint64_t number, bool stored) {
    *page = (struct page){.owner = owner, .number = number, .exists = stored};
    if (!stored) arrive(core, page);
}

void page_close(struct core *core, struct page *page) {
    struct pages *pages = &core->pages;
    if (page->age.next) {
        ring_remove(page->state == PAGE_HERE ? &pages->here : &pages->loading, &page->age);
        pages->bytes -= page->body.capacity;
    }
    if (page->changed.next) ring_remove(&pages->changed, &page->changed);
    buffer_free(&page->body);
    buffer_free(&page->starts);
    page->state = PAGE_AWAY;
}

void page_delete(struct core *core, struct page *page) {
    page_close(core, page);
    if (!page->exists) return;
    struct row row = row_of(core, page, ROW_DELETE);
    row_pack(&core->pages.loose_rows, &row);
    ledger_touch(core, page->owner);
}

bool page_fetch(struct core *core, struct page *page) {
    if (page->state != PAGE_AWAY) return page->state == PAGE_HERE;
    page->state = PAGE_LOADING;
    ring_append(&core->pages.loading, &page->age);
    pack_array(&core->loads, 2);
    pack_string(&core->loads, row_of(core, page, ROW_REPLACE).path);
    pack_uint64(&core->loads, page->owner->scope);
    return false;
}

static void note_start(struct page *page, size_t start) {
    buffer_append(&page->starts, &(uint32_t){(uint32_t)start}, sizeof(uint32_t));
}

static void add_bytes(struct core *core, struct page *page, struct bytes bytes) {
    size_t before = page->body.capacity;
    buffer_add(&page->body, bytes);
    if (page->age.next) core->pages.bytes += page->body.capacity - before;
}

static void use(struct core *core, struct page *page) {
    page->unread = false;
    if (!page->age.next || ring_last(core->pages.here) == &page->age) return;
    ring_remove(&core->pages.here, &page->age);
    ring_append(&core->pages.here, &page->age);
}

void page_append(struct core *core, struct page *page, struct bytes record) {
    note_start(page, page->body.size);
    add_bytes(core, page, record);
    if (!instance_is_durable(page->owner)) return;
    use(core, page);
    if (!page->changed.next) ring_append(&core->pages.changed, &page->changed);
    core->unsealed_bytes += record.size;
    ledger_touch(core, page->owner);
}

struct bytes page_record(struct core *core, struct page *page, size_t index) {
    const uint32_t *starts = (const uint32_t *)(void *)page->starts.data;
    size_t end = (index + 1) * sizeof *starts < page->starts.size ? starts[index + 1] : page->body.size;
    use(core, page);
    return (struct bytes){page->body.data + starts[index], end - starts[index]};
}

/* NULL if it has been closed since. */
static struct page *find_loading(struct core *core, struct bytes path) {
    for (struct link *link = core->pages.loading; link; link = ring_after(core->pages.loading, link)) {
        struct page *page = CONTAINER_OF(link, struct page, age);
        if (bytes_equal(row_of(core, page, ROW_REPLACE).path, path)) return page;
    }
    return NULL;
}

void pages_loaded(struct core *core, struct bytes path, const struct row *row) {
    struct page *page = find_loading(core, path);
    if (!page) return;
    struct bytes body = row ? row->body : NO_BYTES, rest = body;
    struct record record;
    for (size_t start = 0; record_read(&record, &rest); start = body.size - rest.size)
        note_start(page, start);
    if (!row || rest.size) {
        error_set(&core->failure, STEMMA_UNAVAILABLE, "the store is damaged at %.*s", BYTES_ARGS(path));
        return;
    }
    ring_remove(&core->pages.loading, &page->age);
    arrive(core, page);
    add_bytes(core, page, body);
    page->stored_bytes = body.size;
    page->unread = true;
    core_ready(core, page->owner);
}

void pages_seal(struct core *core, uint64_t number, struct buffer *rows) {
    buffer_add(rows, buffer_bytes(&core->pages.loose_rows));
    buffer_recycle(&core->pages.loose_rows);
    for (struct link *link; (link = ring_shift(&core->pages.changed));) {
        struct page *page = CONTAINER_OF(link, struct page, changed);
        struct row row = row_of(core, page, page->exists ? ROW_APPEND : ROW_REPLACE);
        size_t mark = row_pack_begin(rows, &row);
        buffer_append(rows, page->body.data + page->stored_bytes, page->body.size - page->stored_bytes);
        row_pack_end(rows, mark);
        page->stored_bytes = page->body.size;
        page->exists = true;
        page->settled = core->pages.moves + 1;
        page->commit = number;
    }
}

bool pages_are_crowded(const struct core *core) {
    return core->pages.bytes * core->options.workers > NODE_PAGE_BYTES;
}

void pages_evict(struct core *core, uint64_t committed) {
    for (struct link *link = core->pages.here, *next; link && pages_are_crowded(core); link = next) {
        struct page *page = CONTAINER_OF(link, struct page, age);
        next = ring_after(core->pages.here, link);
        bool awaited = page->unread && instance_has(page->owner, INSTANCE_READY);
        if (!page->changed.next && page->commit <= committed && !awaited) page_close(core, page);
    }
}
