#include <stdarg.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/pack.h"
#include "bridge/parts.h"

#define ID_STANDING item_name(LIST_KEPT, KEPT_STANDING, 0)

static void save(struct bridge *bridge) {
    struct buffer *out = &bridge->core->scratch;
    const uint64_t numbers[] = {bridge->mask,
                                bridge->life,
                                bridge->acknowledged.count,
                                bridge->acknowledged.stamp,
                                bridge->received.count,
                                bridge->received.stamp,
                                bridge->numbered,
                                bridge->refused};
    buffer_recycle(out);
    pack_array(out, COUNT_OF(numbers) + 3);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) pack_uint64(out, numbers[i]);
    pack_text(out, bridge->key);
    pack_string(out, buffer_bytes(&bridge->alias));
    pack_string(out, buffer_bytes(&bridge->prefix));
    struct message *old = item_find(bridge->instance, LIST_KEPT, ID_STANDING);
    if (old && bytes_equal(message_payload(old), buffer_bytes(out))) return;
    if (old) kept_drop(bridge, old);
    kept_add(bridge, KEPT_STANDING, ID_STANDING,
             message_new(MESSAGE_HOLDINGS, NO_BYTES, buffer_bytes(out), NO_BYTES));
}

void standing_start(struct core *core, struct instance *instance, const struct message *spawn) {
    (void)spawn;
    struct bridge fresh = {.core = core, .instance = instance};
    fresh.mask = hash_bytes(errand_make_key(core, fresh.key)) & ~1ULL; /* Incarnations are odd. */
    errand_make_key(core, fresh.key);
    save(&fresh);
}

void standing_seal(struct core *core, struct instance *instance) {
    (void)core;
    save(bridge_of(instance));
}

void standing_read(struct bridge *bridge) {
    const struct message *kept = item_find(bridge->instance, LIST_KEPT, ID_STANDING);
    struct bytes packed = kept ? message_payload(kept) : NO_BYTES;
    uint64_t *numbers[] = {&bridge->mask,
                           &bridge->life,
                           &bridge->acknowledged.count,
                           &bridge->acknowledged.stamp,
                           &bridge->received.count,
                           &bridge->received.stamp,
                           &bridge->numbered,
                           &bridge->refused};
    struct record record;
    record_read(&record, &packed);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) *numbers[i] = record_number(&record);
    struct bytes key = record_bytes(&record);
    snprintf(bridge->key, sizeof bridge->key, "%.*s", BYTES_ARGS(key));
    buffer_add(&bridge->alias, record_bytes(&record));
    buffer_add(&bridge->prefix, record_bytes(&record));
}

void standing_show(struct core *core, struct instance *instance, struct buffer *out) {
    (void)core;
    const struct bridge *bridge = bridge_of(instance);
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {{"waiting", bridge->counts[KEPT_OUTGOING]},
                   {"requests", bridge->counts[KEPT_ASK]},
                   {"conversations", bridge->counts[KEPT_CONVERSATION]},
                   {"subscriptions", bridge->counts[KEPT_SUBSCRIPTION]},
                   {"sent", bridge->acknowledged.count},
                   {"received", bridge->received.count},
                   {"refused", bridge->refused}};
    bool is_down = bridge->trouble.code;
    pack_map(out, COUNT_OF(figures) + 1 + is_down + (bridge->alias.size > 0));
    pack_text(out, "link");
    pack_text(out, is_down ? "down" : bridge->their_most_bytes ? "up" : "connecting");
    if (is_down) pack_text(out, "trouble");
    if (is_down) pack_text(out, bridge->trouble.message);
    if (bridge->alias.size) pack_text(out, "counterpart");
    if (bridge->alias.size) pack_string(out, buffer_bytes(&bridge->alias));
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        pack_text(out, figures[i].name);
        pack_uint64(out, figures[i].value);
    }
}

struct head standing_head(const struct bridge *bridge, struct mark mark) {
    bool is_near = bridge_is_near(bridge);
    return (struct head){.life = is_near ? bridge->life : bridge->instance->incarnation,
                         .most_bytes = bridge->core->options.limits.message_bytes,
                         .mount = instance_path(bridge->instance),
                         .mark = mark,
                         .key = is_near ? bytes_of(bridge->key) : NO_BYTES};
}

static void keep_text(struct bridge *bridge, struct buffer *kept, struct bytes text) {
    if (bytes_equal(buffer_bytes(kept), text)) return;
    kept->size = 0;
    buffer_add(kept, text);
    ledger_note(bridge->core, bridge->instance);
}

void standing_hear(struct bridge *bridge, const struct head *head, struct bridge_rights rights) {
    bridge->their_most_bytes = MAX(head->most_bytes, 1);
    keep_text(bridge, &bridge->alias, head->mount);
    keep_text(bridge, &bridge->prefix, rights.prefix);
}

void standing_complain(struct bridge *bridge, enum log_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    uint64_t complaint = hash_bytes(bytes_of(text));
    if (complaint != bridge->complaint)
        post_notice(bridge->core, bridge->instance, NOTICE_LOG, level, bytes_of(text), NO_BYTES);
    bridge->complaint = complaint;
    g_free(text);
}

void standing_go_down(struct bridge *bridge, const struct error *trouble) {
    bool is_news = trouble->code != bridge->trouble.code;
    bridge->trouble = *trouble;
    if (is_news)
        standing_complain(bridge, trouble->code == STEMMA_UNAVAILABLE ? LOG_WARN : LOG_ERROR,
                          "the bridge is down: %s", trouble->message);
    /* A try that was refused has put its requests back. */
    if (is_news || (trouble->code != STEMMA_UNAVAILABLE && g_hash_table_size(bridge->unsent)))
        asks_give_up(bridge);
}

void standing_come_up(struct bridge *bridge) {
    if (bridge->trouble.code) standing_complain(bridge, LOG_INFO, "the bridge is up again");
    bridge->trouble.code = STEMMA_OK;
}

int standing_explain(const struct bridge *bridge, struct error *error) {
    struct bytes path = instance_path(bridge->instance);
    if (bridge->instance->phase) return error_set(error, STEMMA_ENDED, "%.*s has ended", BYTES_ARGS(path));
    return error_set(error, bridge->trouble.code == STEMMA_UNAVAILABLE ? STEMMA_UNAVAILABLE : STEMMA_REFUSED,
                     "%.*s is down: %s", BYTES_ARGS(path), bridge->trouble.message);
}
