/* Notices for those who watch. */
#include "base/pack.h"
#include "core/parts.h"

enum { LARGEST_VALUE_BYTES = 4096 };

void change_status(struct core *core, struct instance *instance, enum status status) {
    if (watchlist_has(core->options.watchlist, instance_path(instance), true, core->now_ms))
        post_notice(core, instance, NOTICE_CHANGE, LOG_INFO, bytes_of(status_name(status)), NO_BYTES);
}

/* A few large values would push all other changes out. */
static void abridge(struct bytes *value, struct buffer *room) {
    if (value->size <= LARGEST_VALUE_BYTES) return;
    char text[48];
    snprintf(text, sizeof text, "(a value of %zu bytes)", value->size);
    pack_text(room, text);
    *value = buffer_bytes(room);
}

void change_step(struct core *core, struct instance *instance, struct entry entry) {
    if (!watchlist_has(core->options.watchlist, instance_path(instance), false, core->now_ms)) return;
    struct buffer payload = {0}, failure = {0}, step = {0};
    abridge(&entry.payload, &payload);
    abridge(&entry.failure, &failure);
    describe_step(&entry, &step);
    post_notice(core, instance, NOTICE_CHANGE, LOG_DEBUG, NO_BYTES, buffer_bytes(&step));
    buffer_free(&payload);
    buffer_free(&failure);
    buffer_free(&step);
}
