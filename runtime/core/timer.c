#include "core/monitor/monitor.h"
#include "core/parts/mail.h"
#include "core/parts/timers.h"

enum { MOST_FIRED_AT_ONCE = 1024 }; /* So that what they wake can run, and be evicted, in between. */

static void reschedule(struct core *core, struct extras *extras) {
    if (extras->timers.count) {
        heap_put(&core->timers, &extras->slot, heap_next_ms(&extras->timers), extras->instance->incarnation);
    } else {
        heap_remove(&core->timers, &extras->slot);
    }
}

void timer_arm(struct core *core, struct instance *instance, struct message *timer) {
    heap_put(&instance->extras->timers, &timer->slot, timer->time_ms, timer->item.id);
    reschedule(core, instance->extras);
}

static void timer_disarm(struct core *core, struct instance *instance, struct message *timer) {
    heap_remove(&instance->extras->timers, &timer->slot);
    reschedule(core, instance->extras);
}

void timer_add(struct core *core, struct instance *instance, struct message *timer) {
    item_add(core, instance, LIST_TIMERS, &timer->item);
    timer_arm(core, instance, timer);
}

void timer_clear(struct core *core, struct instance *instance, uint64_t id) {
    struct message *timer = item_find(instance, LIST_TIMERS, id);
    if (!timer) return;
    timer_disarm(core, instance, timer);
    item_drop(core, instance, &timer->item);
}

static void fire(struct core *core, struct instance *instance, struct message *timer) {
    timer_disarm(core, instance, timer);
    if (timer->item.kind == MESSAGE_TIMER) {
        struct message *tick = message_bare(MESSAGE_TICK);
        tick->ref = timer->item.id;
        tick->time_ms = timer->time_ms;
        timer->time_ms = 0;
        item_touch(core, instance, &timer->item);
        deliver_mail(core, instance, tick);
    } else if (timer->item.kind == MESSAGE_DEADLINE) {
        future_withdraw(core, instance, item_find(instance, LIST_FUTURES, timer->ref), STEMMA_TIMEOUT,
                        NO_BYTES);
        item_drop(core, instance, &timer->item);
    } else if (timer->item.kind == MESSAGE_TRANSACTION) {
        timer->time_ms = 0;
        core_ready(core, instance);
    } else if (timer->item.kind == MESSAGE_ALARM) {
        item_drop(core, instance, &timer->item);
        core_ready(core, instance);
    } else if (timer->item.kind == MESSAGE_SUMMARY) {
        event_send_summary(core, instance, timer->ref);
        item_drop(core, instance, &timer->item);
    } else if (timer->item.kind == MESSAGE_RESTART || timer->item.kind == MESSAGE_REFETCH) {
        item_move(core, instance, LIST_URGENT, &timer->item);
        core_ready(core, instance);
    } else {
        item_remove(core, instance, &timer->item);
        task_enqueue(core, instance, item_find(instance, LIST_TASKS, timer->ref), timer);
    }
}

void timer_fire_own(struct core *core, struct instance *instance) {
    struct heap *timers = &instance_extras(instance)->timers;
    while (heap_next_ms(timers) <= core->now_ms)
        fire(core, instance, CONTAINER_OF(timers->entries[0].slot, struct message, slot));
}

void timer_fire_due(struct core *core) {
    /* One is fired in any case, or a worker that is always busy would fire none. */
    do {
        timer_fire_own(core, CONTAINER_OF(core->timers.entries[0].slot, struct extras, slot)->instance);
    } while (core->counts.ready < MOST_FIRED_AT_ONCE && heap_next_ms(&core->timers) <= core->now_ms);
}

/* The first time after the present in the timer's rhythm, so that missed ticks merge. 0 if there is none. */
static int64_t next_due_ms(const struct message *timer, int64_t last_ms, int64_t now_ms) {
    struct record record;
    struct bytes extra = message_extra(timer);
    int64_t period_ms = (int64_t)timer->number, due_ms = 0;
    if (now_ms < last_ms) now_ms = last_ms; /* The clock has been set back. */
    if (period_ms) return last_ms + ((now_ms - last_ms) / period_ms + 1) * period_ms;
    if (!record_read(&record, &extra)) return 0;
    struct error error;
    struct bytes cron = record_bytes(&record), zone = record_bytes(&record);
    return cron_next(cron, zone, now_ms, &due_ms, &error) ? 0 : due_ms;
}

struct message *timer_take(struct core *core, struct instance *instance, struct message *tick) {
    struct message *timer = item_find(instance, LIST_TIMERS, tick->ref);
    int64_t last_ms = tick->time_ms;
    item_drop(core, instance, &tick->item);
    if (!timer) return NULL;
    struct message *message =
        message_new(MESSAGE_SEND, message_name(timer), message_payload(timer), NO_BYTES);
    post_sign(instance, message);
    item_add(core, instance, LIST_URGENT, &message->item);
    if (instance->now_ms < last_ms) instance->now_ms = last_ms;
    timer->time_ms = next_due_ms(timer, last_ms, core->now_ms);
    if (timer->time_ms) {
        item_touch(core, instance, &timer->item);
        timer_arm(core, instance, timer);
    } else {
        item_drop(core, instance, &timer->item);
    }
    return message;
}
