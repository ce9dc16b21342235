#include "cli/output.h"

#include <errno.h>
#include <stdio.h>

#include "base/json.h"

static bool write_all(FILE *stream, struct buffer *text) {
    bool written =
        fwrite(buffer_bytes(text).data, 1, text->size, stream) == text->size && fflush(stream) == 0;
    int number = errno;
    buffer_free(text);
    errno = number;
    return written;
}

int output_answer(struct buffer *text) {
    if (write_all(stdout, text)) return EXIT_SUCCESS;
    /* A reader such as `head` may leave early; that is no news to anyone. */
    if (errno != EPIPE) fprintf(stderr, "stemma: cannot write the answer: %s\n", strerror(errno));
    return EXIT_FAILURE;
}

void output_aside(struct buffer *text) { write_all(stderr, text); }

int output_json(struct bytes packed, unsigned style) {
    struct buffer text = {0};
    struct error error;
    if (json_from_packed(packed, style, &text, &error)) {
        output_error(&error);
        buffer_free(&text);
        return EXIT_FAILURE;
    }
    buffer_add(&text, BYTES("\n"));
    return output_answer(&text);
}

int output_rendered(renderer *render, struct bytes packed) {
    struct buffer text = {0};
    render_packed(&text, render, packed);
    return output_answer(&text);
}

void output_packed_error(struct bytes packed) {
    struct buffer text = {0};
    buffer_add(&text, BYTES("stemma: "));
    render_packed(&text, render_error, packed);
    output_aside(&text);
}

void output_error(const struct error *error) {
    struct buffer packed = {0};
    error_pack(&packed, error, 0);
    output_packed_error(buffer_bytes(&packed));
    buffer_free(&packed);
}

void output_log(void *context, const struct notice *notice, struct bytes entry) {
    (void)context, (void)notice;
    struct buffer text = {0};
    render_packed(&text, render_log, entry);
    output_aside(&text);
}
