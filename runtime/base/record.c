/* By hand, since every message between workers and every stored row comes this way, and msgpack-c's template
 * takes three times as long. */
#include "base/record.h"

#include <endian.h>

#include "base/pack.h"

struct cursor {
    const uint8_t *at, *end;
};

/* A big-endian number of 1, 2, 4 or 8 bytes. */
static inline bool take_number(struct cursor *cursor, unsigned width, uint64_t *number) {
    size_t left = (size_t)(cursor->end - cursor->at);
    if (left < width) return false;
    uint64_t word = 0;
    if (LIKELY(left >= sizeof word)) memcpy(&word, cursor->at, sizeof word);
    if (UNLIKELY(left < sizeof word)) memcpy(&word, cursor->at, width);
    *number = be64toh(word) >> (64 - 8 * width);
    cursor->at += width;
    return true;
}

static inline bool take_field(struct cursor *cursor, const char **data, uint64_t *number) {
    if (cursor->at == cursor->end) return false;
    uint8_t head = *cursor->at++;
    *data = NULL;
    *number = (uint64_t)(int64_t)(int8_t)head;
    if ((int8_t)head >= -32) return true;
    if (head >= PACK_UINT8 && head <= PACK_UINT64)
        return take_number(cursor, 1U << (head - PACK_UINT8), number);
    if (head >= PACK_SHORT_STRING && head < PACK_NIL) {
        *number = head - PACK_SHORT_STRING;
    } else if ((head >= PACK_BIN8 && head <= PACK_BIN32) || (head >= PACK_STR8 && head <= PACK_STR32)) {
        if (!take_number(cursor, 1U << (head - (head < PACK_STR8 ? PACK_BIN8 : PACK_STR8)), number))
            return false;
    } else if (head >= PACK_INT8 && head <= PACK_INT64) {
        unsigned width = 1U << (head - PACK_INT8), unused = 64 - 8 * width;
        if (!take_number(cursor, width, number)) return false;
        *number = (uint64_t)((int64_t)(*number << unused) >> unused);
        return true;
    } else {
        *number = head == PACK_TRUE;
        return head == PACK_NIL || head == PACK_FALSE || head == PACK_TRUE;
    }
    if (*number > (size_t)(cursor->end - cursor->at)) return false;
    *data = (const char *)cursor->at;
    cursor->at += *number;
    return true;
}

bool record_read(struct record *record, struct bytes *input) {
    record->count = record->next = 0;
    if (input->size == 0) return false;
    struct cursor cursor = {(const uint8_t *)input->data, (const uint8_t *)input->data + input->size};
    uint8_t head = *cursor.at++;
    uint64_t count = head & 15;
    bool is_long = head == PACK_ARRAY16 || head == PACK_ARRAY32;
    if (is_long ? !take_number(&cursor, 2U << (head - PACK_ARRAY16), &count)
                : head - count != PACK_SHORT_ARRAY)
        return false;
    if (count > RECORD_MAX_FIELDS) return false;
    for (unsigned i = 0; i < count; i++)
        if (!take_field(&cursor, &record->fields[i].data, &record->fields[i].number)) return false;
    record->count = (unsigned)count;
    *input = (struct bytes){(const char *)cursor.at, (size_t)(cursor.end - cursor.at)};
    return true;
}
