/* A journal is a run of blobs, each a record of one step, so that it can be passed over without decoding. */
#include <stdio.h>

#include "base/pack.h"
#include "core/parts/history.h"
#include "core/parts/storage.h"

enum { LARGEST_SHOWN_BYTES = 64 << 10, BULKY_BYTES = 1 << 20 };

/* A byte of snapshot takes about as long to write and read as this many of journal take to replay. */
enum { SNAPSHOT_WEIGHT = 4 };

void journal_pack(struct buffer *out, const struct entry *entry) {
    const struct bytes texts[] = {entry->payload,  entry->name,    entry->sender,
                                  entry->observed, entry->failure, entry->label};
    size_t count = COUNT_OF(texts), bytes = 0;
    while (count && texts[count - 1].size == 0) count--;
    for (size_t i = 0; i < count; i++) bytes += texts[i].size;
    bool is_short = bytes < UINT8_MAX - 64; /* The numbers and heads take less than that. */
    size_t mark = is_short ? (buffer_reserve(out, 2), out->size += 2) : pack_open(out);
    pack_array(out, 8 + count);
    PACK_NUMBERS(out, entry->kind, entry->flags, entry->hash, entry->version, entry->number, entry->task,
                 entry->ref, (uint64_t)entry->now_ms);
    for (size_t i = 0; i < count; i++) pack_string(out, texts[i]);
    if (!is_short) {
        pack_close_blob(out, mark);
        return;
    }
    out->data[mark - 2] = (char)PACK_BIN8;
    out->data[mark - 1] = (char)(out->size - mark);
}

void journal_append(struct core *core, struct instance *instance, const struct entry *entry) {
    struct ledger *ledger = instance->ledger;
    size_t before = ledger->journal.size;
    journal_pack(&ledger->journal, entry);
    ledger->entries++;
    core->unsealed_bytes += ledger->journal.size - before;
    ledger_touch(core, instance);
}

struct bytes journal_skip(struct bytes *journal) {
    const unsigned char *at = (const unsigned char *)journal->data;
    size_t head = journal->size && at[0] == PACK_BIN8 ? 2 : 5;
    if (journal->size < head) return NO_BYTES;
    size_t size = head == 2 ? at[1] : (size_t)at[1] << 24 | (size_t)at[2] << 16 | (size_t)at[3] << 8 | at[4];
    if (journal->size - head < size) return NO_BYTES;
    struct bytes entry = {journal->data + head, size};
    *journal = (struct bytes){entry.data + size, journal->size - head - size};
    return entry;
}

bool journal_read(struct bytes *journal, struct entry *entry) {
    struct record record;
    struct bytes packed = journal_skip(journal);
    if (!record_read(&record, &packed)) return false;
    entry->kind = (enum step_kind)record_number(&record);
    entry->flags = (uint32_t)record_number(&record);
    entry->hash = (uint32_t)record_number(&record);
    entry->version = (uint32_t)record_number(&record);
    entry->number = record_number(&record);
    entry->task = record_number(&record);
    entry->ref = record_number(&record);
    entry->now_ms = (int64_t)record_number(&record);
    entry->payload = record_bytes(&record);
    entry->name = record_bytes(&record);
    entry->sender = record_bytes(&record);
    entry->observed = record_bytes(&record);
    entry->failure = record_bytes(&record);
    entry->label = record_bytes(&record);
    return true;
}

void journal_abridge(struct bytes *value, size_t most_bytes, const char *format, struct buffer *room) {
    if (value->size <= most_bytes) return;
    char text[64];
    snprintf(text, sizeof text, format, value->size);
    room->size = 0;
    pack_text(room, text);
    *value = buffer_bytes(room);
}

/* The latest entries stay for people to read, so they need not stay whole. */
static void keep_for_show(struct buffer *out, struct bytes journal) {
    size_t count = 0;
    for (struct bytes rest = journal; journal_skip(&rest).size;) count++;
    for (; count > JOURNAL_KEPT_ENTRIES; count--) journal_skip(&journal);
    if (journal.size <= LARGEST_SHOWN_BYTES) {
        buffer_add(out, journal);
        return;
    }
    struct buffer note = {0};
    for (struct entry entry; journal_read(&journal, &entry); journal_pack(out, &entry))
        journal_abridge(&entry.payload, LARGEST_SHOWN_BYTES, "(%zu bytes, no longer kept)", &note);
    buffer_free(&note);
}

void journal_rebase(struct core *core, struct instance *instance, struct bytes before, struct bytes snapshot,
                    uint64_t next_id, struct bytes since) {
    struct ledger *ledger = instance->ledger;
    struct buffer journal = {0}, copy = {0};
    keep_for_show(&journal, before);
    ledger->replay_from = journal.size;
    buffer_add(&journal, since);
    buffer_add(&copy, snapshot);
    for (ledger->entries = 0; journal_skip(&since).size;) ledger->entries++;
    buffer_free(&ledger->journal);
    buffer_free(&ledger->snapshot);
    ledger->journal = journal;
    ledger->snapshot = copy;
    ledger->snapshot_next_id = next_id;
    ledger->new_snapshot = true;
    ledger->effort = 0;
    core->unsealed_bytes += snapshot.size;
    ledger_touch(core, instance);
}

void journal_snapshot(struct core *core, struct instance *instance) {
    buffer_recycle(&core->scratch);
    if (instance_has(instance, INSTANCE_AWAKE))
        core->options.behaviour->save(core->machine, &instance->mind, &core->scratch);
    journal_rebase(core, instance, buffer_bytes(&instance->ledger->journal), buffer_bytes(&core->scratch),
                   instance->next_id, NO_BYTES);
}

void journal_consider(struct core *core, struct instance *instance, uint64_t entries) {
    const struct ledger *ledger = instance->ledger;
    size_t bytes = ledger->journal.size - ledger->replay_from + ledger->effort;
    if (instance->lists[LIST_TASKS] || (ledger->entries < entries && bytes < BULKY_BYTES)) return;
    bool has_begun = instance_has(instance, INSTANCE_AWAKE) && !instance_has(instance, INSTANCE_UNSTARTED);
    if (bytes / SNAPSHOT_WEIGHT >= ledger->snapshot.size && has_begun) journal_snapshot(core, instance);
}
