/* The answers about versions, tokens and backups. */
#include "api/render_parts.h"

static void add_checked(struct buffer *out, const msgpack_object *row) {
    add_field(out, "ok\t", row, "process");
    add_field(out, "\t", row, "file");
}

void render_check(struct buffer *out, const msgpack_object *answer) {
    render_add_table(out, answer, "\tPROCESS\tFILE", "no processes", add_checked);
}

static void add_deployed(struct buffer *out, const msgpack_object *row) {
    text_field(out, row, "process");
    add_field(out, "\t", row, "version");
    add(out, tree_flag(tree_get(row, "changed")) ? " (new)" : "");
    add_field(out, "\t", row, "file");
}

void render_deploy(struct buffer *out, const msgpack_object *answer) {
    render_add_table(out, answer, "PROCESS\tVERSION\tFILE", "no processes", add_deployed);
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
    add_field(out, "\t", row, "name");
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
