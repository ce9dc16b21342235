#include "api/queue_figures.h"

#include <glib.h>
#include <semaphore.h>

#include "api/answer.h"
#include "api/composite.h"
#include "base/path.h"

enum { PAGE_ROWS = 512 };

struct search {
    struct bytes start; /* Of every path that is wanted. */
    struct buffer last;
    size_t seen, limit;
    GPtrArray *paths;
};

static void consider(void *context, const struct row *row) {
    struct search *search = context;
    struct bytes process = path_process(row->path), start = search->start;
    if (row->path.size < start.size || memcmp(row->path.data, start.data, start.size) != 0) return;
    search->seen++;
    search->last.size = 0;
    buffer_add(&search->last, row->path);
    if (!bytes_equal(process, BYTES("queue")) && !bytes_equal(process, BYTES("topic"))) return;
    if (status_is_live(row->status) && search->paths->len < search->limit)
        g_ptr_array_add(search->paths, bytes_copy(row->path));
}

static int find(struct node *node, struct search *search, struct bytes top, struct bytes start,
                struct bytes after, struct error *error) {
    struct buffer from = {0};
    buffer_add(&from, bytes_compare(after, start) > 0 ? after : start);
    search->start = start;
    int rc;
    do {
        search->seen = 0;
        struct row_filter filter = {
            .top = top, .process = NO_BYTES, .after = buffer_bytes(&from), .limit = PAGE_ROWS};
        rc = engine_list(node->engine, &filter, consider, search, error);
        from.size = 0;
        buffer_add(&from, buffer_bytes(&search->last));
    } while (!rc && search->seen == PAGE_ROWS && search->paths->len < search->limit);
    buffer_free(&from);
    return rc;
}

struct inspection {
    sem_t *answered;
    struct buffer answer;
};

static void on_inspected(void *context, bool ok, struct bytes value) {
    struct inspection *inspection = context;
    if (ok) buffer_add(&inspection->answer, value);
    sem_post(inspection->answered);
}

/* False if it has ended meanwhile. */
static bool pack_queue(struct buffer *out, struct bytes inspected) {
    static const char *const kept[] = {"path", "process", "status"};
    struct tree tree = answer_parse(inspected);
    const msgpack_object *state = tree_get(&tree.root, "state");
    bool lives = tree_get(state, "consumers") != NULL;
    if (lives) {
        size_t mark = pack_open(out);
        for (size_t i = 0; i < COUNT_OF(kept); i++)
            answer_put_text(out, kept[i], answer_text(&tree.root, kept[i]));
        pack_close_map(out, mark, COUNT_OF(kept) + answer_copy_fields(out, state, NULL));
    }
    tree_free(&tree);
    return lives;
}

/* All at once, since on a busy node each answer waits for a commit. */
static void inspect_all(struct node *node, const GPtrArray *paths, struct buffer *out) {
    struct inspection *all = memory_zeroed(paths->len * sizeof *all);
    sem_t answered;
    sem_init(&answered, 0, 0);
    for (guint i = 0; i < paths->len; i++) {
        all[i].answered = &answered;
        engine_ask(node->engine, &(struct ask){.kind = ASK_INSPECT, .path = bytes_of(paths->pdata[i])},
                   on_inspected, &all[i]);
    }
    for (guint left = paths->len; left;) left -= sem_wait(&answered) == 0;
    sem_destroy(&answered);
    size_t mark = pack_open(out), count = 0;
    for (guint i = 0; i < paths->len; i++) {
        count += pack_queue(out, buffer_bytes(&all[i].answer));
        buffer_free(&all[i].answer);
    }
    pack_close_array(out, mark, count);
    free(all);
}

int queue_figures_pack(struct node *node, struct bytes top, struct bytes after, size_t limit,
                       struct buffer *out, struct error *error) {
    struct search search = {.limit = limit, .paths = g_ptr_array_new_with_free_func(free)};
    int rc = find(node, &search, top, top.size ? NO_BYTES : BYTES("/queue:"), after, error);
    if (!rc && !top.size) rc = find(node, &search, top, BYTES("/topic:"), after, error);
    if (!rc) inspect_all(node, search.paths, out);
    g_ptr_array_unref(search.paths);
    buffer_free(&search.last);
    return rc;
}

int queue_figures_list(struct node *node, const struct arguments *arguments, struct buffer *out,
                       struct error *error) {
    return queue_figures_pack(node, arguments->path.text,
                              arguments->after.given ? arguments->after.text : NO_BYTES,
                              (size_t)arguments->limit.number, out, error);
}
