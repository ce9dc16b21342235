/* `watch`. While a path is on the watchlist, the cores' notices about it gather in the node's `changes`, from
 * which a client reads at its own pace. So it holds no thread, and a slow one costs no memory. */
#include "api/answer.h"
#include "api/composite.h"

static bool has_ended(struct bytes status) {
    for (enum status live = 0; status_is_live(live); live++)
        if (bytes_equal(status, bytes_of(status_name(live)))) return false;
    return true;
}

/* Leaves room for `more` pairs. */
static void pack_head(struct buffer *out, struct node *node, struct bytes top, uint64_t sequence,
                      size_t more) {
    pack_map(out, 3 + more);
    answer_put_integer(out, "sequence", (int64_t)sequence);
    pack_text(out, "time");
    pack_double(out, (double)engine_now_ms(node->engine) / 1000);
    answer_put_text(out, "path", top.size ? top : BYTES("/"));
}

static void pack_note(struct buffer *out, struct node *node, struct bytes top, uint64_t sequence,
                      const char *note) {
    pack_head(out, node, top, sequence, 1);
    answer_put_text(out, "note", bytes_of(note));
}

static void pack_status(struct buffer *out, struct bytes status, bool is_last) {
    answer_put_text(out, "status", status);
    if (!is_last) return;
    pack_text(out, "last");
    pack_true(out);
}

static int pack_present(struct buffer *out, struct node *node, struct bytes top, uint64_t sequence,
                        struct error *error) {
    struct buffer packed = {0};
    struct tree waits;
    int rc = top.size ? operation_ask(node, ASK_WAITS, top, &packed, &waits, error) : STEMMA_NOT_FOUND;
    if (rc == STEMMA_NOT_FOUND)
        pack_note(out, node, top, sequence,
                  top.size ? "no instance is there yet" : "watching every instance");
    if (rc == 0) {
        struct bytes status = answer_text(&waits.root, "status");
        pack_head(out, node, top, sequence, 2 + (size_t)has_ended(status));
        answer_put_integer(out, "version", tree_integer(tree_get(&waits.root, "version"), 0));
        pack_status(out, status, has_ended(status));
        tree_free(&waits);
    }
    buffer_free(&packed);
    return rc == STEMMA_NOT_FOUND ? 0 : rc;
}

/* From the log entry that it is kept as. Returns whether it is the last. */
static bool pack_change(struct buffer *out, const msgpack_object *entry, struct bytes top) {
    static const char *const kept[] = {"sequence", "time", "path", "version"};
    const msgpack_object *step = tree_get(entry, "fields");
    struct bytes status = answer_text(entry, "text");
    bool is_last = status.size && has_ended(status) && bytes_equal(answer_text(entry, "path"), top);
    pack_map(out, COUNT_OF(kept) + 1 + is_last);
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        pack_text(out, kept[i]);
        tree_pack(out, tree_get(entry, kept[i]));
    }
    if (status.size) {
        pack_status(out, status, is_last);
    } else {
        pack_text(out, "step");
        tree_pack(out, step);
    }
    return is_last;
}

static size_t pack_changes(struct buffer *out, struct logs *changes, const struct logs_filter *filter) {
    struct buffer packed = {0};
    logs_read(changes, filter, &packed);
    struct tree entries = answer_parse(buffer_bytes(&packed));
    msgpack_object_array list = answer_list(&entries.root);
    size_t count = 0;
    while (count < list.size && !pack_change(out, &list.ptr[count++], filter->top)) continue;
    tree_free(&entries);
    buffer_free(&packed);
    return count;
}

int watch_changes(struct node *node, const struct arguments *arguments, struct buffer *out,
                  struct error *error) {
    struct bytes top = arguments->path.text;
    struct logs *changes;
    bool was_watched;
    if (chronicle_changes(node, top, &changes, &was_watched, error)) return (int)error->code;
    struct logs_span span = logs_span(changes);
    uint64_t after = (uint64_t)arguments->after.number;
    bool missed = arguments->after.given && (!was_watched || after + 1 < span.first || after >= span.next);
    /* After a gap the present status counts, for the change that was missed may have been the end. */
    if (missed || !arguments->after.given) {
        pack_array(out, 1 + (size_t)missed);
        if (missed) pack_note(out, node, top, span.next - 1, "some changes may have been missed");
        return pack_present(out, node, top, span.next - 1, error);
    }
    struct logs_filter filter = {.top = top,
                                 .level = LOG_INFO, /* Steps are below that. */
                                 .all_of_top = true,
                                 .follows = true,
                                 .after = after,
                                 .limit = (size_t)arguments->limit.number};
    size_t mark = pack_open(out);
    pack_close_array(out, mark, pack_changes(out, changes, &filter));
    return 0;
}
