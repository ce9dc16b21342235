/* The input is a version, a size of pieces, and a frame. It is measured alike however it is cut up, and what
 * is read can be written and read again. */
#include "api/stomp/frame.h"
#include "fuzz.h"

enum { MOST_BODY_BYTES = 300 };

/* Whether there is a whole frame, when the input comes in pieces of this size. */
static bool measure(struct bytes input, size_t piece, struct frame_progress *progress) {
    struct error error;
    bool whole = false;
    *progress = (struct frame_progress){0};
    for (struct bytes come = {input.data, 0}; !whole && come.size < input.size;) {
        come.size = input.size - come.size < piece ? input.size : come.size + piece;
        if (fuzz_checked(frame_measure(progress, come, MOST_BODY_BYTES, &whole, &error), &error))
            return false;
    }
    return whole;
}

static bool is_length(struct header header) { return bytes_equal(header.name, BYTES("content-length")); }

static void check_rewritten(const struct frame *frame) {
    struct buffer out = {0};
    struct frame again;
    struct frame_progress progress;
    struct error error;
    buffer_add(&out, BYTES("MESSAGE\n"));
    for (const struct header *header = frame->headers; header < frame->headers + frame->header_count;
         header++)
        if (!is_length(*header)) frame_put(&out, STOMP_1_2, header->name, header->value);
    frame_finish(&out, frame->body);
    assert(measure(buffer_bytes(&out), out.size, &progress) && progress.total_size == out.size);
    assert(frame_read(&again, out.data, &progress, STOMP_1_2, &error) == 0);
    assert(bytes_equal(again.body, frame->body));
    for (const struct header *header = frame->headers; header < frame->headers + frame->header_count;
         header++)
        assert(is_length(*header) || bytes_equal(frame_find(&again, header->name), header->value));
    buffer_free(&out);
}

void fuzz_one(struct bytes input) {
    enum stomp_version version = (enum stomp_version)(fuzz_take_number(&input, 1) % 3);
    size_t piece = 1 + fuzz_take_number(&input, 1);
    while (frame_take(&input, "\n") || frame_take(&input, "\r")) continue; /* Heart-beats. */
    struct frame_progress at_once, in_pieces;
    bool whole = measure(input, input.size, &at_once);
    assert(whole == measure(input, piece, &in_pieces));
    if (!whole) return;
    assert(at_once.head_size == in_pieces.head_size && at_once.total_size == in_pieces.total_size);

    char *copy = memcpy(memory_alloc(at_once.total_size), input.data, at_once.total_size);
    struct frame frame;
    struct error error;
    int rc = fuzz_checked(frame_read(&frame, copy, &at_once, version, &error), &error);
    if (rc == 0 && frame.header_count < FRAME_MAX_HEADERS) check_rewritten(&frame);
    free(copy);
}
