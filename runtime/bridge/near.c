/* The near side pushes its outbox, and polls for the far side's. The two directions share nothing, and each
 * has one exchange at a time, so no answer is ever out of date. The outside does all the waiting: timers here
 * would be written to disk, and would move a virtual clock. */
#include "bridge/parts.h"

enum { POLL_MS = 15000, FIRST_PAUSE_MS = 25, LONGEST_PAUSE_MS = 1000 };

bool near_admits(struct core *core, struct bytes mount, struct message *message) {
    if (core->options.outside->has_bridge(core->options.outside, path_id(mount))) return true;
    post_refusal(core, NULL, message, STEMMA_NOT_FOUND, ERROR_NO_BRIDGE, BYTES_ARGS(path_id(mount)));
    return false;
}

static uint64_t request(struct bridge *bridge, enum verb verb, int64_t pause_ms) {
    struct head head = standing_head(bridge, verb == VERB_PUSH ? bridge->acknowledged : bridge->received);
    bool is_up = !bridge->trouble.code;
    head.verb = verb;
    head.wait_ms = verb == VERB_POLL && !pause_ms && bridge->their_most_bytes ? POLL_MS : 0;
    struct buffer body = {0};
    wire_pack_head(&body, &head);
    if (verb == VERB_PUSH) bridge->numbered_before = bridge->numbered;
    /* While it is down nothing leaves, so that what times out meanwhile can be taken back. */
    if (verb == VERB_PUSH && is_up) outbox_pack(bridge, &body);
    struct envelope errand = {.kind = MESSAGE_EXCHANGE,
                              .flags = (verb != VERB_POLL && is_up ? MESSAGE_ASKS : 0) |
                                       (bridge->counts[KEPT_ASK] ? MESSAGE_WATCHES : 0),
                              .ref = core_random(bridge->core),
                              .number = (uint64_t)head.wait_ms,
                              .time_ms = pause_ms,
                              .name = path_id(instance_path(bridge->instance)),
                              .payload = buffer_bytes(&body)};
    errand_post(bridge->core, bridge->instance, &errand, true);
    buffer_free(&body);
    return errand.ref;
}

int64_t near_turn(struct bridge *bridge) {
    struct channel *push = &bridge->channels[VERB_PUSH], *poll = &bridge->channels[VERB_POLL];
    if (instance_has(bridge->instance, INSTANCE_SUSPENDED)) return NEVER_MS;
    if (!push->errand && (push->pause_ms || (!bridge->trouble.code && bridge->counts[KEPT_OUTGOING])))
        push->errand = request(bridge, VERB_PUSH, push->pause_ms);
    if (!poll->errand) poll->errand = request(bridge, VERB_POLL, poll->pause_ms);
    return NEVER_MS;
}

void near_close(struct bridge *bridge) {
    if (bridge->life) request(bridge, VERB_CLOSE, 0);
}

static int take_answer(struct bridge *bridge, enum verb verb, const struct message *answer,
                       struct error *error) {
    struct bytes body = message_payload(answer);
    struct bridge_rights rights = wire_read_rights(message_extra(answer));
    struct head head;
    if (!message_has(answer, MESSAGE_OK)) {
        if (verb == VERB_PUSH && message_has(answer, MESSAGE_TRY_AGAIN))
            outbox_unnumber(bridge, bridge->numbered_before);
        return error_set(error, (enum error_code)answer->number, "%.*s", BYTES_ARGS(body));
    }
    if (wire_read_head(&body, &head, error)) return error_prefix(error, "its answer");
    if (bridge->life && head.life != bridge->life)
        return error_set(error, STEMMA_LOST, "another system has answered");
    if (!bridge->life) ledger_note(bridge->core, bridge->instance);
    bridge->life = head.life;
    standing_hear(bridge, &head, rights);
    if (verb == VERB_PUSH) return outbox_acknowledge(bridge, head.mark, error);
    /* What a suspended one does not acknowledge will come again. */
    if (instance_has(bridge->instance, INSTANCE_SUSPENDED)) return 0;
    return inward_take(bridge, head.mark, body, rights, error);
}

static void on_failure(struct bridge *bridge, enum verb verb, struct error *error) {
    struct channel *channel = &bridge->channels[verb], *other = &bridge->channels[!verb];
    channel->pause_ms = CLAMP(channel->pause_ms * 2, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    /* Whatever comes back may have another store, which only a try of each direction shows. A poll that is
     * under way may be on a dead connection, and could take long to find that out. */
    if (!other->pause_ms && verb == VERB_PUSH) other->errand = 0;
    if (!other->pause_ms) other->pause_ms = FIRST_PAUSE_MS;
    if (error->code == STEMMA_LOST)
        error_prefix(error,
                     "a store was replaced, or the other end was terminated; terminate %.*s to start afresh",
                     BYTES_ARGS(instance_path(bridge->instance)));
    standing_go_down(bridge, error);
    if (verb == VERB_POLL && !bridge->life && ++bridge->vain_polls == VAIN_POLLS) asks_give_up(bridge);
}

void near_on_answer(struct bridge *bridge, struct message *answer) {
    struct channel *channels = bridge->channels;
    struct error error;
    for (enum verb verb = VERB_PUSH; verb <= VERB_POLL; verb++) {
        if (!answer->ref || answer->ref != channels[verb].errand) continue;
        channels[verb].errand = 0;
        if (take_answer(bridge, verb, answer, &error)) {
            on_failure(bridge, verb, &error);
        } else {
            channels[verb].pause_ms = 0;
            if (!channels[VERB_PUSH].pause_ms && !channels[VERB_POLL].pause_ms) standing_come_up(bridge);
        }
    }
    message_free(&bridge->core->places, answer);
}
