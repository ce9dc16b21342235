#include "api/render.h"

#include "api/render_parts.h"

/* Innermost frame first, and still on one line. */
static void add_traceback(struct buffer *out, struct bytes text) {
    const char *end = text.data + text.size, *between = " [";
    for (const char *at = text.data, *stop; at < end; at = stop + (stop < end)) {
        while (at < end && (*at == '\t' || *at == ' ')) at++;
        stop = memchr(at, '\n', (size_t)(end - at));
        if (!stop) stop = end;
        struct bytes frame = {at, (size_t)(stop - at)};
        if (frame.size == 0 || bytes_equal(frame, BYTES("stack traceback:")) ||
            bytes_equal(frame, BYTES("[C]: in ?")))
            continue;
        add(out, between);
        text_safe(out, frame);
        between = " < ";
    }
    if (between[1] == '<') add(out, "]");
}

/* As " key=value", leaving out the keys that `shown` lists. */
static void add_pairs(struct buffer *out, const msgpack_object *map, const char *const *shown) {
    if (map->type != MSGPACK_OBJECT_MAP) return;
    msgpack_object_kv *pairs = text_sorted_pairs(map);
    struct bytes traceback = answer_text(map, "traceback");
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        struct bytes key = tree_text(&pairs[i].key);
        bool skip = traceback.size && bytes_equal(key, BYTES("traceback"));
        for (const char *const *name = shown; *name; name++) skip |= bytes_equal(key, bytes_of(*name));
        if (skip) continue;
        add(out, " ");
        if (key.size)
            text_safe(out, key);
        else
            text_value_line(out, &pairs[i].key, BRIEF_COLUMNS);
        add(out, "=");
        text_value_line(out, &pairs[i].val, SIZE_MAX);
    }
    add_traceback(out, traceback);
    free(pairs);
}

static bool begins_with_path(struct bytes message, struct bytes path) {
    return message.size > path.size && message.data[path.size] == ' ' &&
           memcmp(message.data, path.data, path.size) == 0;
}

void render_add_error(struct buffer *out, const msgpack_object *error, struct bytes subject) {
    struct bytes source = answer_text(error, "source");
    add_cause(out, "", error);
    add_pairs(out, error, (const char *[]){"code", "message", "source", NULL});
    if (!source.size || bytes_equal(source, subject) ||
        begins_with_path(answer_text(error, "message"), source))
        return;
    add_field(out, " (from ", error, "source");
    add(out, ")");
}

void render_error(struct buffer *out, const msgpack_object *answer) {
    render_add_error(out, answer, NO_BYTES);
    add(out, "\n");
}

void render_value(struct buffer *out, const msgpack_object *answer) {
    text_value(out, answer, 0);
    add(out, "\n");
}

void render_plain(struct buffer *out, const msgpack_object *answer) {
    if (answer->type == MSGPACK_OBJECT_NIL)
        add(out, "ok");
    else if (answer->type == MSGPACK_OBJECT_STR)
        text_safe(out, tree_text(answer));
    else
        text_value(out, answer, 0);
    add(out, "\n");
}

void render_packed(struct buffer *out, renderer *render, struct bytes packed) {
    struct tree tree;
    struct error error;
    if (tree_parse(&tree, packed, ANSWER_LEVELS, &error)) {
        text_safe(out, bytes_of(error.message));
        add(out, "\n");
        return;
    }
    render(out, &tree.root);
    tree_free(&tree);
}

void render_log(struct buffer *out, const msgpack_object *answer) {
    struct bytes level = answer_text(answer, "level");
    add_time(out, "", answer, "time");
    add_field(out, " ", answer, "level");
    add_field(out, level.size == 4 ? "  " : " ", answer, "path");
    add_field(out, " v", answer, "version");
    add_field(out, tree_get(answer, "stalled") ? " stalled: " : " ", answer, "text");
    const msgpack_object *fields = tree_get(answer, "fields");
    if (fields && fields->type == MSGPACK_OBJECT_MAP)
        add_pairs(out, fields, (const char *[]){NULL});
    else
        add_field(out, " ", answer, "fields");
    add(out, tree_get(answer, "cut") ? " (cut short)\n" : "\n");
}

void render_logs(struct buffer *out, const msgpack_object *answer) {
    msgpack_object_array entries = answer_list(answer);
    for (uint32_t i = 0; i < entries.size; i++) render_log(out, &entries.ptr[i]);
    if (entries.size == 0) add(out, "no log entries\n");
}

void render_add_table(struct buffer *out, const msgpack_object *answer, const char *head,
                      const char *if_empty, renderer *add_row) {
    msgpack_object_array rows = answer_list(answer);
    struct buffer cells = {0};
    buffer_printf(&cells, "%s\n", rows.size ? head : if_empty);
    for (uint32_t i = 0; i < rows.size; i++) {
        add_row(&cells, &rows.ptr[i]);
        add(&cells, "\n");
    }
    text_columns(out, buffer_bytes(&cells));
    buffer_free(&cells);
}
