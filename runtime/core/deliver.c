#include "base/pack.h"
#include "core/monitor/monitor.h"
#include "core/parts/built_ins.h"
#include "core/parts/deadlock.h"
#include "core/parts/errands.h"
#include "core/parts/history.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/showing.h"
#include "core/parts/storage.h"
#include "core/parts/ties.h"

bool deliver_is_barred(size_t private_size, const struct message *message) {
    if (LIKELY(private_size == 0)) return false;
    const struct place *sender = message_sender(message);
    if (sender && path_within(place_path(sender), (struct bytes){message->to->text, private_size}))
        return false;
    switch (message->item.kind) {
    case MESSAGE_CALL:
    case MESSAGE_SEND:
    case MESSAGE_BROKER:
    case MESSAGE_SUBSCRIBE:
    case MESSAGE_QUERY: return true;
    case MESSAGE_SUMMARY:
    case MESSAGE_OBSERVE:
    case MESSAGE_AWAIT:
    case MESSAGE_CONVERSE:
    case MESSAGE_SUSPEND:
    case MESSAGE_RESUME:
    case MESSAGE_CANCEL:
    case MESSAGE_TERMINATE: return sender != NULL; /* Operators may. */
    default: return false;
    }
}

void deliver_bar(struct core *core, struct message *message) {
    post_refusal(core, NULL, message, STEMMA_REFUSED, "%.*s is inside a private process",
                 BYTES_ARGS(place_path(message->to)));
}

bool deliver_admits(struct core *core, struct instance *instance, struct message *message) {
    if (LIKELY(message_sender(message))) return true;
    if (message->name_size && message->bytes[0] == '_') {
        post_refusal(core, instance, message, STEMMA_REFUSED,
                     "'%.*s' begins with _, so it is not for clients", BYTES_ARGS(message_name(message)));
        return false;
    }
    /* A few large messages can take as much memory as a great many small ones. */
    bool bulky =
        instance->mail && core->mail_bytes >= core->options.limits.step_bytes && message->payload_size;
    if ((instance->mail < core->options.limits.mailbox && !bulky) || message->item.kind == MESSAGE_QUERY)
        return true;
    if (!message_has(message, MESSAGE_ASKS)) return true; /* A transaction's, which has committed. */
    post_refusal(core, instance, message, STEMMA_FULL, "%.*s has %u messages queued; try again later",
                 BYTES_ARGS(instance_path(instance)), instance->mail);
    return false;
}

void deliver_later(struct core *core, struct instance *instance, struct message *message) {
    item_add(core, instance, LIST_DEFERRED, &message->item);
}

void deliver_mail(struct core *core, struct instance *instance, struct message *message) {
    bool aside = UNLIKELY(instance->phase) && !ending_takes(instance, message);
    item_add(core, instance, aside ? LIST_ASIDE : LIST_MAIL, &message->item);
    if (instance->turns == 0) core_ready(core, instance);
}

static uint64_t watcher_id(const struct message *message) {
    return item_name(LIST_WATCHERS, message->from_incarnation, message->ref);
}

void deliver_watcher(struct core *core, struct instance *instance, struct message *message) {
    message->item.id = watcher_id(message);
    item_add(core, instance, LIST_WATCHERS, &message->item);
}

struct message *deliver_find_watcher(struct instance *instance, const struct message *withdrawal) {
    return item_find(instance, LIST_WATCHERS, watcher_id(withdrawal));
}

void deliver_give_up(struct core *core, struct instance *instance, const struct message *request,
                     enum error_code code, struct bytes cycle, bool begun) {
    struct error error;
    struct bytes path = place_path(request->to);
    if (code == STEMMA_OK) return;
    if (code == STEMMA_DEADLOCK) {
        error_set(&error, code, "%.*s waits, directly or not, for its own caller", BYTES_ARGS(path));
    } else {
        error_set(&error, code, "%.*s did not %s in time", BYTES_ARGS(path),
                  message_has(request, MESSAGE_WATCHES) ? "end" : "answer");
    }
    struct buffer *out = &core->scratch;
    buffer_recycle(out);
    error_pack(out, &error, 1 + (cycle.size > 0));
    pack_text(out, "begun");
    pack_flag(out, begun);
    if (cycle.size) pack_text(out, "cycle");
    buffer_add(out, cycle);
    uint32_t flags =
        (begun ? MESSAGE_INTERIM : MESSAGE_TRY_AGAIN) | (code == STEMMA_DEADLOCK ? MESSAGE_CUT_SHORT : 0);
    post_reply(core, instance, request, flags, buffer_bytes(out));
}

bool deliver_withdraw_from(struct core *core, struct instance *instance, enum list list,
                           const struct message *withdrawal) {
    struct message *request = askers_find(instance, list, withdrawal);
    if (!request) return false;
    bool begun = list == LIST_KEPT || message_has(request, MESSAGE_CUT_SHORT);
    deliver_give_up(core, instance, request, (enum error_code)withdrawal->number, message_payload(withdrawal),
                    begun);
    /* Requests mostly time out in order, so the next search should not have to pass this one. */
    (begun ? item_touch : item_drop)(core, instance, &request->item);
    pressure_ease(core, instance);
    return true;
}

static void withdraw(struct core *core, struct instance *instance, struct message *message) {
    struct message *watcher = deliver_find_watcher(instance, message);
    if (watcher) {
        deliver_give_up(core, instance, watcher, (enum error_code)message->number, message_payload(message),
                        true);
        item_drop(core, instance, &watcher->item);
    } else if (message->number != STEMMA_OK) {
        static const enum list lists[] = {LIST_KEPT, LIST_MAIL, LIST_ASIDE, LIST_DEFERRED};
        for (size_t i = 0; i < COUNT_OF(lists); i++)
            if (deliver_withdraw_from(core, instance, lists[i], message)) break;
    }
    message_free(&core->places, message);
}

static void take_in(struct core *core, struct instance *instance, struct message *message) {
    if (!deliver_admits(core, instance, message)) return;
    if (message->item.kind == MESSAGE_SEND && UNLIKELY(message_has(message, MESSAGE_ASKS))) {
        /* A client is not told that its message is safe when it will never be handled. */
        if (instance_is_ending(instance) && !instance_has(instance, INSTANCE_RESTARTING)) {
            post_ended(core, instance, message);
            return;
        }
        post_reply(core, instance, message, MESSAGE_OK, NO_BYTES);
        message->item.flags &= ~MESSAGE_ASKS;
    }
    deliver_mail(core, instance, message);
    pressure_apply(core, instance, message);
}

static void control(struct core *core, struct instance *instance, struct message *message) {
    enum message_kind kind = message->item.kind;
    if (message_has(message, MESSAGE_OF_CHILD)) core_hatch(core, instance);
    if (kind == MESSAGE_TERMINATE) {
        ending_terminate(core, instance);
        if (message_has(message, MESSAGE_ASKS)) {
            deliver_watcher(core, instance, message);
            return;
        }
    } else if (kind == MESSAGE_CANCEL) {
        ending_cancel(core, instance);
    } else if (kind == MESSAGE_RESUME) {
        instance_set(core, instance, INSTANCE_SUSPENDED, false);
        if (!message_has(message, MESSAGE_KEEP_STALL)) trouble_unstall(core, instance);
        cascade_all(core, instance, kind, message->item.flags & MESSAGE_KEEP_STALL);
        core_ready(core, instance);
    } else if (!instance_is_ending(instance) || instance_has(instance, INSTANCE_RESTARTING)) {
        instance_set(core, instance, INSTANCE_SUSPENDED, true);
        cascade_all(core, instance, kind, 0);
    }
    post_reply(core, instance, message, MESSAGE_OK, NO_BYTES);
    message_free(&core->places, message);
}

static bool reads(enum message_kind kind) {
    return kind == MESSAGE_QUERY || kind == MESSAGE_SUMMARY ||
           (kind >= MESSAGE_INSPECT && kind <= MESSAGE_FAULTS);
}

static void read_from(struct core *core, struct instance *instance, struct message *message) {
    if (instance->ledger) ledger_age(core, instance);
    if (message->item.kind != MESSAGE_QUERY) {
        describe(core, instance, message);
    } else if (deliver_admits(core, instance, message)) {
        query_answer(core, instance, message);
    }
}

static void deliver_to_record(struct core *core, struct instance *record, struct message *message) {
    switch (message->item.kind) {
    case MESSAGE_AWAIT: outcome_answer(core, record, message); break;
    case MESSAGE_SUSPEND:
    case MESSAGE_RESUME:
    case MESSAGE_CANCEL:
    case MESSAGE_TERMINATE: post_reply(core, record, message, MESSAGE_OK, NO_BYTES); break;
    case MESSAGE_PROBE: probe_answer(core, NULL, NULL, message); return;
    case MESSAGE_MOVE: move_deliver(core, record, message); return;
    default: post_ended(core, record, message); return;
    }
    message_free(&core->places, message);
}

/* What would otherwise find an instance without its first steps. */
static bool waits_for_start(enum message_kind kind) {
    return reads(kind) || kind == MESSAGE_SUSPEND || kind == MESSAGE_RESUME || kind == MESSAGE_CANCEL ||
           kind == MESSAGE_UPGRADE;
}

static bool must_wait(struct core *core, struct instance *instance, const struct message *message) {
    if (instance_has(instance, INSTANCE_TRANSACTING)) return transaction_defers(core, instance, message);
    return instance_is_starting(instance) && waits_for_start(message->item.kind);
}

/* True if it has taken the message. */
static bool diverts(struct core *core, struct instance *instance, struct message *message) {
    if (instance_has(instance, INSTANCE_BUILT_IN)) return built_in_deliver(core, instance, message);
    if (!must_wait(core, instance, message)) return false;
    deliver_later(core, instance, message);
    return true;
}

static void deliver_to_live(struct core *core, struct instance *instance, struct message *message) {
    switch (message->item.kind) {
    case MESSAGE_REPLY: future_on_reply(core, instance, message); break;
    case MESSAGE_CALL:
    case MESSAGE_SEND:
    case MESSAGE_CONVERSE: take_in(core, instance, message); break;
    case MESSAGE_CHILD_ENDED: spawn_on_child_ended(core, instance, message); break;
    case MESSAGE_ENDED: deliver_mail(core, instance, message); break;
    case MESSAGE_AWAIT: deliver_watcher(core, instance, message); break;
    case MESSAGE_WITHDRAW: withdraw(core, instance, message); break;
    case MESSAGE_SUSPEND:
    case MESSAGE_RESUME:
    case MESSAGE_CANCEL:
    case MESSAGE_TERMINATE: control(core, instance, message); break;
    case MESSAGE_HOLD:
    case MESSAGE_RELEASE:
    case MESSAGE_PARDON: pressure_deliver(core, instance, message); break;
    case MESSAGE_TANGLED:
    case MESSAGE_PUT_OFF:
    case MESSAGE_BREAK:
    case MESSAGE_CHECKED: probe_deliver(core, instance, message); break;
    case MESSAGE_PROBE: probe_answer(core, instance, NULL, message); break;
    case MESSAGE_ROLLUP: flow_receive(core, instance, message); break;
    case MESSAGE_EVENT: event_deliver(core, instance, message); break;
    case MESSAGE_OBSERVE:
    case MESSAGE_UNOBSERVE: event_deliver_observer(core, instance, message); break;
    case MESSAGE_REDELIVER: fault_redeliver(core, instance, message); break;
    case MESSAGE_TRANSACTED: transaction_on_answer(core, instance, message); break;
    case MESSAGE_FETCHED: fetch_on_answer(core, instance, message); break;
    case MESSAGE_UPGRADE: upgrade_deliver(core, instance, message); break;
    case MESSAGE_MOVE: move_deliver(core, instance, message); break;
    case MESSAGE_DELIVER:
    case MESSAGE_UNSUBSCRIBE: subscription_deliver(core, instance, message); break;
    default: message_free(&core->places, message);
    }
}

void deliver(struct core *core, struct instance *instance, struct message *message) {
    enum message_kind kind = message->item.kind;
    if (UNLIKELY(kind == MESSAGE_SPAWN)) {
        post_refusal(core, NULL, message, STEMMA_EXISTS, "%.*s %s", BYTES_ARGS(instance_path(instance)),
                     instance->presence == PRESENCE_LIVE ? "exists"
                                                         : "has ended, and its record is still kept");
    } else if (UNLIKELY(deliver_is_barred(instance->private_size, message)) &&
               !peer_find(instance, message->from)) {
        deliver_bar(core, message);
    } else if (UNLIKELY(message->to_incarnation && message->to_incarnation != instance->incarnation)) {
        if (kind == MESSAGE_PROBE) probe_answer(core, NULL, NULL, message);
        if (kind != MESSAGE_PROBE) post_ended(core, NULL, message);
    } else if (UNLIKELY(
                   instance_has(instance, INSTANCE_UNSTARTED | INSTANCE_TRANSACTING | INSTANCE_BUILT_IN)) &&
               diverts(core, instance, message)) {
        return;
    } else if (reads(kind)) {
        read_from(core, instance, message);
    } else {
        (instance->presence == PRESENCE_LIVE ? deliver_to_live : deliver_to_record)(core, instance, message);
    }
}
