#include "cli/candidates.h"

#include "api/answer.h"

enum { MOST_PATHS = 200 };

static bool begins_with(struct bytes word, struct bytes typed) {
    return word.size >= typed.size && bytes_equal((struct bytes){word.data, typed.size}, typed);
}

void candidates_word(struct buffer *out, struct bytes typed, struct bytes word) {
    if (!begins_with(word, typed) || memchr(word.data, '\n', word.size)) return;
    buffer_add(out, word);
    buffer_add(out, BYTES("\n"));
}

/* Offers a field of each row of an answer. If the rows are only the first of many that fit, what is
 * typed is offered too: nothing then seems to follow for certain. */
static void offer_rows(struct buffer *out, struct bytes typed, struct endpoint *endpoint,
                       const char *operation, struct bytes arguments, const char *field) {
    struct buffer answer = {0};
    struct tree tree;
    struct error error;
    if (endpoint->perform(endpoint, operation_find(bytes_of(operation)), arguments, &answer) &&
        tree_parse(&tree, buffer_bytes(&answer), ANSWER_LEVELS, &error) == 0) {
        msgpack_object_array rows = answer_list(&tree.root);
        struct bytes last = NO_BYTES;
        for (uint32_t i = 0; i < rows.size; i++) {
            struct bytes word = answer_text(&rows.ptr[i], field);
            if (!bytes_equal(word, last)) candidates_word(out, typed, word);
            last = word;
        }
        if (rows.size == MOST_PATHS && begins_with(last, typed)) candidates_word(out, typed, typed);
        tree_free(&tree);
    }
    buffer_free(&answer);
}

static void offer_listed(struct buffer *out, struct bytes typed, struct endpoint *endpoint, struct bytes top,
                         struct bytes after, int64_t limit) {
    struct buffer arguments = {0};
    pack_map(&arguments, 3 + (after.size > 0));
    answer_put_text(&arguments, "path", top);
    answer_put_integer(&arguments, "depth", 1);
    answer_put_integer(&arguments, "limit", limit);
    if (after.size) answer_put_text(&arguments, "after", after);
    offer_rows(out, typed, endpoint, "list", buffer_bytes(&arguments), "path");
    buffer_free(&arguments);
}

void candidates_paths(struct buffer *out, struct bytes typed, struct endpoint *endpoint) {
    if (typed.size && typed.data[0] != '/') return;
    const char *slash = memrchr(typed.data, '/', typed.size);
    struct bytes parent =
        slash > typed.data ? (struct bytes){typed.data, (size_t)(slash - typed.data)} : BYTES("/");
    /* The list starts just behind what is typed, however many paths come before that. */
    struct bytes after = typed;
    if (after.size && (after.data[after.size - 1] == ':' || after.data[after.size - 1] == '/'))
        after.size--;
    else if (after.size) { /* What is typed may be a path itself, which is the first of its own list. */
        struct buffer own = {0};
        offer_listed(&own, typed, endpoint, typed, NO_BYTES, 1);
        if (own.size == typed.size + 1) buffer_add(out, buffer_bytes(&own));
        buffer_free(&own);
    }
    offer_listed(out, typed, endpoint, parent, after, MOST_PATHS);
}

void candidates_processes(struct buffer *out, struct bytes typed, struct endpoint *endpoint) {
    offer_rows(out, typed, endpoint, "versions", NO_BYTES, "process");
}
