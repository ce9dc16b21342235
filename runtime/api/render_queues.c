/* The answers about queues and transactions. */
#include "api/render_parts.h"

static void add_message(struct buffer *out, const msgpack_object *row) {
    const msgpack_object *headers = tree_get(row, "headers");
    text_field(out, row, "id");
    add_field(out, "\t", row, "name");
    add_field(out, "\t", row, "attempt");
    add(out, "\t");
    add_brief(out, "", row, "payload");
    add(out, "\t");
    if (headers && headers->type == MSGPACK_OBJECT_MAP && headers->via.map.size)
        add_brief(out, "", row, "headers");
    add_field(out, "\t", row, "receipt");
}

void render_take(struct buffer *out, const msgpack_object *answer) {
    render_add_table(out, answer, "ID\tNAME\tATTEMPT\tPAYLOAD\tHEADERS\tRECEIPT", "no messages", add_message);
}

void render_peek(struct buffer *out, const msgpack_object *answer) {
    render_add_table(out, answer, "ID\tNAME\tATTEMPT\tPAYLOAD\tHEADERS", "no messages", add_message);
}

static void add_xid(struct buffer *out, const msgpack_object *xid) { text_safe(out, tree_text(xid)); }

void render_recover(struct buffer *out, const msgpack_object *answer) {
    render_add_table(out, answer, "XID", "no prepared transactions", add_xid);
}
