/* Any text is an id and comes back from it, and a path has one spelling. */
#include "base/path.h"

#include <glib.h>

#include "fuzz.h"

enum { MOST_SEGMENTS = 8 };

static void check_spelling(struct bytes path) {
    struct buffer again = {0};
    struct error error;
    assert(path_parse(path, MOST_SEGMENTS, &again, &error) == 0 && bytes_equal(path, buffer_bytes(&again)));
    assert(g_utf8_validate_len(path.data, path.size, NULL));
    assert(path_check_name(path_process(path), &error) == 0);
    assert(path_within(path, path_parent(path)));
    assert(path_parent(path).size + 1 + path_segment(path).size == path.size);
    unsigned depth = 0;
    for (size_t size = 0; size < path.size; size = path_descend(path, size)) depth++;
    assert(depth == path_depth(path) && depth <= MOST_SEGMENTS);
    buffer_free(&again);
}

void fuzz_one(struct bytes input) {
    struct buffer path = {0}, text = {0};
    struct error error;
    if (fuzz_checked(path_parse(input, MOST_SEGMENTS, &path, &error), &error) == 0)
        check_spelling(buffer_bytes(&path));
    else
        assert(path.size == 0);

    path.size = 0;
    buffer_add(&path, BYTES("/user:"));
    path_escape(input, &path);
    check_spelling(buffer_bytes(&path));
    path_unescape(path_id(buffer_bytes(&path)), &text);
    assert(bytes_equal(input, buffer_bytes(&text)));
    buffer_free(&path);
    buffer_free(&text);
}
