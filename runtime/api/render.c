#include "api/render.h"

#include <inttypes.h>

#include "api/answer.h"
#include "api/text.h"

enum { BRIEF_COLUMNS = 60, MOST_NAMED = 3 };

static void add(struct buffer *out, const char *text) { buffer_add(out, bytes_of(text)); }

/* Adds nothing if the field is absent. */
static void add_field(struct buffer *out, const char *before, const msgpack_object *map, const char *key) {
    if (!tree_get(map, key)) return;
    add(out, before);
    text_field(out, map, key);
}

static void add_brief(struct buffer *out, const char *before, const msgpack_object *map, const char *key) {
    if (!tree_get(map, key)) return;
    add(out, before);
    text_value_line(out, tree_get(map, key), BRIEF_COLUMNS);
}

static void add_time(struct buffer *out, const char *before, const msgpack_object *map, const char *key) {
    if (!tree_get(map, key)) return;
    add(out, before);
    text_time(out, tree_get(map, key));
}

/* Innermost frame first, and still on one line. */
static void add_traceback(struct buffer *out, struct bytes text) {
    const char *end = text.data + text.size, *between = " [";
    for (const char *at = text.data, *stop; at < end; at = stop + (stop < end)) {
        while (at < end && (*at == '\t' || *at == ' ')) at++;
        stop = memchr(at, '\n', (size_t)(end - at));
        if (!stop) stop = end;
        struct bytes frame = {at, (size_t)(stop - at)};
        if (frame.size == 0 || bytes_equal(frame, BYTES("stack traceback:"))) continue;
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

static void add_cause(struct buffer *out, const char *before, const msgpack_object *error) {
    if (!error) return;
    add(out, before);
    text_field(out, error, "code");
    add_field(out, ": ", error, "message");
}

static void add_error(struct buffer *out, const msgpack_object *error) {
    add_cause(out, "", error);
    add_pairs(out, error, (const char *[]){"code", "message", "source", NULL});
    if (!tree_get(error, "source")) return;
    add_field(out, " (from ", error, "source");
    add(out, ")");
}

void render_error(struct buffer *out, const msgpack_object *answer) {
    add_error(out, answer);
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

/* `add_row` appends one row's cells, without the line's end. */
static void add_table(struct buffer *out, const msgpack_object *answer, const char *head, const char *if_empty,
                      renderer *add_row) {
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

static void add_checked(struct buffer *out, const msgpack_object *row) {
    add_field(out, "ok\t", row, "process");
    add_field(out, "\t", row, "file");
}

void render_check(struct buffer *out, const msgpack_object *answer) {
    add_table(out, answer, "\tPROCESS\tFILE", "no processes", add_checked);
}

static void add_deployed(struct buffer *out, const msgpack_object *row) {
    text_field(out, row, "process");
    add_field(out, "\t", row, "version");
    add(out, tree_flag(tree_get(row, "changed")) ? " (new)" : "");
    add_field(out, "\t", row, "file");
}

void render_deploy(struct buffer *out, const msgpack_object *answer) {
    add_table(out, answer, "PROCESS\tVERSION\tFILE", "no processes", add_deployed);
}

static void add_version(struct buffer *out, const msgpack_object *row) {
    text_field(out, row, "process");
    add_field(out, "\t", row, "version");
    add(out, tree_flag(tree_get(row, "current")) ? " (current)" : "");
    add_field(out, "\t", row, "live");
    add_time(out, "\t", row, "deployed");
    add_field(out, "\t", row, "file");
}

void render_versions(struct buffer *out, const msgpack_object *answer) {
    add_table(out, answer, "PROCESS\tVERSION\tLIVE\tDEPLOYED\tFILE", "no versions", add_version);
}

void render_rollback(struct buffer *out, const msgpack_object *answer) {
    add_field(out, "new instances of ", answer, "process");
    add_field(out, " take version ", answer, "version");
    add(out, "\n");
}

static void add_stayed(struct buffer *out, const msgpack_object *row) {
    text_field(out, row, "path");
    add_field(out, "\t", row, "reason");
}

void render_upgrade(struct buffer *out, const msgpack_object *answer) {
    enum { MOST_SHOWN = 20 };
    msgpack_object_array moved = answer_list(tree_get(answer, "moved"));
    msgpack_object stayed = {MSGPACK_OBJECT_ARRAY, .via.array = answer_list(tree_get(answer, "stayed"))};
    uint32_t stayed_count = stayed.via.array.size;
    for (uint32_t i = 0; i < moved.size && i < MOST_SHOWN; i++) {
        text_safe(out, tree_text(&moved.ptr[i]));
        add(out, "\n");
    }
    if (stayed_count > MOST_SHOWN) stayed.via.array.size = MOST_SHOWN;
    if (stayed_count) add_table(out, &stayed, "STAYED\tREASON", "", add_stayed);
    buffer_printf(out, "%" PRIu32 " moved, %" PRIu32 " stayed%s", moved.size, stayed_count,
                  moved.size > MOST_SHOWN || stayed_count > MOST_SHOWN ? "; --json lists them all" : "");
    add_field(out, "; more may follow after ", answer, "next");
    add(out, "\n");
}

static void add_token(struct buffer *out, const msgpack_object *row) {
    text_field(out, row, "id");
    add_field(out, "\t", row, "role");
    add_field(out, "\t", row, "path");
    add_time(out, "\t", row, "created");
    add_field(out, "\t", row, "name");
}

/* A new token stands alone, for a script to capture. */
void render_token(struct buffer *out, const msgpack_object *answer) {
    if (answer->type == MSGPACK_OBJECT_ARRAY) {
        add_table(out, answer, "ID\tROLE\tPATH\tCREATED\tNAME", "no tokens", add_token);
        return;
    }
    add_field(out, "", answer, "token");
    if (tree_get(answer, "revoked")) add_field(out, "revoked ", answer, "id");
    add(out, "\n");
}

void render_backup(struct buffer *out, const msgpack_object *answer) {
    add_field(out, "wrote ", answer, "bytes");
    add_field(out, " bytes to ", answer, "folder");
    add(out, "\n");
}

static void add_instance(struct buffer *out, const msgpack_object *row) {
    text_field(out, row, "path");
    add_field(out, "\t", row, "version");
    add_field(out, "\t", row, "status");
}

void render_list(struct buffer *out, const msgpack_object *answer) {
    add_table(out, answer, "PATH\tVERSION\tSTATUS", "no instances", add_instance);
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
    add_table(out, answer, "PATH\tID\tTIME\tMESSAGE\tERROR", "no faults", add_fault);
}

static void add_step(struct buffer *out, const msgpack_object *row) {
    text_field(out, row, "step");
    add_time(out, "\t", row, "time");
    add_field(out, "\t", row, "kind");
    add_field(out, " ", row, "name");
    add_brief(out, " ", row, "payload");
    add_cause(out, " ", tree_get(row, "error"));
    add_field(out, " from ", row, "sender");
    add_field(out, "\t", row, "outcome");
    add_cause(out, ", ", tree_get(row, "failure"));
}

void render_history(struct buffer *out, const msgpack_object *answer) {
    add_table(out, answer, "STEP\tTIME\tWHAT\tOUTCOME", "no steps", add_step);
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
    static const char *const keys[] = {"path",   "process", "version", "status", "durable",
                                       "parent", "started", "ended",   "steps",  "mail",
                                       "children", "timers", "faults", "state",  "result", "error"};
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
            add_error(out, value);
        else
            text_field(out, answer, key);
        add(out, "\n");
    }
}

static void add_awaited(struct buffer *out, const msgpack_object *wait) {
    if (wait->type == MSGPACK_OBJECT_STR) {
        text_safe(out, tree_text(wait));
        return;
    }
    add_field(out, "the ", wait, "kind");
    add_field(out, " ", wait, "name");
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
        add_error(out, tree_get(link, "error"));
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
