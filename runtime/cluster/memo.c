/* A folded answer has its sender's run as `from_incarnation`, and the oldest serial that is still kept as
 * `number`. Each pair of records has become [the first, the second or else nothing, the second's serial]. */
#include "cluster/memo.h"

#include <glib.h>

#include "base/deque.h"
#include "base/hash.h"
#include "base/pack.h"

enum { KEPT_BYTES = 4 << 20, ENTRY_BYTES = 64 };

struct entry {
    struct bytes record;
    uint64_t serial;
};

struct memo {
    struct link link;
    uint64_t run, oldest;
    bool gone;
    size_t bytes;
    struct deque entries;
    GHashTable *by_record; /* Filled by the sender alone. */
};

static guint hash_entry(const void *entry) {
    return (guint)hash_bytes(((const struct entry *)entry)->record);
}
static gboolean is_same_entry(const void *a, const void *b) {
    return bytes_equal(((const struct entry *)a)->record, ((const struct entry *)b)->record);
}

static struct memo *memo_for(struct memos *memos, uint64_t run) {
    for (struct link *link = memos->each; link; link = ring_after(memos->each, link))
        if (CONTAINER_OF(link, struct memo, link)->run == run) return CONTAINER_OF(link, struct memo, link);
    struct memo *memo = memory_alloc(sizeof *memo);
    *memo = (struct memo){.run = run, .by_record = g_hash_table_new(hash_entry, is_same_entry)};
    ring_append(&memos->each, &memo->link);
    return memo;
}

static struct entry *remember(struct memo *memo, struct bytes record) {
    struct entry *entry = memory_alloc(sizeof *entry + record.size);
    *entry = (struct entry){{memcpy(entry + 1, record.data, record.size), record.size},
                            memo->oldest + memo->entries.count};
    deque_push(&memo->entries, entry);
    memo->bytes += ENTRY_BYTES + record.size;
    return entry;
}

static void forget_oldest(struct memo *memo) {
    struct entry *entry = deque_shift(&memo->entries);
    if (g_hash_table_size(memo->by_record)) g_hash_table_remove(memo->by_record, entry);
    memo->bytes -= ENTRY_BYTES + entry->record.size;
    memo->oldest++;
    free(entry);
}

static struct bytes next_record(struct bytes *records) {
    struct record record;
    const char *start = records->data;
    return record_read(&record, records) ? (struct bytes){start, (size_t)(records->data - start)} : NO_BYTES;
}

unsigned memos_fold(struct memos *memos, uint64_t own_run, struct envelope *answer) {
    struct memo *memo = memo_for(memos, answer->to_incarnation);
    struct buffer *out = &memos->payload;
    unsigned carried = 0;
    buffer_recycle(out);
    for (struct bytes own; (own = next_record(&answer->payload)).size;) {
        struct entry wanted = {.record = next_record(&answer->payload)};
        struct entry *known = g_hash_table_lookup(memo->by_record, &wanted);
        struct entry *entry = known ? known : remember(memo, wanted.record);
        if (!known) g_hash_table_add(memo->by_record, entry);
        carried += !known;
        pack_array(out, 3);
        pack_blob(out, own);
        pack_blob(out, known ? NO_BYTES : entry->record);
        pack_uint64(out, entry->serial);
    }
    answer->from_incarnation = own_run;
    answer->number = memo->oldest;
    answer->payload = buffer_bytes(out);
    return carried;
}

void memos_unfold(struct memos *memos, struct envelope *answer) {
    struct memo *memo = memo_for(memos, answer->from_incarnation);
    struct buffer *out = &memos->payload;
    bool sound = true;
    buffer_recycle(out);
    while (memo->entries.count && memo->oldest < answer->number) forget_oldest(memo);
    for (struct record record; sound && record_read(&record, &answer->payload);) {
        buffer_add(out, record_bytes(&record));
        struct bytes carried = record_bytes(&record);
        uint64_t at = record_number(&record) - memo->oldest;
        if (carried.size && at == memo->entries.count) remember(memo, carried);
        sound = at < memo->entries.count;
        if (sound) buffer_add(out, ((const struct entry *)*deque_at(&memo->entries, at))->record);
    }
    if (!sound) {
        out->size = answer->flags = 0;
        error_pack(out, &(struct error){STEMMA_UNAVAILABLE, "mail from another node is missing in the store"},
                   0);
    }
    answer->payload = buffer_bytes(out);
}

void memos_trim(struct memos *memos) {
    for (struct link *link = memos->each; link; link = ring_after(memos->each, link)) {
        struct memo *memo = CONTAINER_OF(link, struct memo, link);
        while (memo->bytes > KEPT_BYTES && memo->entries.count > 1) forget_oldest(memo);
    }
}

static void free_memo(struct memo *memo) {
    while (memo->entries.count) free(deque_shift(&memo->entries));
    free(memo->entries.slots);
    g_hash_table_destroy(memo->by_record);
    free(memo);
}

void memos_sweep(struct memos *memos, const struct roster *roster) {
    struct link *staying = NULL;
    for (struct link *link; (link = ring_shift(&memos->each));) {
        struct memo *memo = CONTAINER_OF(link, struct memo, link);
        if (memo->gone) {
            free_memo(memo);
        } else {
            memo->gone = !roster_has(roster, memo->run);
            ring_append(&staying, link);
        }
    }
    memos->each = staying;
}

void memos_free(struct memos *memos) {
    for (struct link *link; (link = ring_shift(&memos->each));)
        free_memo(CONTAINER_OF(link, struct memo, link));
    buffer_free(&memos->payload);
}
