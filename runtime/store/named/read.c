/* Reads, which merge the stores. */
#include "store/named/parts.h"

enum { PAGE_ROWS = 4096 };

/* Rows from several stores, each with the number of its own. */
struct pile {
    struct buffer packed;
    uint8_t store;
    size_t added;
    struct row *rows; /* These two once it is sorted. */
    size_t count;
};

static void pile_add(void *context, const struct row *found) {
    struct pile *pile = context;
    struct row row = *found;
    row.store = pile->store;
    row_pack(&pile->packed, &row);
    pile->added++;
}

static int key_order(const void *a, const void *b) { return row_compare_keys(a, b); }
static int wake_order(const void *a, const void *b) { return row_compare_wakes(a, b); }

static void pile_sort(struct pile *pile, int (*order)(const void *, const void *)) {
    struct bytes rest = buffer_bytes(&pile->packed);
    pile->rows = memory_alloc(pile->added * sizeof *pile->rows);
    while (pile->count < pile->added && row_unpack(&rest, &pile->rows[pile->count])) pile->count++;
    qsort(pile->rows, pile->count, sizeof *pile->rows, order);
}

static void pile_free(struct pile *pile) {
    buffer_free(&pile->packed);
    free(pile->rows);
}

static int load_many(struct store *store, const struct row *keys, size_t count, row_visitor visit,
                     void *context, struct error *error) {
    struct named *self = named_of(store);
    struct pile pile = {0};
    int rc = named_enter(self, error);
    /* The runtime's own rows, such as idempotency keys, are all in the main store. */
    struct row *of_trees = memory_alloc(count * sizeof *of_trees);
    size_t tree_count = 0;
    for (size_t i = 0; i < count; i++)
        if (keys[i].path.data[1] != '.') of_trees[tree_count++] = keys[i];
    for (; pile.store < self->count && pile.added < count && !rc; pile.store++)
        rc = row_load_many(self->depots[pile.store].store, pile.store ? of_trees : keys,
                           pile.store ? tree_count : count, pile_add, &pile, error);
    pile_sort(&pile, key_order);
    for (size_t i = 0; i < count && !rc; i++) {
        const struct row *row = bsearch(&keys[i], pile.rows, pile.count, sizeof *row, key_order);
        if (row) visit(context, row);
    }
    free(of_trees);
    pile_free(&pile);
    return named_leave(self, rc);
}

static int due(struct store *store, struct wake_cursor *cursor, int64_t until_ms, size_t limit,
               row_visitor visit, void *context, int64_t *next_ms, struct error *error) {
    struct named *self = named_of(store);
    struct pile pile = {0};
    int rc = named_enter(self, error);
    *next_ms = NEVER_MS;
    for (; pile.store < self->count && !rc; pile.store++) {
        struct store *each = self->depots[pile.store].store;
        struct wake_cursor own = {.wake_ms = cursor->wake_ms, .scope = cursor->scope};
        int64_t own_next_ms = NEVER_MS;
        buffer_add(&own.path, buffer_bytes(&cursor->path));
        rc = each->due(each, &own, until_ms, limit, pile_add, &pile, &own_next_ms, error);
        *next_ms = MIN(*next_ms, own_next_ms);
        buffer_free(&own.path);
    }
    pile_sort(&pile, wake_order);
    for (size_t i = 0; i < MIN(pile.count, limit) && !rc; i++) {
        visit(context, &pile.rows[i]);
        wake_cursor_move(cursor, &pile.rows[i]);
    }
    if (pile.count > limit) *next_ms = MIN(*next_ms, pile.rows[limit].wake_ms);
    pile_free(&pile);
    return named_leave(self, rc);
}

struct listing {
    struct row_filter page;
    struct buffer after;
    size_t left;
    row_visitor visit;
    void *context;
};

/* A page from each store has between them all rows before the path of the row that is a page's length in. */
static int list_page(struct named *self, struct listing *listing, struct error *error) {
    struct pile pile = {0};
    int rc = 0;
    for (; pile.store < self->count && !rc; pile.store++) {
        struct store *each = self->depots[pile.store].store;
        rc = each->list(each, &listing->page, pile_add, &pile, error);
    }
    pile_sort(&pile, key_order);
    bool is_last = pile.count < listing->page.limit;
    size_t end = is_last ? pile.count : listing->page.limit - 1;
    while (!is_last && end && bytes_equal(pile.rows[end - 1].path, pile.rows[end].path)) end--;
    for (size_t i = 0; i < end && !rc; i++) {
        bool is_twin = i && bytes_equal(pile.rows[i - 1].path, pile.rows[i].path);
        if (!listing->left && !(is_twin && listing->page.raw)) break;
        /* One that is just being moved may be seen in both. */
        if (is_twin && !listing->page.raw && pile.rows[i - 1].scope == pile.rows[i].scope) continue;
        listing->visit(listing->context, &pile.rows[i]);
        listing->left -= listing->left > 0;
    }
    if (is_last) listing->left = 0;
    if (end) {
        listing->after.size = 0;
        buffer_add(&listing->after, pile.rows[end - 1].path);
        listing->page.after = buffer_bytes(&listing->after);
    } else {
        listing->page.limit *= 2;
    }
    pile_free(&pile);
    return rc;
}

static int list(struct store *store, const struct row_filter *filter, row_visitor visit, void *context,
                struct error *error) {
    struct listing listing = {*filter, {0}, filter->limit ? filter->limit : SIZE_MAX, visit, context};
    listing.page.limit = MIN(listing.left, PAGE_ROWS) + 1;
    int rc = 0;
    while (listing.left && !rc) rc = list_page(named_of(store), &listing, error);
    buffer_free(&listing.after);
    return rc;
}

static int count(struct store *store, count_visitor visit, void *context, struct error *error) {
    int rc = 0;
    EACH_DEPOT(depot, named_of(store)) if (!rc) rc = depot->store->count(depot->store, visit, context, error);
    return rc;
}

void named_offer_reads(struct store *store) {
    store->load = row_load_as_many;
    store->load_many = load_many;
    store->list = list;
    store->due = due;
    store->count = count;
}
