#include "base/hash.h"
#include "core/monitor/monitor.h"
#include "core/parts/errands.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/ties.h"
#include "core/parts/timers.h"

static void set_deadline(struct core *core, struct instance *instance, struct future *future,
                         int64_t due_ms) {
    struct message *timer = message_bare(MESSAGE_DEADLINE);
    timer->item.id = future->item.id + ID_OF_DEADLINE;
    timer->ref = future->item.id;
    timer->time_ms = due_ms;
    future->item.flags |= FUTURE_TIMED;
    timer_add(core, instance, timer);
}

/* A root may live for years, and nothing would be left to hear of its end. */
static bool is_unheeded(const struct step *step, const struct future *future) {
    return step->durable && !(step->in.flags & ENTRY_SURVIVES) && future_is_of_root(future);
}

static void send_off(struct core *core, struct instance *instance, struct message *message,
                     struct future *future) {
    if (UNLIKELY(instance_list(instance, LIST_TIES)) && !message->to_incarnation &&
        message->item.kind != MESSAGE_SPAWN) {
        const struct message *peer = peer_find(instance, message->to);
        if (peer) message->to_incarnation = peer->from_incarnation;
    }
    if (future) {
        future->to_incarnation = message->to_incarnation;
        if (message->time_ms) set_deadline(core, instance, future, message->time_ms);
        item_add(core, instance, LIST_FUTURES, &future->item);
        if (message->item.kind == MESSAGE_CONVERSE) peer_invite(core, instance, message->to);
        if (message->item.kind == MESSAGE_OBSERVE || message->item.kind == MESSAGE_SUBSCRIBE)
            tie_add(core, instance, message->to, message->item.kind);
    }
    post(core, instance, message);
}

void effects_apply(struct core *core, struct instance *instance, struct step *step) {
    if (step->reports) flow_report(core, instance, buffer_bytes(&core->report));
    for (struct message *message; (message = (struct message *)ring_shift(&step->effects));) {
        struct future *future = (struct future *)step->effects; /* A request's comes right after it. */
        if (future && future->item.list != LIST_FUTURES) future = NULL;
        if (future) ring_shift(&step->effects);
        if (future && is_unheeded(step, future)) {
            item_free(core, LIST_FUTURES, &future->item);
            message->item.flags &= ~(MESSAGE_ASKS | MESSAGE_WATCHES);
            post(core, instance, message);
        } else if (future && future_has(future, FUTURE_CHILD)) {
            spawn_child(core, instance, future, message);
        } else if (message->item.kind == MESSAGE_TIMER) {
            timer_add(core, instance, message);
        } else if (future && message->item.kind == MESSAGE_FETCH) {
            item_add(core, instance, LIST_FUTURES, &future->item);
            fetch_send(core, instance, message);
        } else if (message->item.kind == MESSAGE_CLEAR) {
            timer_clear(core, instance, message->ref);
            message_free(&core->places, message);
        } else if (message->item.kind == MESSAGE_COUNT || message->item.kind == MESSAGE_EVENT) {
            (message->item.kind == MESSAGE_COUNT ? flow_count : event_pass_on)(core, instance, message);
            message_free(&core->places, message);
        } else if (message->item.kind == MESSAGE_UNSUBSCRIBE) {
            tie_drop(core, instance, message->to, MESSAGE_SUBSCRIBE);
            subscription_give_back(core, instance, message->to,
                                   step->in.label.size ? item_first(instance, LIST_MAIL) : NULL);
            post(core, instance, message);
        } else if (message->item.kind == MESSAGE_ENDED) {
            peer_hang_up(core, instance, message->to);
            message_free(&core->places, message);
        } else {
            send_off(core, instance, message, future);
        }
    }
}

void effects_discard(struct core *core, struct step *step) {
    for (struct item *item; (item = (struct item *)ring_shift(&step->effects));)
        item_free(core, item->list, item);
    effects_drop_endings(core, step);
    step->conditional = step->reports = false;
    step->roots = 0;
}

void effects_drop_endings(struct core *core, struct step *step) {
    for (size_t i = 0; i < STEP_ENDINGS; i++) {
        if (step->endings[i]) message_free(&core->places, step->endings[i]);
        step->endings[i] = NULL;
    }
}

/* Not the undos: new code may add one for work that old code has done. */
uint32_t effects_hash(const struct step *step) {
    return step->digest || step->outcome == STEP_WAITING
               ? (uint32_t)hash_mix(step->digest, step->outcome == STEP_WAITING && step->shielded)
               : 0;
}
