/* Notices for those who watch. */
#include "core/parts/history.h"
#include "core/parts/mail.h"
#include "core/parts/showing.h"

/* A few large values would push all other changes out. */
enum { LARGEST_VALUE_BYTES = 4096 };
#define ABRIDGED "(a value of %zu bytes)"

void change_status(struct core *core, struct instance *instance, enum status status) {
    if (watchlist_has(core->options.watchlist, instance_path(instance), true, core->now_ms))
        post_notice(core, instance, NOTICE_CHANGE, LOG_INFO, bytes_of(status_name(status)), NO_BYTES);
}

void change_step(struct core *core, struct instance *instance, struct entry entry) {
    if (!watchlist_has(core->options.watchlist, instance_path(instance), false, core->now_ms)) return;
    struct buffer payload = {0}, failure = {0}, step = {0};
    journal_abridge(&entry.payload, LARGEST_VALUE_BYTES, ABRIDGED, &payload);
    journal_abridge(&entry.failure, LARGEST_VALUE_BYTES, ABRIDGED, &failure);
    describe_step(&entry, &step);
    post_notice(core, instance, NOTICE_CHANGE, LOG_DEBUG, NO_BYTES, buffer_bytes(&step));
    buffer_free(&payload);
    buffer_free(&failure);
    buffer_free(&step);
}
