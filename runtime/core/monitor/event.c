/* An event's payload is the table that hooks get. An observed instance keeps each MESSAGE_OBSERVE, whose
 * `time` is when a summary may next be sent and whose `ref` is a hash of the last; the observer keeps a tie.
 * Whichever ends first tells the other. */
#include "base/hash.h"
#include "base/pack.h"
#include "core/monitor/monitor.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/ties.h"
#include "core/parts/timers.h"

static uint64_t observer_id(const struct place *place) { return item_name(LIST_OBSERVERS, place->hash, 0); }
static uint64_t timer_id(uint64_t observer) { return item_name(LIST_TIMERS, observer, 0); }

static void send_copy(struct core *core, struct instance *instance, const struct message *observer,
                      struct bytes event) {
    struct message *copy = message_new(MESSAGE_EVENT, NO_BYTES, event, NO_BYTES);
    copy->item.flags = MESSAGE_OBSERVED;
    post_to(core, instance, observer->from, observer->from_incarnation, copy);
}

void event_pass_on(struct core *core, struct instance *instance, const struct message *event) {
    if (message_has(event, MESSAGE_OBSERVED)) return;
    struct bytes parent = path_parent(instance_path(instance)); /* It hears in any case. */
    EACH_ITEM(struct message, observer, instance, LIST_OBSERVERS)
    if (!bytes_equal(place_path(observer->from), parent))
        send_copy(core, instance, observer, message_payload(event));
    if (instance->presence == PRESENCE_LIVE)
        flow_post_up(core, instance, message_new(MESSAGE_EVENT, NO_BYTES, message_payload(event), NO_BYTES));
}

void event_deliver(struct core *core, struct instance *instance, struct message *message) {
    bool has_hook = instance->presence == PRESENCE_LIVE && instance_trait(instance, TRAIT_EVENT);
    if (has_hook && (!instance->phase || ending_takes(instance, message) ||
                     instance_has(instance, INSTANCE_RESTARTING))) {
        item_add(core, instance, LIST_EVENTS, &message->item);
        core_ready(core, instance);
        pressure_apply(core, instance, message);
        return;
    }
    event_pass_on(core, instance, message);
    message_free(&core->places, message);
}

static void schedule_summary(struct core *core, struct instance *instance, const struct message *observer) {
    if (!message_has(observer, MESSAGE_WATCHES) ||
        item_find(instance, LIST_TIMERS, timer_id(observer->item.id)))
        return;
    struct message *timer = message_bare(MESSAGE_SUMMARY);
    timer->item.id = timer_id(observer->item.id);
    timer->ref = observer->item.id;
    timer->time_ms = observer->time_ms > core->now_ms ? observer->time_ms : core->now_ms;
    timer_add(core, instance, timer);
}

void event_schedule_summaries(struct core *core, struct instance *instance) {
    EACH_ITEM(struct message, observer, instance, LIST_OBSERVERS) schedule_summary(core, instance, observer);
}

void event_pack(struct buffer *out, struct bytes source, struct bytes name, struct bytes payload) {
    pack_map(out, 2 + (payload.size > 0));
    pack_text(out, "source");
    pack_string(out, source);
    pack_text(out, "name");
    pack_string(out, name);
    if (payload.size) pack_text(out, "payload");
    buffer_add(out, payload);
}

void event_send_summary(struct core *core, struct instance *instance, uint64_t id) {
    struct message *observer = item_find(instance, LIST_OBSERVERS, id);
    if (!observer) return;
    struct buffer summary = {0}, event = {0};
    flow_summarise(core, instance, &summary);
    uint64_t hash = hash_bytes(buffer_bytes(&summary));
    if (hash != observer->ref) {
        observer->ref = hash;
        observer->time_ms = core->now_ms + (int64_t)observer->number;
        item_touch(core, instance, &observer->item);
        event_pack(&event, instance->presence == PRESENCE_TOTALS ? BYTES("/") : instance_path(instance),
                   BYTES("summary"), buffer_bytes(&summary));
        send_copy(core, instance, observer, buffer_bytes(&event));
    }
    buffer_free(&summary);
    buffer_free(&event);
}

void event_deliver_observer(struct core *core, struct instance *instance, struct message *message) {
    struct message *old = item_find(instance, LIST_OBSERVERS, observer_id(message->from));
    if (message_has(message, MESSAGE_OBSERVED)) {
        tie_drop(core, instance, message->from, MESSAGE_OBSERVE);
    } else if (old) {
        timer_clear(core, instance, timer_id(old->item.id));
        item_drop(core, instance, &old->item);
    }
    if (message->item.kind == MESSAGE_UNOBSERVE) {
        message_free(&core->places, message);
        return;
    }
    post_reply(core, instance, message, MESSAGE_OK, NO_BYTES);
    message->item.id = observer_id(message->from);
    message->ref = 0;
    item_add(core, instance, LIST_OBSERVERS, &message->item);
    schedule_summary(core, instance, message);
}

void event_end(struct core *core, struct instance *instance) {

    for (struct message *observer; (observer = item_first(instance, LIST_OBSERVERS));) {
        struct message *notice = message_bare(MESSAGE_UNOBSERVE);
        notice->item.flags = MESSAGE_OBSERVED;
        post_to(core, instance, observer->from, observer->from_incarnation, notice);
        item_drop(core, instance, &observer->item);
    }
    EACH_ITEM(struct message, tie, instance, LIST_TIES)
    if (tie->item.kind == MESSAGE_OBSERVE)
        post_to(core, instance, tie->from, 0, message_bare(MESSAGE_UNOBSERVE));
}
