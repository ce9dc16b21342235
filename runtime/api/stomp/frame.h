/* STOMP's frames, read and written, in versions 1.0 to 1.2. Errors are `bad_value` or `limit`. */
#ifndef STEMMA_API_STOMP_FRAME_H
#define STEMMA_API_STOMP_FRAME_H

#include "base/error.h"

enum { FRAME_MAX_HEADERS = 128, FRAME_MAX_HEAD_BYTES = 64 << 10 };
enum stomp_version { STOMP_1_0, STOMP_1_1, STOMP_1_2 };

struct header {
    struct bytes name, value;
};

/* It points into the input. Of repeated headers it has the first. */
struct frame {
    struct bytes command, body;
    unsigned header_count;
    struct header headers[FRAME_MAX_HEADERS];
};

/* How far a frame that has not all come was searched, so that no byte is searched twice. Zeroed at first. */
struct frame_progress {
    size_t searched, line_start;
    size_t head_size;  /* 0 until the blank line. */
    size_t total_size; /* 0 until it is known, from content-length or else from the NUL. */
};

/* `input` starts with a frame's command. Sets `*whole` if all of that frame is there. */
int frame_measure(struct frame_progress *progress, struct bytes input, size_t most_body_bytes, bool *whole,
                  struct error *error);
/* Reads one that is whole, undoing its escapes in place. */
int frame_read(struct frame *frame, char *input, const struct frame_progress *progress,
               enum stomp_version version, struct error *error);

/* Its `data` is NULL if there is no such header. */
struct bytes frame_find(const struct frame *frame, struct bytes name);
#define FRAME_GET(frame, name) frame_find(frame, BYTES(name))
/* Leaves `*flag` as it is without the header. */
int frame_flag(const struct frame *frame, const char *name, bool *flag, struct error *error);

/* Each takes something off the front of `text`, if it is there. */
bool frame_take(struct bytes *text, const char *prefix);
bool frame_take_number(struct bytes *text, uint64_t *number);
/* Up to 18 decimal digits, with nothing around them but spaces. */
bool frame_number(struct bytes text, int64_t *number);
struct bytes frame_trim(struct bytes text);

/* A frame is written as its command and a newline, its headers, and then frame_finish. */
void frame_put(struct buffer *out, enum stomp_version version, struct bytes name, struct bytes value);
void frame_add_number(struct buffer *out, uint64_t number);
void frame_put_number(struct buffer *out, struct bytes name, uint64_t number);
void frame_finish(struct buffer *out, struct bytes body);

#endif
