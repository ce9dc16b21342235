/* The answers about instances. */
#include "api/render_parts.h"

static void add_instance(struct buffer *out, const msgpack_object *row) {
    text_field(out, row, "path");
    add_field(out, "\t", row, "version");
    add_field(out, "\t", row, "status");
}

void render_list(struct buffer *out, const msgpack_object *answer) {
    render_add_table(out, answer, "PATH\tVERSION\tSTATUS", "no instances", add_instance);
}

static void add_fault(struct buffer *out, const msgpack_object *row) {
    text_field(out, row, "path");
    add_field(out, "\t", row, "id");
    add_time(out, "\t", row, "time");
    add_field(out, "\t", row, "name");
    add_brief(out, " ", row, "payload");
    add_cause(out, "\t", tree_get(row, "error"));
}

void render_faults(struct buffer *out, const msgpack_object *answer) {
    render_add_table(out, answer, "PATH\tID\tTIME\tMESSAGE\tERROR", "no faults", add_fault);
}

/* What began a step and, after `between`, how it ended. */
static void add_course(struct buffer *out, const msgpack_object *row, const char *between) {
    text_field(out, row, "kind");
    add_field(out, " ", row, "name");
    add_brief(out, " ", row, "payload");
    add_cause(out, " ", tree_get(row, "error"));
    add_field(out, " from ", row, "sender");
    add_field(out, between, row, "outcome");
    add_cause(out, ", ", tree_get(row, "failure"));
}

static void add_step(struct buffer *out, const msgpack_object *row) {
    text_field(out, row, "step");
    add_time(out, "\t", row, "time");
    add(out, "\t");
    add_course(out, row, "\t");
}

void render_watch(struct buffer *out, const msgpack_object *answer) {
    msgpack_object_array changes = answer_list(answer);
    for (uint32_t i = 0; i < changes.size; i++) {
        const msgpack_object *change = &changes.ptr[i], *step = tree_get(change, "step");
        add_time(out, "", change, "time");
        add_field(out, " ", change, "path");
        add_field(out, " v", change, "version");
        add_field(out, " ", change, "status");
        add_field(out, " ", change, "note");
        add_field(out, " step ", step, "step");
        add(out, step ? ": " : "");
        add_course(out, step, " → ");
        add(out, "\n");
    }
    if (changes.size == 0) add(out, "no changes\n");
}

void render_history(struct buffer *out, const msgpack_object *answer) {
    render_add_table(out, answer, "STEP\tTIME\tWHAT\tOUTCOME", "no steps", add_step);
}

static void add_branch(struct buffer *cells, const msgpack_object *node, size_t parent_size,
                       struct buffer *stems) {
    struct bytes path = answer_text(node, "path");
    size_t skipped = parent_size && parent_size < path.size ? parent_size + 1 : 0;
    text_safe(cells, (struct bytes){path.data + skipped, path.size - skipped});
    add_field(cells, "\tv", node, "version");
    add_field(cells, "\t", node, "status");
    add(cells, "\n");
    msgpack_object_array children = answer_list(tree_get(node, "children"));
    for (uint32_t i = 0; i < children.size; i++) {
        bool last = i + 1 == children.size;
        size_t size = stems->size;
        buffer_add(cells, buffer_bytes(stems));
        add(cells, last ? "└─ " : "├─ ");
        add(stems, last ? "   " : "│  ");
        add_branch(cells, &children.ptr[i], path.size, stems);
        stems->size = size;
    }
}

void render_tree(struct buffer *out, const msgpack_object *answer) {
    struct buffer cells = {0}, stems = {0};
    msgpack_object_array tops = answer_list(tree_get(answer, "children"));
    if (!answer_is(answer, "path", "/"))
        add_branch(&cells, answer, 0, &stems);
    else if (tops.size == 0)
        add(&cells, "no instances\n");
    else
        for (uint32_t i = 0; i < tops.size; i++) add_branch(&cells, &tops.ptr[i], 0, &stems);
    text_columns(out, buffer_bytes(&cells));
    if (tree_get(answer, "more")) add(out, "… and more: give a path, a depth or a higher limit\n");
    buffer_free(&cells);
    buffer_free(&stems);
}

void render_inspect(struct buffer *out, const msgpack_object *answer) {
    enum { LABEL = 10 };
    static const char *const keys[] = {"path",   "process", "version", "status", "durable", "store",
                                       "parent", "started", "ended",   "steps",  "mail",    "children",
                                       "timers", "faults",  "state",   "result", "error"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *key = keys[i];
        const msgpack_object *value = tree_get(answer, key);
        if (!value) continue;
        buffer_printf(out, "%-*s", LABEL, key);
        if (strcmp(key, "started") == 0 || strcmp(key, "ended") == 0)
            text_time(out, value);
        else if (strcmp(key, "state") == 0 || strcmp(key, "result") == 0)
            text_value(out, value, LABEL);
        else if (strcmp(key, "error") == 0)
            render_add_error(out, value, answer_text(answer, "path"));
        else
            text_field(out, answer, key);
        add(out, "\n");
    }
}
