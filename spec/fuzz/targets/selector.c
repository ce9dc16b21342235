/* The input is a selector, and headers as JSON. A selector and its negation obey three-valued logic. */
#include "broker/selector.h"

#include "base/json.h"
#include "fuzz.h"

/* 1 or 0, or -1 if the text between those two is refused, as it may be for its depth. */
static int match(const char *before, struct bytes text, const char *after, struct bytes headers) {
    struct buffer whole = {0};
    struct selector *selector;
    struct error error;
    buffer_add(&whole, bytes_of(before));
    buffer_add(&whole, text);
    buffer_add(&whole, bytes_of(after));
    int rc = fuzz_checked(selector_compile(buffer_bytes(&whole), &selector, &error), &error);
    buffer_free(&whole);
    if (rc) return -1;
    bool matches = selector_match(selector, headers);
    selector_free(selector);
    return matches;
}

void fuzz_one(struct bytes input) {
    struct bytes text = fuzz_take_line(&input);
    struct buffer packed = {0};
    struct error error;
    struct bytes headers = json_to_packed(input, 2, &packed, &error) ? input : buffer_bytes(&packed);
    int plain = match("", text, "", headers);
    if (plain >= 0) {
        assert(match("(", text, ") AND TRUE", headers) != !plain);
        assert(match("NOT (NOT (", text, "))", headers) != !plain);
        assert(!plain || match("NOT (", text, ")", headers) != 1);
    }
    buffer_free(&packed);
}
