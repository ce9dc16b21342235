#include "store/scan.h"

#include <assert.h>

#include "base/path.h"

enum { ROWS_A_TURN = 4096 };

struct listing {
    struct scan *scan;
    const struct row_filter *filter;
    size_t left;
    row_visitor visit;
    void *context;
    struct buffer parent; /* The last that was looked up, */
    size_t parent_scope;  /* and the scope that messages find it in. */
};

/* A place in the order of paths: a path and one more byte. No path holds a NUL, and '0' follows '/'. */
enum edge { JUST_AFTER = '\0', FIRST_BELOW = '/', AFTER_ALL_BELOW = '0' };

static void set_path(struct buffer *out, struct bytes path) {
    out->size = 0;
    buffer_add(out, path);
}

static void set_edge(struct buffer *out, struct bytes path, enum edge edge) {
    set_path(out, path);
    buffer_append(out, &(char){(char)edge}, 1);
}

static void seek(const struct listing *listing, struct bytes from, struct bytes before) {
    struct bytes after = listing->filter->after;
    listing->scan->seek(listing->scan, bytes_compare(after, from) > 0 ? after : from, before);
}

/* The ancestor at the filter's greatest depth, or the path itself if it is no deeper. */
static struct bytes within_depth(struct bytes path, unsigned max_depth) {
    size_t size = max_depth ? 0 : path.size;
    for (unsigned depth = 0; depth < max_depth && size < path.size; depth++) size = path_descend(path, size);
    return (struct bytes){path.data, size};
}

static bool is_forwarded(struct scan *scan, struct bytes path, size_t scope) {
    return scan->is_forward(scan, &(struct row){.path = path, .scope = (uint32_t)scope});
}

/* A name that is spawned again in another place leaves records behind that no message can reach. */
static bool is_left_behind(struct listing *listing, const struct row *row) {
    struct bytes parent = path_parent(row->path);
    if (status_is_live(row->status) || row->status == STATUS_FAULTS) return false;
    if (parent.size == 0 || listing->filter->raw) return false;
    if (!bytes_equal(parent, buffer_bytes(&listing->parent))) {
        set_path(&listing->parent, parent);
        for (size_t size = listing->parent_scope = path_descend(parent, 0); size < parent.size;) {
            size = path_descend(parent, size);
            if (is_forwarded(listing->scan, (struct bytes){parent.data, size}, listing->parent_scope))
                listing->parent_scope = size;
        }
    }
    return row->scope != listing->parent_scope &&
           (row->scope != row->path.size || !is_forwarded(listing->scan, row->path, listing->parent_scope));
}

static void list_range(struct listing *listing, struct bytes from, struct bytes before) {
    struct scan *scan = listing->scan;
    struct buffer resume = {0}, previous = {0};
    const struct row *row;
    seek(listing, from, before);
    for (size_t seen = 0; (listing->left || listing->filter->raw) && (row = scan->next(scan)); seen++) {
        struct bytes path = row->path, ancestor = within_depth(path, listing->filter->max_depth);
        bool is_another = !bytes_equal(path, buffer_bytes(&previous));
        if (bytes_compare(path, before) >= 0 || (is_another && !listing->left)) break;
        /* Rows with one path stay in one turn, since the scan goes on by path alone. */
        if (scan->give_way && seen >= ROWS_A_TURN && is_another) {
            set_path(&resume, path);
            scan->give_way(scan);
            seek(listing, buffer_bytes(&resume), before);
            seen = 0;
            continue;
        }
        set_path(&previous, path);
        if (ancestor.size < path.size) { /* Jump over a subtree that is too deep. */
            set_edge(&resume, ancestor, AFTER_ALL_BELOW);
            seek(listing, buffer_bytes(&resume), before);
        } else if (row_matches(row, listing->filter) && !is_left_behind(listing, row)) {
            row_visit_with(*row, NO_BYTES, listing->visit, listing->context);
            listing->left -= listing->left > 0;
        }
    }
    buffer_free(&previous);
    buffer_free(&resume);
}

enum status scan_unusual_status(const struct row_filter *filter) {
    enum {
        UNUSUAL = 1 << STATUS_SUSPENDED | 1 << STATUS_ENDING | 1 << STATUS_FAILED | 1 << STATUS_CANCELLED |
                  1 << STATUS_TERMINATED | 1 << STATUS_LOST
    };
    _Static_assert(UNUSUAL == 490, "SCAN_UNUSUAL spells it out");
    bool is_one = (filter->statuses & UNUSUAL) && __builtin_popcount(filter->statuses) == 1;
    return is_one ? (enum status)__builtin_ctz(filter->statuses) : 0;
}

void scan_list(struct scan *scan, const struct row_filter *filter, row_visitor visit, void *context) {
    struct listing listing = {scan, filter, filter->limit ? filter->limit : SIZE_MAX, visit,
                              .context = context};
    struct buffer from = {0}, before = {0};
    /* Two ranges, since "/a-b" and all below it lie between "/a" and "/a/b". */
    set_edge(&before, filter->top, JUST_AFTER);
    list_range(&listing, filter->top, buffer_bytes(&before));
    set_edge(&from, filter->top, FIRST_BELOW);
    set_edge(&before, filter->top, AFTER_ALL_BELOW);
    list_range(&listing, buffer_bytes(&from), buffer_bytes(&before));
    buffer_free(&from);
    buffer_free(&before);
    buffer_free(&listing.parent);
}

struct row scan_wake_start(const struct wake_cursor *cursor) {
    /* An empty path is before all, also before 1970. */
    return (struct row){.path = bytes_own(buffer_bytes(&cursor->path)),
                        .scope = cursor->scope,
                        .wake_ms = cursor->path.size || cursor->wake_ms ? cursor->wake_ms : INT64_MIN};
}

struct layers {
    struct scan *table; /* Under all overlays. */
    const struct overlay *const *overlays;
    size_t count;
};

/* The next row of a layer that no newer one has changed, or NULL. */
static const struct row *next_unchanged(const struct layers *layers, size_t layer, const struct row *row) {
    for (;;) {
        row = layer < layers->count ? overlay_next_wake(layers->overlays[layer], row)
                                    : layers->table->next(layers->table);
        size_t newer = 0;
        while (row && newer < layer && !overlay_find(layers->overlays[newer], row)) newer++;
        if (!row || newer == layer) return row;
    }
}

int64_t scan_due(struct scan *scan, const struct overlay *const *overlays, size_t overlay_count,
                 struct wake_cursor *cursor, int64_t until_ms, size_t limit, row_visitor visit,
                 void *context) {
    assert(overlay_count <= SCAN_MOST_OVERLAYS);
    struct layers layers = {scan, overlays, overlay_count};
    struct row start = scan_wake_start(cursor);
    const struct row *heads[SCAN_MOST_OVERLAYS + 1] = {0};
    for (size_t i = 0; i <= overlay_count; i++) heads[i] = next_unchanged(&layers, i, &start);
    free((char *)start.path.data);
    for (;; limit--) {
        size_t first = 0;
        for (size_t i = 1; i <= overlay_count; i++)
            if (heads[i] && (!heads[first] || row_compare_wakes(heads[i], heads[first]) < 0)) first = i;
        const struct row *next = heads[first];
        if (!next) return NEVER_MS;
        if (next->wake_ms > until_ms || limit == 0) return next->wake_ms;
        row_visit_with(*next, NO_BYTES, visit, context);
        wake_cursor_move(cursor, next);
        heads[first] = next_unchanged(&layers, first, next);
    }
}
