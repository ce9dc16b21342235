/* The answers about versions, the node, tokens and backups. */
#include "api/render_parts.h"

/* Processes that share a file have the same ones. */
static void add_warnings(struct buffer *out, const msgpack_object *answer) {
    msgpack_object_array rows = answer_list(answer);
    struct buffer line = {0};
    for (uint32_t i = 0; i < rows.size; i++) {
        const msgpack_object *warnings = tree_get(&rows.ptr[i], "warnings");
        for (uint32_t j = 0; warnings && j < answer_list(warnings).size; j++, line.size = 0) {
            add(&line, "warning: ");
            text_safe(&line, tree_text(&answer_list(warnings).ptr[j]));
            add(&line, "\n");
            if (!memmem(out->data, out->size, line.data, line.size)) buffer_add(out, buffer_bytes(&line));
        }
    }
    buffer_free(&line);
}

static void add_checked(struct buffer *out, const msgpack_object *row) {
    add_field(out, "ok\t", row, "process");
    add_field(out, "\t", row, "file");
}

void render_check(struct buffer *out, const msgpack_object *answer) {
    render_add_table(out, answer, "\tPROCESS\tFILE", "no processes", add_checked);
    add_warnings(out, answer);
}

static void add_deployed(struct buffer *out, const msgpack_object *row) {
    text_field(out, row, "process");
    add_field(out, "\t", row, "version");
    add(out, tree_flag(tree_get(row, "changed")) ? " (new)" : "");
    add_field(out, "\t", row, "file");
}

void render_deploy(struct buffer *out, const msgpack_object *answer) {
    render_add_table(out, answer, "PROCESS\tVERSION\tFILE", "no processes", add_deployed);
    add_warnings(out, answer);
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
    render_add_table(out, answer, "PROCESS\tVERSION\tLIVE\tDEPLOYED\tFILE", "no versions", add_version);
}

static void add_queue(struct buffer *out, const msgpack_object *row) {
    static const char *const counts[] = {"depth", "consumers", "received", "finished", "dead"};
    text_field(out, row, "path");
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        add(out, "\t");
        text_field(out, row, counts[i]);
    }
    add(out, "\t");
    if (tree_get(row, "oldest")) buffer_printf(out, "%.0fs", text_number(tree_get(row, "oldest")));
}

void render_queues(struct buffer *out, const msgpack_object *answer) {
    render_add_table(out, answer, "PATH\tDEPTH\tCONSUMERS\tRECEIVED\tFINISHED\tDEAD\tOLDEST",
                     "no queues or topics", add_queue);
}

static void add_lines(struct buffer *out, struct bytes text) {
    for (size_t start = 0, at = 0; at <= text.size && start < text.size; at++) {
        if (at < text.size && text.data[at] != '\n' && text.data[at] != '\t') continue;
        size_t size = at - start - (at > start && text.data[at - 1] == '\r');
        text_safe(out, (struct bytes){text.data + start, size});
        add(out, at < text.size && text.data[at] == '\t' ? "\t" : "\n");
        start = at + 1;
    }
}

void render_source(struct buffer *out, const msgpack_object *answer) {
    const msgpack_object *files = tree_get(answer, "files");
    for (uint32_t i = 0; files && files->type == MSGPACK_OBJECT_MAP && i < files->via.map.size; i++) {
        add(out, i ? "\n-- " : "-- ");
        text_safe(out, tree_text(&files->via.map.ptr[i].key));
        add(out, "\n");
        add_lines(out, tree_text(&files->via.map.ptr[i].val));
    }
}

void render_statistics(struct buffer *out, const msgpack_object *answer) {
    static const char *const totals[] = {"workers", "resident", "steps",   "commits",
                                         "faults",  "stalls",   "dropped", "exported"};
    struct buffer cells = {0};
    bool is_member = tree_get(answer, "node");
    if (is_member) {
        add(&cells, "node\t");
        text_field(&cells, answer, "node");
    }
    add_time(&cells, is_member ? "\nstarted\t" : "started\t", answer, "started");
    for (size_t i = 0; i < COUNT_OF(totals) - !is_member; i++) {
        buffer_printf(&cells, "\n%s\t", totals[i]);
        text_field(&cells, answer, totals[i]);
    }
    add(&cells, "\n");
    msgpack_object_array recent = answer_list(tree_get(answer, "recent"));
    const msgpack_object *now = recent.size ? &recent.ptr[recent.size - 1] : NULL;
    if (now)
        buffer_printf(&cells, "rate\t%.1f steps/s, %.1f requests/s\n", text_number(tree_get(now, "steps")),
                      text_number(tree_get(now, "requests")));
    if (tree_get(now, "p50"))
        buffer_printf(&cells, "latency\tp50 %.2f ms, p99 %.2f ms\n", 1000 * text_number(tree_get(now, "p50")),
                      1000 * text_number(tree_get(now, "p99")));
    text_columns(out, buffer_bytes(&cells));
    buffer_free(&cells);
}

void render_whoami(struct buffer *out, const msgpack_object *answer) {
    text_field(out, answer, "role");
    add_field(out, " on ", answer, "path");
    add(out, "\n");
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
    if (stayed_count) render_add_table(out, &stayed, "STAYED\tREASON", "", add_stayed);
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
    add(out, "\t");
    text_field(out, row, "name");
}

/* A new token stands alone, for a script to capture. */
void render_token(struct buffer *out, const msgpack_object *answer) {
    if (answer->type == MSGPACK_OBJECT_ARRAY) {
        render_add_table(out, answer, "ID\tROLE\tPATH\tCREATED\tNAME", "no tokens", add_token);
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

static void add_node(struct buffer *out, const msgpack_object *node) {
    add_field(out, "", node, "name");
    if (tree_flag(tree_get(node, "self"))) add(out, " (this)");
    add_field(out, "\t", node, "status");
    add_field(out, "\t", node, "partitions");
    add_time(out, "\t", node, "joined");
}

void render_nodes(struct buffer *out, const msgpack_object *answer) {
    render_add_table(out, answer, "NODE\tSTATUS\tPARTITIONS\tJOINED", "no nodes", add_node);
}

void render_move(struct buffer *out, const msgpack_object *answer) {
    buffer_printf(out, "%.*s is in the store %.*s\n", BYTES_ARGS(answer_text(answer, "path")),
                  BYTES_ARGS(answer_text(answer, "store")));
}
