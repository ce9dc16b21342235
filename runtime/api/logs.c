#include "api/logs.h"

#include <math.h>

#include "api/answer.h"
#include "base/path.h"

const char *const logs_level_names[] = {"debug", "info", "warn", "error"};

struct log_entry {
    enum log_level level;
    size_t path_size, packed_size;
    char data[]; /* The path, then the packed entry. */
};

void logs_open(struct logs *logs) {
    *logs = (struct logs){.ring = memory_alloc(LOGS_ENTRIES * sizeof(void *)), .first = 1, .next = 1};
    pthread_mutex_init(&logs->lock, NULL);
}

static void drop_oldest(struct logs *logs) {
    struct log_entry *entry = logs->ring[logs->first++ % LOGS_ENTRIES];
    logs->bytes -= entry->path_size + entry->packed_size;
    free(entry);
}

void logs_close(struct logs *logs) {
    while (logs->first < logs->next) drop_oldest(logs);
    free((void *)logs->ring);
    pthread_mutex_destroy(&logs->lock);
}

/* One huge entry must not push all the others out. */
static void pack_entry(struct buffer *out, const struct notice *notice, uint64_t sequence) {
    bool stalled = notice->kind == NOTICE_STALLED;
    bool has_fields = notice->fields.size && notice->fields.size <= LOGS_ENTRY_BYTES;
    bool cut = notice->text.size > LOGS_ENTRY_BYTES || notice->fields.size > LOGS_ENTRY_BYTES;
    struct bytes text = notice->text;
    if (text.size > LOGS_ENTRY_BYTES) text.size = LOGS_ENTRY_BYTES;

    pack_map(out, 6 + (size_t)has_fields + stalled + cut);
    answer_put_integer(out, "sequence", (int64_t)sequence);
    pack_text(out, "time");
    pack_double(out, (double)notice->time_ms / 1000);
    answer_put_text(out, "level", bytes_of(logs_level_names[notice->level]));
    answer_put_text(out, "path", notice->path);
    answer_put_integer(out, "version", notice->version);
    answer_put_text(out, "text", text);
    if (has_fields) {
        pack_text(out, "fields");
        pack_packed(out, notice->fields);
    }
    if (stalled) {
        pack_text(out, "stalled");
        pack_true(out);
    }
    if (cut) {
        pack_text(out, "cut");
        pack_true(out);
    }
}

/* With the lock. */
static void keep(struct logs *logs, enum log_level level, struct bytes path, struct bytes packed) {
    size_t size = path.size + packed.size;
    struct log_entry *entry = memory_alloc(sizeof *entry + size);
    *entry = (struct log_entry){level, path.size, packed.size};
    if (path.size) memcpy(entry->data, path.data, path.size);
    memcpy(entry->data + entry->path_size, packed.data, packed.size);

    while (logs->next - logs->first == LOGS_ENTRIES || logs->bytes + size > LOGS_BYTES) drop_oldest(logs);
    logs->ring[logs->next++ % LOGS_ENTRIES] = entry;
    logs->bytes += size;
}

void logs_add(struct logs *logs, const struct notice *notice, struct buffer *packed) {
    packed->size = 0;
    pthread_mutex_lock(&logs->lock);
    pack_entry(packed, notice, logs->next);
    keep(logs, notice->level, notice->path, buffer_bytes(packed));
    pthread_mutex_unlock(&logs->lock);
}

void logs_adopt(struct logs *logs, const msgpack_object *entry, const char *node) {
    struct buffer packed = {0};
    enum log_level level = LOG_DEBUG;
    while (level < LOG_ERROR && !bytes_equal(answer_text(entry, "level"), bytes_of(logs_level_names[level])))
        level++;
    pthread_mutex_lock(&logs->lock);
    pack_map(&packed, entry->via.map.size + 1);
    answer_put_integer(&packed, "sequence", (int64_t)logs->next);
    for (uint32_t i = 1; i < entry->via.map.size; i++) {
        tree_pack(&packed, &entry->via.map.ptr[i].key);
        tree_pack(&packed, &entry->via.map.ptr[i].val);
    }
    answer_put_text(&packed, "node", bytes_of(node));
    keep(logs, level, answer_text(entry, "path"), buffer_bytes(&packed));
    pthread_mutex_unlock(&logs->lock);
    buffer_free(&packed);
}

int64_t logs_time_ms(const msgpack_object *entry) { return llround(tree_get(entry, "time")->via.f64 * 1000); }

static const struct log_entry *wanted(const struct logs *logs, uint64_t sequence,
                                      const struct logs_filter *filter) {
    const struct log_entry *entry = logs->ring[sequence % LOGS_ENTRIES];
    struct bytes path = {entry->data, entry->path_size};
    bool grave = entry->level >= filter->level || (filter->all_of_top && path.size == filter->top.size);
    return grave && path_within(path, filter->top) ? entry : NULL;
}

struct logs_span logs_span(struct logs *logs) {
    pthread_mutex_lock(&logs->lock);
    struct logs_span span = {logs->first, logs->next};
    pthread_mutex_unlock(&logs->lock);
    return span;
}

void logs_read(struct logs *logs, const struct logs_filter *filter, struct buffer *out) {
    pthread_mutex_lock(&logs->lock);
    uint64_t at = logs->next;
    if (filter->follows) /* A number that is yet to come is from before a restart. */
        at = filter->after < logs->first || filter->after >= logs->next ? logs->first : filter->after + 1;
    else
        for (size_t found = 0; at > logs->first && found < filter->limit;)
            found += wanted(logs, --at, filter) != NULL;

    size_t mark = pack_open(out), count = 0;
    for (; at < logs->next && count < filter->limit; at++) {
        const struct log_entry *entry = wanted(logs, at, filter);
        if (!entry) continue;
        buffer_append(out, entry->data + entry->path_size, entry->packed_size);
        count++;
    }
    pack_close_array(out, mark, count);
    pthread_mutex_unlock(&logs->lock);
}
