/* A client's transaction keeps its sends as its mail, and passes takes and acknowledgements on to the queues,
 * which hold those letters for it. It ends by posting all of its sends and verdicts at once, and since a
 * commit never parts messages from their cause, that is atomic.
 * Each ask that it has passed on is a tie until it is answered. */
#include "base/pack.h"
#include "broker/parts.h"

/* Stored, as the standing's `number`. That has the token's prefix as its payload, its two witnesses as
 * its `ref` and `to_incarnation`, its deadline as its `time`, and the flags below. */
enum stage { STAGE_OPEN, STAGE_PREPARING, STAGE_PREPARED, STAGE_COMMITTING, STAGE_ABORTING };
#define SPOILT MESSAGE_CUT_SHORT
#define HAS_XID MESSAGE_OK
enum { MOST_BYTES = 128 << 20 };
/* The commit, abort or prepare that it is at. */
#define ID_CLOSER ID_INPUT

static struct message *standing_of(struct instance *instance) {
    return holding_find(instance, HOLDING_STANDING, 0);
}

static void set_stage(struct core *core, struct instance *instance, enum stage stage) {
    struct message *standing = standing_of(instance);
    standing->number = stage;
    item_touch(core, instance, &standing->item);
    if (stage == STAGE_OPEN || stage == STAGE_PREPARED) return;
    EACH_ITEM(struct message, tie, instance, LIST_TIES) { /* A take may be waiting. */
        if (tie->number != BROKER_TAKE) continue;
        struct message *withdrawal = message_bare(MESSAGE_WITHDRAW);
        withdrawal->ref = tie->item.id;
        withdrawal->number = STEMMA_TIMEOUT;
        post_to(core, instance, tie->to, 0, withdrawal);
    }
}

static void add_flag(struct core *core, struct instance *instance, uint32_t flag) {
    struct message *standing = standing_of(instance);
    standing->item.flags |= flag;
    item_touch(core, instance, &standing->item);
}

/* A restart aborts it, but not one node's in a cluster: so it lasts while one of two runs does, and finds
 * others as they go. */
static void check_witnesses(struct core *core, struct instance *instance) {
    struct message *standing = standing_of(instance);
    const struct roster *roster = core->options.roster;
    bool witnessed =
        core_run_is_live(core, standing->ref) || core_run_is_live(core, standing->to_incarnation);
    if (standing->number != STAGE_OPEN) return;
    if (!witnessed || holding_is_bereft(core, instance)) {
        set_stage(core, instance, STAGE_ABORTING);
        return;
    }
    uint64_t own = core->options.run, other = standing->to_incarnation;
    for (size_t i = 0; roster && i < ROSTER_MEMBERS && (other == own || !roster_has(roster, other)); i++)
        other = roster->runs[i];
    if (standing->ref == own && standing->to_incarnation == other) return;
    standing->ref = own;
    standing->to_incarnation = other;
    item_touch(core, instance, &standing->item);
}

static void *wake(struct core *core, struct instance *instance) {
    check_witnesses(core, instance);
    return NULL;
}

static void bereave(struct core *core, struct instance *instance) {
    check_witnesses(core, instance);
    core_ready(core, instance);
}

static void start(struct core *core, struct instance *instance, const struct message *spawn) {
    struct broker_request request;
    broker_read_request(message_payload(spawn), &request);
    struct message *standing = holding_add(core, instance, HOLDING_STANDING, 0, request.prefix);
    standing->ref = spawn->from ? core->options.run : spawn->from_incarnation;
    if (request.wait_ms == NEVER_MS) holding_bind(core, instance, standing->ref);
    standing->time_ms = request.wait_ms < 0 || request.wait_ms > NEVER_MS - core->now_ms
                            ? NEVER_MS
                            : core->now_ms + request.wait_ms;
}

/* Takes `tie` too, which is a stub of what the answer is for. */
static void pass_on(struct core *core, struct instance *instance, struct message *tie, struct bytes to,
                    enum broker_verb verb, struct message *message) {
    place_release(&core->places, tie->to);
    tie->to = place_get(&core->places, to);
    tie->number = verb;
    item_add(core, instance, LIST_TIES, &tie->item);
    message->item.flags = MESSAGE_ASKS | MESSAGE_FOR_CLIENT;
    message->ref = tie->item.id;
    post_to(core, instance, tie->to, 0, message);
}

static void join(struct core *core, struct instance *instance, struct message *ask,
                 struct broker_request *request) {
    struct place *queue = place_get(&core->places, request->path);
    if (!holding_find(instance, HOLDING_PARTICIPANT, queue->hash))
        holding_add(core, instance, HOLDING_PARTICIPANT, queue->hash, NO_BYTES)->from = place_hold(queue);
    if (request->verb == BROKER_TAKE) {
        const struct message *standing = standing_of(instance);
        request->receipt = (struct broker_receipt){.id = standing->to_incarnation, .life = standing->ref};
        /* With no key its answer can be lost with that node, and a commit would finish what nobody has seen.
         */
        if (!ask->from) holding_bind(core, instance, ask->from_incarnation);
    }
    struct message *onward = broker_message(core, MESSAGE_BROKER, request);
    onward->number = broker_creates(request);
    pass_on(core, instance, message_stub(ask), request->path, request->verb, onward);
    place_release(&core->places, queue);
    message_free(&core->places, ask);
}

static void keep_send(struct core *core, struct instance *instance, struct message *ask) {
    if (instance->mail >= core->options.limits.mailbox ||
        (instance->ledger && instance->ledger->item_bytes > MOST_BYTES)) {
        add_flag(core, instance, SPOILT);
        post_refusal(core, instance, ask, STEMMA_LIMIT,
                     "a transaction may send at most %zu messages and %d MiB", core->options.limits.mailbox,
                     MOST_BYTES >> 20);
        return;
    }
    post_reply(core, instance, ask, MESSAGE_OK, NO_BYTES);
    ask->item.flags = 0;
    item_add(core, instance, LIST_ASIDE, &ask->item);
}

static void close_with(struct core *core, struct instance *instance, struct message *ask, enum stage stage) {
    ask->item.id = ID_CLOSER;
    item_add(core, instance, LIST_KEPT, &ask->item);
    set_stage(core, instance, stage);
}

/* Before anything is decided, so that it is the same whether an ask or the turn comes first. */
static void check_life(struct core *core, struct instance *instance) {
    const struct message *standing = standing_of(instance);
    if ((standing->number == STAGE_OPEN && standing->time_ms <= core->now_ms) ||
        (instance->phase && standing->number < STAGE_COMMITTING))
        set_stage(core, instance, STAGE_ABORTING);
}

static void on_request(struct core *core, struct instance *instance, struct message *ask) {
    struct broker_request request = broker_request_of(ask);
    const struct message *standing = standing_of(instance);
    enum stage stage = (enum stage)standing->number;
    bool ends = request.verb == BROKER_COMMIT || request.verb == BROKER_ABORT;
    if (request.verb == BROKER_INQUIRE) { /* If it is ending, the end answers, after the verdicts. */
        if (stage < STAGE_COMMITTING) broker_answer(core, instance, ask, NO_BYTES);
        if (stage >= STAGE_COMMITTING) item_add(core, instance, LIST_KEPT, &ask->item);
    } else if (!path_within(message_payload(standing), request.prefix)) {
        post_refusal(core, instance, ask, STEMMA_REFUSED, "the transaction was begun with a wider token");
    } else if (stage >= STAGE_COMMITTING) {
        post_refusal(core, instance, ask, STEMMA_NOT_FOUND, "the transaction has ended");
    } else if (stage == STAGE_PREPARING || (stage == STAGE_PREPARED && !ends)) {
        post_refusal(core, instance, ask, STEMMA_REFUSED, "the transaction is prepared; commit or abort it");
    } else if (ends) {
        close_with(core, instance, ask, request.verb == BROKER_COMMIT ? STAGE_COMMITTING : STAGE_ABORTING);
    } else if (request.verb == BROKER_PREPARE) {
        holding_put(core, instance, HOLDING_XID, 0, request.xid);
        close_with(core, instance, ask, STAGE_PREPARING);
    } else if (request.verb == BROKER_TAKE && broker_asker_is_gone(core, ask)) {
        message_free(&core->places, ask);
    } else if (request.verb == BROKER_SEND) {
        keep_send(core, instance, ask);
    } else if (request.verb >= BROKER_TAKE && request.verb <= BROKER_NACK && broker_is_queue(request.path)) {
        join(core, instance, ask, &request);
    } else {
        post_refusal(core, instance, ask, STEMMA_REFUSED,
                     "only a send, or a queue's take, ack or nack, can join a transaction");
    }
}

/* NULL if there is none. */
static struct message *take_closer(struct core *core, struct instance *instance) {
    struct message *closer = item_find(instance, LIST_KEPT, ID_CLOSER);
    if (closer) item_remove(core, instance, &closer->item);
    return closer;
}

static void on_named(struct core *core, struct instance *instance, bool ok) {
    if (ok) add_flag(core, instance, HAS_XID);
    if (standing_of(instance)->number != STAGE_PREPARING) return;
    struct message *closer = take_closer(core, instance);
    set_stage(core, instance, ok ? STAGE_PREPARED : STAGE_OPEN);
    check_witnesses(core, instance);
    if (ok) broker_answer(core, instance, closer, NO_BYTES);
    if (!ok)
        post_refusal(core, instance, closer, STEMMA_EXISTS, "another transaction is prepared under this xid");
}

static void on_reply(struct core *core, struct instance *instance, struct message *reply) {
    struct message *tie = item_find(instance, LIST_TIES, reply->ref);
    bool ok = message_has(reply, MESSAGE_OK);
    if (tie && tie->number == BROKER_PREPARE) on_named(core, instance, ok);
    /* The client may have asked for the commit already, and must not get half of what it meant. */
    if (tie && !ok && (tie->number == BROKER_ACK || tie->number == BROKER_NACK))
        add_flag(core, instance, SPOILT);
    if (tie)
        post_reply(core, instance, tie, reply->item.flags & (MESSAGE_OK | MESSAGE_TRY_AGAIN),
                   message_payload(reply));
    if (tie) item_drop(core, instance, &tie->item);
    message_free(&core->places, reply);
}

static bool on_withdrawal(struct core *core, struct instance *instance, struct message *withdrawal) {
    EACH_ITEM(struct message, tie, instance, LIST_TIES) {
        if (tie->ref != withdrawal->ref || tie->from_incarnation != withdrawal->from_incarnation) continue;
        struct message *onward = message_bare(MESSAGE_WITHDRAW);
        onward->ref = tie->item.id;
        onward->number = withdrawal->number;
        post_to(core, instance, tie->to, 0, onward);
        message_free(&core->places, withdrawal);
        return true;
    }
    return false;
}

static bool on_arrival(struct core *core, struct instance *instance, struct message *message) {
    check_life(core, instance);
    switch (message->item.kind) {
    case MESSAGE_BROKER: on_request(core, instance, message); return true;
    case MESSAGE_REPLY: on_reply(core, instance, message); return true;
    case MESSAGE_WITHDRAW: return on_withdrawal(core, instance, message);
    default: return prepared_refuse_mail(core, instance, message);
    }
}

/* In core->address. */
static struct bytes xid_path(struct core *core, struct instance *instance) {
    core->address.size = 0;
    buffer_add(&core->address, BYTES(BROKER_PREPARED_PATH));
    path_escape(message_payload(holding_find(instance, HOLDING_XID, 0)), &core->address);
    return buffer_bytes(&core->address);
}

static void post_all(struct core *core, struct instance *instance, bool commits) {
    EACH_ITEM(struct message, kept, instance, LIST_KEPT) {
        if (!holding_is(kept, HOLDING_PARTICIPANT)) continue;
        post_to(core, instance, kept->from, 0,
                broker_message(core, MESSAGE_BROKER,
                               &(struct broker_request){.verb = BROKER_SETTLE, .count = commits}));
        item_drop(core, instance, &kept->item);
    }
    for (struct message *kept; commits && (kept = item_first(instance, LIST_ASIDE));) {
        struct message *send =
            message_new(MESSAGE_SEND, message_name(kept), message_payload(kept), message_extra(kept));
        send->item.flags = MESSAGE_FOR_CLIENT;
        send->to = place_get(&core->places, broker_request_of(kept).path);
        post(core, instance, send);
        item_drop(core, instance, &kept->item);
    }
    item_drop_all(core, instance, LIST_ASIDE);
}

/* Its xid is the last to end, and answers, so that whoever has the answer no longer finds it listed. */
static void release_xid(struct core *core, struct instance *instance, struct message *closer) {
    struct message *close =
        broker_message(core, MESSAGE_BROKER, &(struct broker_request){.verb = BROKER_CLOSE});
    close->to = place_get(&core->places, xid_path(core, instance));
    prepared_forward(core, close, closer);
}

static void conclude(struct core *core, struct instance *instance) {
    const struct message *standing = standing_of(instance);
    struct message *closer = take_closer(core, instance);
    bool commits = standing->number == STAGE_COMMITTING && !message_has(standing, SPOILT);
    post_all(core, instance, commits);
    if (closer && !commits && broker_request_of(closer).verb != BROKER_ABORT) {
        post_refusal(core, instance, closer, STEMMA_FAILED, "the transaction has been aborted, %s",
                     message_has(standing, SPOILT) ? "since a part of it was refused" : "by its termination");
        closer = NULL;
    }
    if (message_has(standing, HAS_XID)) {
        release_xid(core, instance, closer);
        standing_of(instance)->item.flags &= ~HAS_XID;
    } else if (closer) {
        deliver_watcher(core, instance, closer);
    }
    set_stage(core, instance, STAGE_ABORTING);
    ending_begin(core, instance, STATUS_COMPLETED, commits ? PACKED_TRUE : PACKED_FALSE);
    instance->flags &= ~INSTANCE_LINGERS;
}

static void take_turn(struct core *core, struct instance *instance) {
    if (!instance_has(instance, INSTANCE_LINGERS)) return;
    check_life(core, instance);
    const struct message *standing = standing_of(instance);
    enum stage stage = (enum stage)standing->number;
    /* One that is not prepared has to be found after a restart, to be aborted. */
    instance->flags = (instance->flags & ~INSTANCE_BUSY) | (stage == STAGE_PREPARED ? 0 : INSTANCE_BUSY);
    built_in_set_alarm(core, instance, stage == STAGE_OPEN ? standing->time_ms : NEVER_MS);
    if (stage == STAGE_OPEN || stage == STAGE_PREPARED || instance_list(instance, LIST_TIES)) return;
    if (stage == STAGE_PREPARING && !message_has(standing, SPOILT)) {
        pass_on(core, instance, message_bare(MESSAGE_SPAWN), xid_path(core, instance), BROKER_PREPARE,
                message_bare(MESSAGE_SPAWN));
    } else {
        conclude(core, instance);
    }
}

static void show(struct core *core, struct instance *instance, struct buffer *out) {
    static const char *const stages[] = {"open", "preparing", "prepared", "committing", "aborting"};
    (void)core;
    const struct message *standing = standing_of(instance);
    pack_map(out, 2 + message_has(standing, HAS_XID));
    pack_text(out, "stage");
    pack_text(out, stages[standing->number]);
    pack_text(out, "sends");
    pack_uint32(out, instance->mail);
    if (!message_has(standing, HAS_XID)) return;
    pack_text(out, "xid");
    pack_string(out, message_payload(holding_find(instance, HOLDING_XID, 0)));
}

const struct built_in transaction_process = {.name = "_transaction",
                                             .start = start,
                                             .wake = wake,
                                             .bereave = bereave,
                                             .deliver = on_arrival,
                                             .turn = take_turn,
                                             .show = show,
                                             .refuse_absent = prepared_refuse_absent};
