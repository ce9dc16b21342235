/* The answer of `why`. */
#include "api/render_parts.h"

enum { MOST_NAMED = 3 };

static void add_awaited(struct buffer *out, const msgpack_object *wait) {
    if (wait->type == MSGPACK_OBJECT_STR) {
        text_safe(out, tree_text(wait));
        return;
    }
    add_field(out, "the ", wait, "kind");
    add_field(out, answer_is(wait, "kind", "http") ? " call " : " ", wait, "name");
    add_field(out, ", try ", wait, "try");
    add_time(out, " at ", wait, "until");
    if (answer_is(wait, "kind", "http")) add_field(out, ", after: ", wait, "trouble");
    const char *relation = answer_is(wait, "kind", "call")           ? " to "
                           : answer_is(wait, "kind", "conversation") ? " with "
                                                                     : " of ";
    add_field(out, relation, wait, "path");
}

static void add_all_awaited(struct buffer *out, const char *before, const char *between,
                            const msgpack_object *list) {
    msgpack_object_array waits = answer_list(list);
    for (uint32_t i = 0; i < waits.size && i < MOST_NAMED; i++) {
        add(out, i ? between : before);
        add_awaited(out, &waits.ptr[i]);
    }
    if (waits.size > MOST_NAMED) buffer_printf(out, "%sothers", between);
}

static void add_task(struct buffer *out, const msgpack_object *task) {
    static const char *const phrases[][2] = {{"sleep", " sleeps"},
                                             {"condition", " waits for a condition"},
                                             {"turn", " waits for the turn"},
                                             {"ending", " waits for the instance to end"}};
    add(out, tree_flag(tree_get(task, "undoing")) ? "  an undo of " : "  ");
    text_field(out, task, "kind");
    add_field(out, " ", task, "name");
    add_field(out, " at ", task, "where");
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (answer_is(task, "waits", phrases[i][0])) add(out, phrases[i][1]);
    add_all_awaited(out, " waits for ", answer_is(task, "waits", "any") ? " or " : " and ",
                    tree_get(task, "on"));
    add_time(out, " until ", task, "until");
    add(out, "\n");
}

static void add_link(struct buffer *out, const msgpack_object *link, bool same_instance) {
    if (!same_instance) {
        text_field(out, link, "path");
        add_field(out, " v", link, "version");
        add_field(out, " ", link, "status");
        int64_t mail = tree_integer(tree_get(link, "mail"), 0);
        if (mail) buffer_printf(out, ", %" PRId64 " in its mail", mail);
        add(out, "\n");
    }
    size_t size = out->size;
    if (tree_get(link, "error")) {
        add(out, "  ");
        render_add_error(out, tree_get(link, "error"), answer_text(link, "path"));
    } else if (tree_get(link, "kind")) {
        add_task(out, link);
        return;
    } else {
        add_all_awaited(out, "  waits for the end of ", " and ", tree_get(link, "children"));
        add_all_awaited(out, "  is held back by the full mail of ", " and ", tree_get(link, "held_by"));
        if (out->size == size) add_time(out, "  has a timer at ", link, "next_timer");
    }
    if (out->size > size) add(out, "\n");
}

void render_why(struct buffer *out, const msgpack_object *answer) {
    msgpack_object_array chain = answer_list(tree_get(answer, "chain"));
    msgpack_object_array others = answer_list(tree_get(answer, "others"));
    for (uint32_t i = 0; i < chain.size; i++) {
        const msgpack_object *link = &chain.ptr[i];
        add_link(out, link, i && bytes_equal(answer_text(link, "path"), answer_text(link - 1, "path")));
    }
    add_field(out, "cause: ", tree_get(answer, "cause"), "message");
    add(out, "\n");
    if (others.size) {
        add_field(out, "also waiting in ", answer, "path");
        add(out, ":\n");
    }
    for (uint32_t i = 0; i < others.size; i++) add_task(out, &others.ptr[i]);
    if (!tree_flag(tree_get(answer, "complete"))) add(out, "There were too many waits to follow them all.\n");
}
