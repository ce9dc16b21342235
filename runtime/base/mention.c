#include "base/mention.h"

#include "base/limits.h"
#include "base/pack.h"
#include "base/path.h"

static bool is_among(struct bytes key, const char *const *names) {
    while (*names && !bytes_equal(key, bytes_of(*names))) names++;
    return *names != NULL;
}

static enum mention_part part_under(struct bytes key, enum mention_part whole) {
    static const char *const of_users[] = {"state", "payload", "result", "fields", "values", "headers", NULL};
    static const char *const of_paths[] = {"path",    "parent",    "sender", "children",
                                           "held_by", "served_by", NULL};
    if (is_among(key, (const char *const[]){"source", "cycle", NULL})) return MENTION_PATHS;
    if (whole == MENTION_ERROR || is_among(key, of_users)) return MENTION_NONE;
    if (is_among(key, (const char *const[]){"error", "failure", NULL})) return MENTION_ERROR;
    return is_among(key, of_paths) ? MENTION_PATHS : MENTION_ANSWER;
}

void mention_pack(struct buffer *out, struct bytes *rest, enum mention_part part, mention_writer write,
                  const void *context) {
    msgpack_object value = part == MENTION_NONE ? packed_take(rest) : packed_head(rest);
    struct bytes text = tree_text(&value);
    if (part == MENTION_PATHS && text.size && text.data[0] == '/') {
        struct buffer path = {0};
        write(context, text, &path);
        pack_string(out, buffer_bytes(&path));
        buffer_free(&path);
        return;
    }
    packed_put(out, &value);
    for (uint32_t i = 0; value.type == MSGPACK_OBJECT_ARRAY && i < value.via.array.size; i++)
        mention_pack(out, rest, part, write, context);
    for (uint32_t i = 0; value.type == MSGPACK_OBJECT_MAP && i < value.via.map.size; i++) {
        msgpack_object key = packed_head(rest);
        packed_put(out, &key);
        mention_pack(out, rest, part_under(tree_text(&key), part), write, context);
    }
}

/* The prefix spells out its own ancestors, so those are no secret. */
static void hide(const void *context, struct bytes path, struct buffer *out) {
    const struct bytes *prefix = context;
    buffer_add(out, path_within(path, *prefix) || path_within(*prefix, path) ? path : BYTES("(hidden)"));
}

void mention_censor(struct bytes prefix, struct bytes answer, struct buffer *out) {
    if (packed_check(answer, LIMITS_MAX_LEVELS + 16, &(struct error){0})) answer = NO_BYTES;
    mention_pack(out, &answer, MENTION_ANSWER, hide, &prefix);
}
