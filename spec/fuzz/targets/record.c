/* Stored records: rows of the log, messages in transit and journal entries. What is read is written so that
 * it reads the same. */
#include "core/parts/history.h"
#include "fuzz.h"
#include "store/row.h"

/* Each takes one off the input and appends it, or is false. */
static bool copy_row(struct bytes *input, struct buffer *out) {
    struct row row;
    if (!row_unpack(input, &row)) return false;
    row_pack(out, &row);
    return true;
}

static bool copy_envelope(struct bytes *input, struct buffer *out) {
    struct record record;
    struct envelope envelope;
    if (!record_read(&record, input)) return false;
    envelope_read(&envelope, &record);
    envelope_pack(out, &envelope);
    return true;
}

static bool copy_entry(struct bytes *input, struct buffer *out) {
    struct entry entry;
    if (!journal_read(input, &entry)) return false;
    journal_pack(out, &entry);
    return true;
}

static void check_copies(struct bytes input, bool (*copy)(struct bytes *, struct buffer *)) {
    struct buffer first = {0}, second = {0};
    while (copy(&input, &first)) continue;
    for (struct bytes rest = buffer_bytes(&first); rest.size;) assert(copy(&rest, &second));
    assert(bytes_equal(buffer_bytes(&first), buffer_bytes(&second)));
    buffer_free(&first);
    buffer_free(&second);
}

void fuzz_one(struct bytes input) {
    check_copies(input, copy_row);
    check_copies(input, copy_envelope);
    check_copies(input, copy_entry);
}
