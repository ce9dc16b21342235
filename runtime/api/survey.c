/* The operations that look over many instances: list, tree, faults and logs. */
#include <glib.h>

#include "api/answer.h"
#include "api/arguments.h"
#include "api/composite.h"
#include "base/path.h"
#include "base/text.h"

struct found {
    struct bytes path;
    uint32_t version;
    enum status status;
    uint32_t scope;
    int64_t expire_ms;
};

struct page {
    GArray *rows;
    GStringChunk *paths;
};

static void page_add(void *context, const struct row *row) {
    struct page *page = context;
    const char *path = g_string_chunk_insert_len(page->paths, row->path.data, (gssize)row->path.size);
    struct found found = {{path, row->path.size}, row->version, row->status, row->scope, row->expire_ms};
    g_array_append_val(page->rows, found);
}

static struct found *page_row(const struct page *page, size_t index) {
    return &g_array_index(page->rows, struct found, index);
}

static void page_free(struct page *page) {
    g_array_unref(page->rows);
    g_string_chunk_free(page->paths);
}

/* The caller frees the page, also after an error. */
static int page_read(struct page *page, struct node *node, const struct row_filter *filter,
                     struct error *error) {
    *page = (struct page){g_array_new(FALSE, FALSE, sizeof(struct found)), g_string_chunk_new(4096)};
    return engine_list(node->engine, filter, page_add, page, error);
}

static struct row_filter filter_of(const struct arguments *arguments) {
    struct bytes top = arguments->path.text;
    unsigned depth = (unsigned)arguments->depth.number;
    return (struct row_filter){
        .top = top,
        .max_depth = depth ? depth + (top.size ? path_depth(top) : 0) : 0,
        .process = arguments->process.given ? arguments->process.text : NO_BYTES,
        .version = (uint32_t)arguments->version.number,
        .statuses = arguments->status.given ? (uint32_t)arguments->status.number : ARGUMENTS_ALL_STATUSES,
        .after = arguments->after.given ? arguments->after.text : NO_BYTES,
        .limit = (size_t)arguments->limit.number,
    };
}

static void pack_found(struct buffer *out, const struct found *found, size_t more_pairs) {
    pack_map(out, 4 + more_pairs);
    answer_put_text(out, "path", found->path);
    answer_put_text(out, "process", path_process(found->path));
    answer_put_integer(out, "version", found->version);
    answer_put_text(out, "status", bytes_of(status_name(found->status)));
}

/* The store cannot look for a text, so it is asked for this many rows at a time until enough have it. */
enum { SEARCH_ROWS = 16384 };

struct listing {
    char *spellings[2]; /* Of the text: as it was given, and as an id would hold it. */
    struct buffer *out, last;
    size_t seen, found, limit;
};

static void list_row(void *context, const struct row *row) {
    struct listing *listing = context;
    listing->seen++;
    listing->last.size = 0;
    buffer_add(&listing->last, row->path);
    *buffer_reserve(&listing->last, 1) = '\0';
    const char *path = listing->last.data;
    if (listing->found == listing->limit) return;
    if (!strcasestr(path, listing->spellings[0]) && !strcasestr(path, listing->spellings[1])) return;
    pack_found(listing->out,
               &(struct found){.path = row->path, .version = row->version, .status = row->status}, 0);
    listing->found++;
}

int survey_list(struct node *node, const struct arguments *arguments, struct buffer *out,
                struct error *error) {
    struct bytes text = arguments->name.given ? arguments->name.text : NO_BYTES;
    struct buffer escaped = {0}, after = {0};
    path_escape(text, &escaped);
    if (memchr(text.data, '\0', text.size)) text = buffer_bytes(&escaped); /* Or it would end there. */
    struct row_filter filter = filter_of(arguments);
    struct listing listing = {
        {bytes_copy(text), bytes_copy(buffer_bytes(&escaped))}, out, .limit = filter.limit};
    if (text.size) filter.limit = SEARCH_ROWS;
    size_t mark = pack_open(out);
    int rc;
    do {
        listing.seen = after.size = 0;
        if (listing.last.size) {
            buffer_add(&after, buffer_bytes(&listing.last));
            filter.after = buffer_bytes(&after);
        }
        rc = engine_list(node->engine, &filter, list_row, &listing, error);
    } while (!rc && listing.seen == filter.limit && listing.found < listing.limit);
    pack_close_array(out, mark, listing.found);
    free(listing.spellings[0]);
    free(listing.spellings[1]);
    buffer_free(&listing.last);
    buffer_free(&escaped);
    buffer_free(&after);
    return rc;
}

/* In byte order "/a-b" comes between "/a" and "/a/b". Here nothing does, and "/a:9" precedes "/a:10". */
static int compare_in_tree(const void *left, const void *right) {
    struct bytes a = ((const struct found *)left)->path, b = ((const struct found *)right)->path;
    for (size_t at = 0;;) {
        if (at == a.size || at == b.size) return (a.size > b.size) - (a.size < b.size);
        size_t a_end = path_descend(a, at), b_end = path_descend(b, at);
        struct bytes a_top = {a.data, a_end}, b_top = {b.data, b_end};
        int order = bytes_compare(path_process(a_top), path_process(b_top));
        if (!order) order = (a_end > b_end) - (a_end < b_end);
        if (!order) order = bytes_compare(path_id(a_top), path_id(b_top));
        if (order) return order;
        at = a_end;
    }
}

/* A record may outlast its parent's; it then shows under the nearest ancestor that is left. */
static void pack_children(struct buffer *out, const struct page *page, size_t *next, struct bytes parent) {
    pack_text(out, "children");
    size_t mark = pack_open(out), count = 0;
    for (; *next < page->rows->len && path_within(page_row(page, *next)->path, parent); count++) {
        const struct found *child = page_row(page, (*next)++);
        pack_found(out, child, 1);
        pack_children(out, page, next, child->path);
    }
    pack_close_array(out, mark, count);
}

static void pack_tree(struct buffer *out, struct page *page, struct bytes top, size_t limit) {
    bool more = page->rows->len > limit;
    if (more) g_array_set_size(page->rows, (guint)limit);
    g_array_sort(page->rows, compare_in_tree);
    size_t next = 0;
    if (page->rows->len && bytes_equal(page_row(page, 0)->path, top)) {
        pack_found(out, page_row(page, next++), 1 + (size_t)more);
    } else {
        pack_map(out, 2 + (size_t)more);
        answer_put_text(out, "path", top.size ? top : BYTES("/"));
    }
    pack_children(out, page, &next, top);
    if (!more) return;
    pack_text(out, "more");
    pack_true(out);
}

int survey_tree(struct node *node, const struct arguments *arguments, struct buffer *out,
                struct error *error) {
    struct row_filter filter = filter_of(arguments);
    size_t limit = filter.limit++;
    struct page page;
    int rc = page_read(&page, node, &filter, error);
    if (rc == 0 && filter.top.size && page.rows->len == 0)
        rc = error_set(error, STEMMA_NOT_FOUND, "there is no instance at %.*s", BYTES_ARGS(filter.top));
    if (rc == 0) pack_tree(out, &page, filter.top, limit);
    page_free(&page);
    return rc;
}

static void copy_body(void *out, const struct row *row) { buffer_add(out, row->body); }

static int add_faults(struct node *node, const struct found *found, struct buffer *out, size_t *count,
                      struct error *error) {
    struct buffer packed = {0};
    bool is_left = found->status == STATUS_FAULTS;
    int rc = is_left ? node->store->load(node->store, found->path, found->scope, copy_body, &packed, error)
                     : operation_ask(node, ASK_FAULTS, found->path, &packed, NULL, error);
    if (rc == 0) {
        double oldest = (double)(engine_now_ms(node->engine) - node->settings.limits.fault_keep_ms) / 1000;
        struct bytes faults = buffer_bytes(&packed);
        for (packed_head(&faults); faults.size;) {
            msgpack_object fault = packed_take(&faults), time = packed_get(packed_unfold(&fault), "time");
            if (text_number(&time) <= oldest) continue;
            packed_put(out, &fault);
            ++*count;
        }
    }
    buffer_free(&packed);
    return rc == STEMMA_NOT_FOUND ? 0 : rc; /* It may have gone since it was listed. */
}

/* A path may have a row for each of its lives, and the earlier expire first. */
static int compare_lives(const void *left, const void *right) {
    const struct found *a = left, *b = right;
    int order = bytes_compare(a->path, b->path);
    return order ? order : (a->expire_ms > b->expire_ms) - (a->expire_ms < b->expire_ms);
}

static size_t rows_of_first_paths(const struct page *page, size_t paths) {
    size_t rows = 0;
    for (; rows < page->rows->len; rows++) {
        bool is_new = rows == 0 || !bytes_equal(page_row(page, rows - 1)->path, page_row(page, rows)->path);
        if (is_new && paths-- == 0) break;
    }
    return rows;
}

int survey_faults(struct node *node, const struct arguments *arguments, struct buffer *out,
                  struct error *error) {
    struct row_filter filter = filter_of(arguments);
    size_t paths = filter.limit++;
    filter.faulty = true;
    struct page page;
    int rc;
    while ((rc = page_read(&page, node, &filter, error)) == 0 &&
           rows_of_first_paths(&page, paths) == filter.limit) {
        page_free(&page);
        filter.limit *= 2;
    }
    g_array_sort(page.rows, compare_lives);
    size_t mark = pack_open(out), count = 0, rows = rows_of_first_paths(&page, paths);
    for (size_t i = 0; i < rows && !rc; i++) rc = add_faults(node, page_row(&page, i), out, &count, error);
    pack_close_array(out, mark, count);
    page_free(&page);
    return rc;
}

int survey_logs(struct node *node, const struct arguments *arguments, struct buffer *out,
                struct error *error) {
    (void)error;
    struct logs_filter filter = {.top = arguments->path.text,
                                 .level = (enum log_level)arguments->level.number,
                                 .follows = arguments->after.given,
                                 .after = (uint64_t)arguments->after.number,
                                 .limit = (size_t)arguments->limit.number};
    logs_read(chronicle_logs(node), &filter, out);
    return 0;
}
