#include "api/chronicle.h"

#include <glib.h>

#include "api/answer.h"
#include "api/node.h"
#include "base/record.h"

enum { WATCH_LEASE_MS = 60000 };

void chronicle_open(struct chronicle *chronicle) {
    *chronicle = (struct chronicle){.lock = PTHREAD_MUTEX_INITIALIZER};
    logs_open(&chronicle->logs);
}

void chronicle_close(struct chronicle *chronicle) {
    logs_close(&chronicle->logs);
    buffer_free(&chronicle->cursors);
    pthread_mutex_destroy(&chronicle->lock);
}

static bool renew_watch(struct node *node, struct bytes top) {
    int64_t now_ms = engine_now_ms(node->engine);
    return watchlist_renew(&node->watchlist, top, now_ms,
                           node->settings.virtual_time ? NEVER_MS : now_ms + WATCH_LEASE_MS);
}

/* The question is a record of the path to watch, and the cursors. The answer is a record of this node's new
 * cursor and whether nothing is missing, and a list of entries. */
void chronicle_answer(struct node *node, bool of_changes, struct bytes question, struct buffer *out) {
    struct logs *logs = of_changes ? &node->changes : &node->logs;
    struct logs_filter filter = {.top = NO_BYTES, .follows = true};
    struct record record;
    record_read(&record, &question);
    bool was_watched = !of_changes || renew_watch(node, record_bytes(&record));
    while (record_read(&record, &question))
        if (record_number(&record) == engine_run(node->engine)) filter.after = record_number(&record);
    struct logs_span span = logs_span(logs);
    filter.limit = span.next - MAX(span.first, filter.after + 1);
    pack_array(out, 3);
    pack_uint64(out, engine_run(node->engine));
    pack_uint64(out, span.next - 1);
    pack_flag(out, was_watched && filter.after + 1 >= span.first);
    logs_read(logs, &filter, out);
}

struct fetched {
    struct buffer packed;
    struct tree entries;
    char *node;
};

struct fetch {
    GPtrArray *answers;
    struct buffer cursors;
    bool whole;
};

static void free_fetched(void *pointer) {
    struct fetched *fetched = pointer;
    tree_free(&fetched->entries);
    buffer_free(&fetched->packed);
    g_free(fetched->node);
    free(fetched);
}

static void take_answer(void *context, const char *node, struct bytes answer) {
    struct fetch *fetch = context;
    struct fetched *fetched = memory_zeroed(sizeof *fetched);
    struct bytes entries = answer;
    struct record record;
    record_read(&record, &entries);
    buffer_append(&fetch->cursors, answer.data, answer.size - entries.size);
    record.next = 2;
    fetch->whole &= record_number(&record) != 0;
    buffer_add(&fetched->packed, entries);
    fetched->entries = answer_parse(buffer_bytes(&fetched->packed));
    fetched->node = g_strdup(node);
    g_ptr_array_add(fetch->answers, fetched);
}

/* Each node's stay in their order, and the earliest of their firsts goes next. */
static void merge(struct logs *logs, GPtrArray *answers) {
    uint32_t *taken = g_new0(uint32_t, answers->len);
    for (;;) {
        const msgpack_object *next = NULL;
        guint from = 0;
        for (guint i = 0; i < answers->len; i++) {
            msgpack_object_array list = answer_list(&((struct fetched *)answers->pdata[i])->entries.root);
            if (taken[i] == list.size || (next && logs_time_ms(&list.ptr[taken[i]]) >= logs_time_ms(next)))
                continue;
            next = &list.ptr[taken[i]];
            from = i;
        }
        if (!next) break;
        logs_adopt(logs, next, ((struct fetched *)answers->pdata[from])->node);
        taken[from]++;
    }
    g_free(taken);
}

static int update(struct node *node, struct chronicle *chronicle, struct bytes top, bool *whole,
                  struct error *error) {
    bool of_changes = chronicle == &node->all_changes;
    struct fetch fetch = {.answers = g_ptr_array_new_with_free_func(free_fetched), .whole = true};
    struct buffer question = {0}, own = {0};
    pthread_mutex_lock(&chronicle->lock);
    pack_array(&question, 1);
    pack_string(&question, top);
    buffer_add(&question, buffer_bytes(&chronicle->cursors));
    int rc = engine_hail(node->engine, bytes_of(of_changes ? HAIL_CHANGES : HAIL_LOGS),
                         buffer_bytes(&question), take_answer, &fetch, error);
    /* After a failure the others' cursors stay. */
    for (struct bytes rest = buffer_bytes(&chronicle->cursors), before = rest; rc && rest.size;
         before = rest) {
        struct record record;
        record_read(&record, &rest);
        if (record_number(&record) != engine_run(node->engine))
            buffer_append(&fetch.cursors, before.data, before.size - rest.size);
    }
    chronicle_answer(node, of_changes, buffer_bytes(&question), &own);
    take_answer(&fetch, engine_name(node->engine), buffer_bytes(&own));
    merge(&chronicle->logs, fetch.answers);
    buffer_free(&chronicle->cursors);
    chronicle->cursors = fetch.cursors;
    pthread_mutex_unlock(&chronicle->lock);
    *whole = fetch.whole;
    g_ptr_array_unref(fetch.answers);
    buffer_free(&question);
    buffer_free(&own);
    return rc;
}

struct logs *chronicle_logs(struct node *node) {
    if (!node->store->commons) return &node->logs;
    struct error ignored; /* Its own logs are most wanted just when the rest are out of reach. */
    bool whole;
    update(node, &node->all_logs, NO_BYTES, &whole, &ignored);
    return &node->all_logs.logs;
}

int chronicle_changes(struct node *node, struct bytes top, struct logs **changes, bool *whole,
                      struct error *error) {
    *changes = node->store->commons ? &node->all_changes.logs : &node->changes;
    if (node->store->commons) return update(node, &node->all_changes, top, whole, error);
    *whole = renew_watch(node, top);
    return 0;
}
