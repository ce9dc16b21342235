/* An HTTP call is a future, and a message on LIST_TIMERS that holds the request. That message's name is the
 * call's label, its `ref` the future, its `number` the try, and its `from_incarnation` the run that made it.
 */
#include "base/pack.h"
#include "core/parts/errands.h"
#include "core/parts/history.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/showing.h"
#include "core/parts/timers.h"

enum { MOST_DOUBLINGS = 30 };
static const int64_t LONGEST_BACKOFF_MS = 365 * 86400000LL;

/* Stored, on a call whose try waits for a place at its host. */
#define MESSAGE_UNSENT MESSAGE_TRY_AGAIN

/* Stored, as the message's extra. */
struct terms {
    struct bytes key, trouble;
    uint64_t attempts;
    int64_t backoff_ms, timeout_ms;
    bool idempotent;
};

static struct bytes pack_terms(struct core *core, const struct terms *terms) {
    struct buffer *out = &core->scratch;
    buffer_recycle(out);
    pack_array(out, 6);
    pack_string(out, terms->key);
    pack_string(out, terms->trouble);
    pack_uint64(out, terms->attempts);
    pack_int64(out, terms->backoff_ms);
    pack_int64(out, terms->timeout_ms);
    pack_flag(out, terms->idempotent);
    return buffer_bytes(out);
}

static struct terms terms_of(const struct message *call) {
    struct bytes extra = message_extra(call);
    struct record record = {0};
    struct terms terms;
    record_read(&record, &extra);
    terms.key = record_bytes(&record);
    terms.trouble = record_bytes(&record);
    terms.attempts = record_number(&record);
    terms.backoff_ms = (int64_t)record_number(&record);
    terms.timeout_ms = (int64_t)record_number(&record);
    terms.idempotent = record_number(&record);
    return terms;
}

struct message *fetch_new(struct core *core, const struct fetch *fetch) {
    char key[OUTSIDE_KEY_BYTES + 1];
    struct terms terms = {errand_make_key(core, key), NO_BYTES,          fetch->attempts,
                          fetch->backoff_ms,          fetch->timeout_ms, fetch->idempotent};
    return message_new(MESSAGE_FETCH, fetch->label, fetch->request, pack_terms(core, &terms));
}

void fetch_send(struct core *core, struct instance *instance, struct message *call) {
    struct terms terms = terms_of(call);
    call->item.kind = MESSAGE_FETCH;
    call->item.flags &= ~MESSAGE_UNSENT;
    call->item.id = call->ref + ID_OF_DEADLINE;
    call->from_incarnation = core->options.run;
    call->time_ms = 0;
    call->number++;
    item_add(core, instance, LIST_TIMERS, &call->item);
    bool needs_leave = !terms.idempotent && instance_is_durable(instance);
    struct envelope errand = {.kind = MESSAGE_FETCH,
                              .flags = needs_leave ? MESSAGE_NEEDS_LEAVE : 0,
                              .ref = call->ref,
                              .name = terms.key,
                              .payload = message_payload(call),
                              .time_ms = terms.timeout_ms};
    errand_post(core, instance, &errand, true);
}

static void give_order(struct core *core, const struct message *call, enum fetch_order order) {
    errand_post(core, NULL,
                &(struct envelope){.kind = MESSAGE_FETCH, .number = order, .name = terms_of(call).key}, true);
}

void fetch_abandon(struct core *core, struct instance *instance, bool moves) {
    const struct message *outcome = outcome_of(instance);
    bool withdraws = moves || (outcome && outcome->number == STATUS_TERMINATED);
    EACH_ITEM(struct message, call, instance, LIST_TIMERS) {
        if (call->item.kind == MESSAGE_FETCH) give_order(core, call, withdraws ? FETCH_WITHDRAW : FETCH_GO);
    }
}

void fetch_again(struct core *core, struct instance *instance, struct message *call) {
    item_remove(core, instance, &call->item);
    if (item_find(instance, LIST_FUTURES, call->ref)) {
        fetch_send(core, instance, call);
    } else {
        message_free(&core->places, call);
    }
}

/* `pause_ms` is negative after the last try. */
static void note_try(struct core *core, struct instance *instance, const struct message *call,
                     uint64_t status, struct bytes trouble, int64_t pause_ms) {
    struct buffer *out = &core->scratch;
    buffer_recycle(out);
    pack_map(out, 2 + (pause_ms >= 0));
    pack_text(out, "try");
    pack_uint64(out, call->number);
    pack_text(out, status ? "status" : "error");
    if (status) pack_uint64(out, status);
    if (!status) pack_string(out, trouble);
    if (pause_ms >= 0) pack_text(out, "retry_in");
    if (pause_ms >= 0) pack_double(out, (double)pause_ms / 1000);
    const struct future *future = item_find(instance, LIST_FUTURES, call->ref);
    struct entry entry = {.kind = STEP_TRY,
                          .version = instance->version->number,
                          .number = instance->steps,
                          .task = future ? future->task : 0,
                          .ref = call->ref,
                          .now_ms = core->now_ms,
                          .name = message_name(call),
                          .payload = buffer_bytes(out)};
    if (instance_is_durable(instance)) journal_append(core, instance, &entry);
    if (change_is_wanted(core)) change_step(core, instance, entry);
}

static void back_off(struct core *core, struct instance *instance, struct message *call, struct bytes trouble,
                     int64_t pause_ms) {
    struct terms terms = terms_of(call);
    terms.trouble = trouble;
    struct message *next = message_copy(call, pack_terms(core, &terms));
    next->item.kind = MESSAGE_REFETCH;
    next->item.id = call->item.id;
    next->time_ms = core->now_ms + pause_ms > 0 ? core->now_ms + pause_ms : 1;
    item_drop(core, instance, &call->item);
    timer_add(core, instance, next);
}

/* Takes the reply. */
static void conclude(struct core *core, struct instance *instance, struct message *call,
                     struct message *reply) {
    reply->ref = call->ref;
    item_drop(core, instance, &call->item);
    future_on_reply(core, instance, reply);
}

static int64_t choose_pause_ms(const struct message *call, const struct message *answer) {
    struct terms terms = terms_of(call);
    if (!terms.idempotent || !message_has(answer, MESSAGE_TRY_AGAIN) || call->number >= terms.attempts)
        return -1;
    int64_t pause_ms = terms.backoff_ms;
    for (uint64_t i = 1; i < call->number && i <= MOST_DOUBLINGS && pause_ms < LONGEST_BACKOFF_MS; i++)
        pause_ms *= 2;
    if (pause_ms < answer->time_ms) pause_ms = answer->time_ms;
    return pause_ms < LONGEST_BACKOFF_MS ? pause_ms : LONGEST_BACKOFF_MS;
}

static void take_news(struct core *core, struct instance *instance, struct message *call, uint64_t news) {
    call->item.flags &= ~MESSAGE_UNSENT;
    if (news == FETCH_WAITS) call->item.flags |= MESSAGE_UNSENT;
    item_touch(core, instance, &call->item);
    if (news == FETCH_HAS_PLACE) give_order(core, call, FETCH_GO);
}

void fetch_on_answer(struct core *core, struct instance *instance, struct message *answer) {
    struct message *call = item_find(instance, LIST_TIMERS, answer->ref + ID_OF_DEADLINE);
    if (message_has(answer, MESSAGE_INTERIM)) {
        if (call) take_news(core, instance, call, answer->number);
        message_free(&core->places, answer);
        return;
    }
    int64_t pause_ms = call ? choose_pause_ms(call, answer) : -1;
    if (call) note_try(core, instance, call, answer->number, message_extra(answer), pause_ms);
    if (call && pause_ms < 0) {
        answer->item.kind = MESSAGE_REPLY;
        answer->item.flags &= MESSAGE_OK;
        conclude(core, instance, call, answer);
        return;
    }
    if (call) back_off(core, instance, call, message_extra(answer), pause_ms);
    message_free(&core->places, answer);
}

/* A restart is no fault of the server's, so it earns another try even after the last. */
void fetch_recover(struct core *core, struct instance *instance) {
    const struct bytes trouble = BYTES("the node stopped before the answer came");
    EACH_ITEM(struct message, call, instance, LIST_TIMERS) {
        if (call->item.kind != MESSAGE_FETCH || call->from_incarnation == core->options.run) continue;
        if (message_has(call, MESSAGE_UNSENT)) {
            call->number--;
            back_off(core, instance, call, NO_BYTES, 0);
            continue;
        }
        bool idempotent = terms_of(call).idempotent;
        note_try(core, instance, call, 0, trouble, idempotent ? 0 : -1);
        if (idempotent) {
            back_off(core, instance, call, trouble, 0);
            continue;
        }
        struct error error;
        error_set(&error, STEMMA_UNKNOWN_OUTCOME, "%.*s may or may not have taken effect: %.*s",
                  BYTES_ARGS(message_name(call)), BYTES_ARGS(trouble));
        conclude(core, instance, call,
                 message_new(MESSAGE_REPLY, NO_BYTES, post_own_error(core, instance, &error), NO_BYTES));
    }
}

void fetch_describe(struct instance *instance, const struct future *future, struct buffer *out) {
    const struct message *call = item_find(instance, LIST_TIMERS, future->item.id + ID_OF_DEADLINE);
    struct bytes trouble = call ? terms_of(call).trouble : NO_BYTES;
    bool pauses = call && call->time_ms;
    pack_map(out, 2 + (call != NULL) + (trouble.size > 0) + pauses);
    pack_text(out, "kind");
    pack_text(out, "http");
    pack_text(out, "name");
    pack_string(out, future_name(future));
    if (call) pack_text(out, "try");
    if (call) pack_uint64(out, call->number + pauses);
    if (trouble.size) pack_text(out, "trouble");
    if (trouble.size) pack_string(out, trouble);
    if (pauses) pack_text(out, "until");
    if (pauses) pack_double(out, (double)call->time_ms / 1000);
}
