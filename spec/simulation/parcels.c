/* The mail between members. */
#include "database.h"
#include "trace.h"

static struct buffer parcels; /* By id, which is one more than the index. */

void parcels_post(const struct parcel *parcel) {
    struct parcel kept = *parcel;
    kept.id = (int64_t)(parcels.size / sizeof kept) + 1;
    kept.body = bytes_own(parcel->body);
    buffer_append(&parcels, &kept, sizeof kept);
    trace(NO_BYTES, "  parcel %ld of %zu bytes%s", kept.id, kept.body.size, kept.ahead ? ", ahead" : "");
    members_wake(kept.run, kept.partitions);
}

void parcels_commit(const struct mail *mail) {
    for (size_t i = 0; i < mail->receipt_count; i++) {
        struct parcel *parcel = (struct parcel *)(void *)parcels.data + mail->receipts[i].id - 1;
        trace(NO_BYTES, "  receipt for parcel %ld", parcel->id);
        parcel->partitions = parcel->run
                                 ? NO_PARTITIONS
                                 : partitions_without(parcel->partitions, mail->receipts[i].partitions);
        parcel->run = 0;
    }
    for (size_t i = 0; i < mail->parcel_count; i++) parcels_post(&mail->parcels[i]);
}

void parcels_drop_for(uint64_t run) {
    EACH_IN(struct parcel, parcel, parcels) if (parcel->run == run) parcel->run = 0;
}

static bool is_empty(struct partitions set) { return memcmp(&set, &NO_PARTITIONS, sizeof set) == 0; }

/* Narrows the parcel to what is left to give. */
static bool is_given(struct parcel *parcel, uint64_t run, struct partitions partitions,
                     const struct receipt *known, size_t known_count) {
    parcel->partitions = partitions_both(parcel->partitions, partitions);
    for (size_t i = 0; i < known_count; i++) {
        if (known[i].id != parcel->id) continue;
        if (parcel->run) return false;
        parcel->partitions = partitions_without(parcel->partitions, known[i].partitions);
    }
    return parcel->run ? parcel->run == run : !is_empty(parcel->partitions);
}

void parcels_find(uint64_t run, struct partitions partitions, const struct receipt *known, size_t known_count,
                  size_t most_bytes, struct buffer *out) {
    size_t bytes = 0;
    for (int ahead = 1; ahead >= 0; ahead--) {
        EACH_IN(struct parcel, parcel, parcels) {
            if (parcel->ahead != ahead || (!parcel->run && is_empty(parcel->partitions))) continue;
            struct parcel given = *parcel;
            if (bytes > most_bytes || !is_given(&given, run, partitions, known, known_count)) continue;
            buffer_append(out, &given, sizeof given);
            bytes += given.body.size;
        }
    }
}
