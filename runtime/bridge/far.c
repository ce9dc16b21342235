/* The far side answers a push at once, and holds a poll until it has something to send. A request may be an
 * old one that the network has held up, so one that does not fit is turned down and changes nothing. */
#include "base/pack.h"
#include "bridge/parts.h"

enum { ABSENT_MS = 5000 };

#define ID_POLL item_name(LIST_KEPT, KEPT_POLL, 0)

static struct head head_of(const struct message *request, struct bytes *frames) {
    struct head head;
    struct error unused; /* It has been read before. */
    *frames = message_payload(request);
    wire_read_head(frames, &head, &unused);
    return head;
}

static void disown(struct core *core, struct message *request) {
    post_refusal(core, NULL, request, STEMMA_LOST, "the far side does not know this bridge");
}

bool far_admits(struct core *core, struct bytes mount, struct message *message) {
    struct bytes frames;
    if (message->item.kind != MESSAGE_EXCHANGE) {
        post_refusal(core, NULL, message, message->to_incarnation ? STEMMA_ENDED : STEMMA_NOT_FOUND,
                     "no bridge is connected at %.*s", BYTES_ARGS(mount));
        return false;
    }
    if (!head_of(message, &frames).life) return true;
    disown(core, message);
    return false;
}

static void answer(struct bridge *bridge, struct message *request, struct mark mark, bool with_frames) {
    struct head head = standing_head(bridge, mark);
    struct buffer body = {0};
    size_t start = pack_open(&body);
    wire_pack_head(&body, &head);
    if (with_frames) outbox_pack(bridge, &body);
    pack_close_blob(&body, start);
    post_reply(bridge->core, bridge->instance, request, MESSAGE_OK, buffer_bytes(&body));
    buffer_free(&body);
    message_free(&bridge->core->places, request);
}

static void forget_poll(struct bridge *bridge) {
    if (bridge->counts[KEPT_POLL]) kept_drop(bridge, item_find(bridge->instance, LIST_KEPT, ID_POLL));
}

/* In a cluster a connection outlasts this instance's move to another node, and would wait in vain. */
static void keep_poll(struct bridge *bridge) {
    forget_poll(bridge);
    if (bridge->core->options.roster) kept_add(bridge, KEPT_POLL, ID_POLL, message_stub(bridge->poll));
}

static void answer_poll(struct bridge *bridge, bool with_frames) {
    bridge->heard_ms = bridge->core->now_ms;
    forget_poll(bridge);
    answer(bridge, g_steal_pointer(&bridge->poll), bridge->acknowledged, with_frames);
}

static void hold_poll(struct bridge *bridge, struct message *request) {
    if (bridge->poll)
        post_refusal(bridge->core, NULL, bridge->poll, STEMMA_UNAVAILABLE,
                     "another connection has taken its place; is a copy of this store running?");
    bridge->poll = request;
    standing_come_up(bridge);
    /* It has no deadline, so it only asks whether we are there. */
    if (!request->time_ms) answer_poll(bridge, true);
    if (bridge->poll) keep_poll(bridge);
}

void far_on_request(struct bridge *bridge, struct message *request) {
    struct core *core = bridge->core;
    struct instance *instance = bridge->instance;
    struct bridge_rights rights = wire_read_rights(message_extra(request));
    struct bytes frames;
    struct head head = head_of(request, &frames);
    struct error error;
    if (instance->phase || (head.life && head.life != instance->incarnation)) {
        disown(core, request);
        return;
    }
    if (instance_has(instance, INSTANCE_SUSPENDED) && head.verb != VERB_CLOSE) {
        post_refusal(core, NULL, request, STEMMA_UNAVAILABLE, "%.*s is suspended",
                     BYTES_ARGS(instance_path(instance)));
        return;
    }
    if (!bridge->alias.size)
        standing_complain(bridge, LOG_INFO, "a new bridge has connected, as %.*s", BYTES_ARGS(head.mount));
    standing_hear(bridge, &head, rights);
    int rc = head.verb == VERB_PUSH   ? inward_take(bridge, head.mark, frames, rights, &error)
             : head.verb == VERB_POLL ? outbox_acknowledge(bridge, head.mark, &error)
                                      : 0;
    if (rc) {
        standing_complain(bridge, LOG_ERROR, "the near side does not fit this one: %s", error.message);
        post_refusal(core, NULL, request, error.code, "%s", error.message);
    } else if (head.verb == VERB_POLL) {
        hold_poll(bridge, request);
    } else {
        if (head.verb == VERB_CLOSE) ending_terminate(core, instance);
        answer(bridge, request, bridge->received, false);
    }
}

bool far_on_withdrawal(struct bridge *bridge, struct message *withdrawal) {
    const struct message *poll = bridge->poll;
    if (!poll || poll->ref != withdrawal->ref || poll->from_incarnation != withdrawal->from_incarnation)
        return false;
    answer_poll(bridge, false);
    message_free(&bridge->core->places, withdrawal);
    return true;
}

int64_t far_turn(struct bridge *bridge) {
    if (!bridge->poll && bridge->counts[KEPT_POLL]) {
        bridge->poll = message_stub(item_find(bridge->instance, LIST_KEPT, ID_POLL));
        answer_poll(bridge, false);
    }
    bool has_mail = bridge->counts[KEPT_OUTGOING];
    if (bridge->poll && has_mail && !instance_has(bridge->instance, INSTANCE_SUSPENDED))
        answer_poll(bridge, true);
    if (bridge->poll || bridge->trouble.code) return NEVER_MS;
    int64_t absent_ms = bridge->heard_ms + ABSENT_MS;
    if (absent_ms > bridge->core->now_ms) return has_mail ? absent_ms : NEVER_MS;
    standing_go_down(bridge, &(struct error){STEMMA_UNAVAILABLE, "the near side is not connected"});
    return NEVER_MS;
}

void far_close(struct bridge *bridge) {
    forget_poll(bridge);
    if (bridge->poll) disown(bridge->core, g_steal_pointer(&bridge->poll));
}
