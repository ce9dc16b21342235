/* Our reader of JSON agrees with jansson's on what is JSON, and a value survives being written in any style.
 */
#include "base/json.h"

#include <jansson.h>

#include "fuzz.h"

enum { MOST_LEVELS = 20 };

static void check_against_jansson(struct bytes text, int rc) {
    json_error_t fault;
    json_t *theirs = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
    /* Unlike jansson, we take a byte-order mark and a NUL in a key, and no text that has a raw NUL. */
    bool is_ours = rc == STEMMA_LIMIT || (text.size && text.data[0] == '\xef') ||
                   memchr(text.data, 0, text.size) ||
                   (!theirs && json_error_code(&fault) == json_error_null_byte_in_key);
    assert(is_ours || (rc == 0) == (theirs != NULL));
    json_decref(theirs);
}

void fuzz_one(struct bytes input) {
    struct buffer packed = {0}, text = {0}, again = {0};
    struct error error;
    int rc = fuzz_checked(json_to_packed(input, MOST_LEVELS, &packed, &error), &error);
    check_against_jansson(input, rc);
    assert((rc == 0) == (packed.size > 0));
    for (unsigned style = 0; rc == 0 && style <= (JSON_LENIENT | JSON_INDENTED); style++) {
        text.size = again.size = 0;
        assert(json_from_packed(buffer_bytes(&packed), style, &text, &error) == 0);
        assert(json_to_packed(buffer_bytes(&text), MOST_LEVELS, &again, &error) == 0);
        assert(fuzz_same_value(buffer_bytes(&packed), buffer_bytes(&again)));
    }
    buffer_free(&packed);
    buffer_free(&text);
    buffer_free(&again);
}
