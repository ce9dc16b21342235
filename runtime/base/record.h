/* Reads the runtime's own records: flat MessagePack arrays of integers, booleans and bytes. Fields past
 * the end read as zero or empty, so a later format can add fields and still read what is stored. */
#ifndef STEMMA_BASE_RECORD_H
#define STEMMA_BASE_RECORD_H

#include "base/buffer.h"

enum { RECORD_MAX_FIELDS = 32 };

struct record {
    unsigned count, next;
    struct {
        const char *data; /* NULL in a number. */
        uint64_t number;  /* Or the size of the bytes. */
    } fields[RECORD_MAX_FIELDS];
};

/* Takes one record off the front of `input`, which it then points into. False if there is none, whole. */
bool record_read(struct record *record, struct bytes *input);

/* Each gives the next field. */
static inline uint64_t record_number(struct record *record) {
    unsigned at = record->next++;
    return at < record->count && !record->fields[at].data ? record->fields[at].number : 0;
}
static inline struct bytes record_bytes(struct record *record) {
    unsigned at = record->next++;
    if (at >= record->count || !record->fields[at].data) return NO_BYTES;
    return (struct bytes){record->fields[at].data, record->fields[at].number};
}

#endif
