/* The answers that engine.h describes. */
#include "base/pack.h"
#include "core/monitor/monitor.h"
#include "core/parts/errands.h"
#include "core/parts/history.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/showing.h"
#include "core/parts/storage.h"

enum { LONGEST_LIST = 100 };

/* A map or array whose size is known once it is full. */
struct group {
    struct buffer *out;
    size_t mark, count;
};

static struct group group_open(struct buffer *out) { return (struct group){out, pack_open(out), 0}; }
static void close_map(struct group *map) { pack_close_map(map->out, map->mark, map->count); }
static void close_array(struct group *array) { pack_close_array(array->out, array->mark, array->count); }

/* Both give the buffer, for the value to be packed onto. */
static struct buffer *element(struct group *array) {
    array->count++;
    return array->out;
}
static struct buffer *field(struct group *map, const char *key) {
    pack_text(map->out, key);
    return element(map);
}

static void put_time(struct group *map, const char *key, int64_t time_ms) {
    pack_double(field(map, key), (double)time_ms / 1000);
}
/* These two leave out what is empty. */
static void put_text(struct group *map, const char *key, struct bytes text) {
    if (text.size) pack_string(field(map, key), text);
}
static void put_value(struct group *map, const char *key, struct bytes packed) {
    if (packed.size && !bytes_equal(packed, PACKED_NIL)) buffer_add(field(map, key), packed);
}

static struct bytes name_of(const struct message *message) {
    switch (message->item.kind) {
    case MESSAGE_ENDED: return BYTES("ended");
    case MESSAGE_CONVERSE: return BYTES("conversation");
    case MESSAGE_MISSING: return BYTES("missing");
    case MESSAGE_EVENT: return BYTES("event");
    default: return message_name(message);
    }
}

static void put_cause(struct group *map, const struct message *cause) {
    put_text(map, "name", name_of(cause));
    if (cause->item.kind != MESSAGE_MISSING) put_text(map, "sender", place_path(message_sender(cause)));
}

/* Not what wakes a task, which waits in the mail too. */
static uint32_t count_mail(const struct instance *instance) {
    uint32_t count = instance->mail;
    EACH_ITEM(struct message, message, instance, LIST_MAIL) {
        enum message_kind kind = message->item.kind;
        count -=
            kind == MESSAGE_REPLY || kind == MESSAGE_RUN || (kind >= MESSAGE_WAKE && kind <= MESSAGE_UNDO);
    }
    return count;
}

static void put_standing(struct group *map, struct instance *instance) {
    enum status status = instance_status(instance);
    put_text(map, "path", instance_path(instance));
    put_text(map, "process", instance->version->process->name);
    pack_uint32(field(map, "version"), instance->version->number);
    pack_text(field(map, "status"), status_name(status));
    pack_uint32(field(map, "mail"), count_mail(instance));
    if (status == STATUS_STALLED)
        put_value(map, "error", message_payload(item_find(instance, LIST_KEPT, ID_STALL)));
    if (!status_is_live(status) && status != STATUS_COMPLETED)
        put_value(map, "error", message_payload(outcome_of(instance)));
}

static void inspect(struct core *core, struct instance *instance, struct buffer *out) {
    struct group map = group_open(out);
    struct error error;
    put_standing(&map, instance);
    pack_flag(field(&map, "durable"), instance_is_durable(instance));
    if (instance_is_durable(instance)) pack_text(field(&map, "store"), move_store_name(core, instance));
    put_text(&map, "parent", path_parent(instance_path(instance)));
    put_time(&map, "started", instance->started_ms);
    if (instance->presence == PRESENCE_RECORD) put_time(&map, "ended", instance->now_ms);
    if (instance_status(instance) == STATUS_COMPLETED)
        put_value(&map, "result", message_payload(outcome_of(instance)));
    pack_uint64(field(&map, "steps"), instance->steps);
    pack_uint32(field(&map, "children"), instance->children);
    pack_uint32(field(&map, "timers"), EXTRA(instance, timers.count));
    pack_uint32(field(&map, "faults"), EXTRA(instance, faults));
    if (instance->version->built_in) {
        instance->version->built_in->show(core, instance, field(&map, "state"));
    } else if (mind_wake(core, instance, &error) == 0) {
        attempt_flip(core, instance);
        core->options.behaviour->show(core->machine, &instance->mind, field(&map, "state"));
        attempt_flip(core, instance);
    } else {
        pack_text(field(&map, "state"), error.message);
    }
    close_map(&map);
}

static const char *outcome_name(const struct entry *entry) {
    if (entry->kind == STEP_TRY) return "noted";
    if (entry->flags & ENTRY_UNDONE) return "undone";
    if (entry->failure.size) return "failed";
    if (entry->kind == STEP_REPLY && !(entry->flags & ENTRY_RESUMES)) return "noted";
    return entry->flags & ENTRY_WAITED ? "waiting" : "returned";
}

void describe_step(const struct entry *entry, struct buffer *out) {
    static const char *const kinds[] = {"init",    "run",    "message", "hook",     "reply", "wake",
                                        "timeout", "cancel", "undo",    "upgraded", "http",  "transaction"};
    struct group map = group_open(out);
    bool is_error = entry->kind == STEP_RAISE || (entry->kind == STEP_REPLY && !(entry->flags & ENTRY_OK));
    pack_uint64(field(&map, "step"), entry->number);
    put_time(&map, "time", entry->now_ms);
    pack_uint32(field(&map, "version"), entry->version);
    pack_text(field(&map, "kind"), kinds[entry->kind]);
    pack_uint64(field(&map, "task"), entry->task / ID_KINDS);
    put_text(&map, "name", entry->name);
    put_text(&map, "sender", entry->sender);
    put_value(&map, is_error ? "error" : "payload", entry->payload);
    pack_text(field(&map, "outcome"), outcome_name(entry));
    put_value(&map, "failure", entry->failure);
    close_map(&map);
}

static void history(struct instance *instance, struct buffer *out) {
    struct group array = group_open(out);
    struct bytes journal = instance->ledger ? buffer_bytes(&instance->ledger->journal) : NO_BYTES;
    for (struct entry entry; journal_read(&journal, &entry);) describe_step(&entry, element(&array));
    close_array(&array);
}

void describe_faults(struct instance *instance, struct buffer *out) {
    struct group array = group_open(out);
    EACH_ITEM(struct message, fault, instance, LIST_FAULTS) {
        struct group map = group_open(element(&array));
        pack_uint64(field(&map, "id"), fault->item.id / ID_KINDS);
        put_text(&map, "path", instance_path(instance));
        put_time(&map, "time", fault->time_ms);
        put_cause(&map, fault);
        put_value(&map, "payload", message_content(fault));
        put_value(&map, "error", message_extra(fault));
        close_map(&map);
    }
    close_array(&array);
}

/* Gives whether the wait is over but for the turn. */
static bool put_futures(struct group *map, struct instance *instance, const struct task *task) {
    struct group array = group_open(field(map, "on"));
    struct future *future = NULL;
    uint32_t arrived = 0;
    const struct message *transaction = item_find(instance, LIST_TIMERS, ID_TRANSACTION);
    if (transaction && transaction->ref == task->item.id) transaction_describe(instance, element(&array));
    for (uint32_t left = task->awaited; left && array.count < LONGEST_LIST; left--) {
        future = task_next_future(instance, task->wait, future);
        arrived += future_has(future, FUTURE_ARRIVED);
        if (future_has(future, FUTURE_ARRIVED)) continue;
        enum message_kind kind = future->item.kind;
        if (kind == MESSAGE_FETCH) {
            fetch_describe(instance, future, element(&array));
            continue;
        }
        struct group on = group_open(element(&array));
        pack_text(field(&on, "kind"), kind == MESSAGE_CALL       ? "call"
                                      : future_is_prompt(future) ? "query"
                                      : kind == MESSAGE_CONVERSE ? "conversation"
                                                                 : "result");
        put_text(&on, "path", place_path(future->to));
        put_text(&on, "name", future_name(future));
        close_map(&on);
    }
    close_array(&array);
    return task->mode <= WAIT_SETTLE && (arrived == task->awaited || (arrived && task->mode == WAIT_ANY));
}

static void pack_task(struct core *core, struct instance *instance, const struct task *task,
                      struct buffer *out) {
    static const char *const kinds[] = {"run", "run", "handler", "hook"};
    static const char *const modes[] = {"turn",  "call",      "all",    "any",    "settle",
                                        "sleep", "condition", "ending", "settle", "transaction"};
    struct group map = group_open(out);
    pack_text(field(&map, "kind"), kinds[task->item.kind]);
    if (task->cause) put_cause(&map, task->cause);
    buffer_recycle(&core->scratch);
    if (task->fiber) core->options.behaviour->locate(core->machine, task->fiber, &core->scratch);
    put_text(&map, "where", buffer_bytes(&core->scratch));
    pack_flag(field(&map, "undoing"), task_has(task, TASK_UNDOING));
    pack_flag(field(&map, "turn"), task_has(task, TASK_HOLDS_TURN));
    put_time(&map, "since", task->since_ms);
    const struct message *timer = task->timer ? item_find(instance, LIST_TIMERS, task->timer) : NULL;
    if (timer) put_time(&map, "until", timer->time_ms);
    bool over = put_futures(&map, instance, task) || (!timer && (task->timer || task->mode == WAIT_SLEEP));
    pack_text(field(&map, "waits"), over ? "turn" : modes[task->mode]);
    close_map(&map);
}

static void put_holdings(struct core *core, struct group *map, struct instance *instance) {
    instance->version->built_in->show(core, instance, field(map, "holds"));
    struct group array = group_open(field(map, "served_by"));
    EACH_ITEM(struct message, kept, instance, LIST_KEPT)
    if (kept->item.kind == MESSAGE_SUBSCRIBE && array.count < LONGEST_LIST)
        pack_string(element(&array), place_path(kept->from));
    close_array(&array);
}

static void waits(struct core *core, struct instance *instance, struct buffer *out) {
    struct error unused;
    if (instance->lists[LIST_TASKS]) mind_wake(core, instance, &unused);
    struct group map = group_open(out);
    put_standing(&map, instance);
    if (instance->version->built_in) put_holdings(core, &map, instance);
    if (EXTRA(instance, timers.count)) put_time(&map, "next_timer", heap_next_ms(&instance->extras->timers));
    struct group array = group_open(field(&map, "held_by"));
    EACH_ITEM(struct message, hold, instance, LIST_HELD_BY)
    if (array.count < LONGEST_LIST) pack_string(element(&array), place_path(hold->from));
    close_array(&array);
    array = group_open(field(&map, "children"));
    EACH_ITEM(struct future, child, instance, LIST_FUTURES) {
        if (array.count == LONGEST_LIST || array.count == EXTRA(instance, doomed)) break;
        if (future_has(child, FUTURE_DOOMED)) pack_string(element(&array), place_path(child->to));
    }
    close_array(&array);
    array = group_open(field(&map, "tasks"));
    EACH_ITEM(struct task, task, instance, LIST_TASKS) {
        bool matters = !task->cause || task_has(task, TASK_HOLDS_TURN);
        if (array.count < LONGEST_LIST || matters) pack_task(core, instance, task, element(&array));
    }
    close_array(&array);
    close_map(&map);
}

void describe(struct core *core, struct instance *instance, struct message *message) {
    struct buffer out = {0};
    fault_prune(core, instance);
    if (message->item.kind == MESSAGE_INSPECT) inspect(core, instance, &out);
    if (message->item.kind == MESSAGE_HISTORY) history(instance, &out);
    if (message->item.kind == MESSAGE_WAITS) waits(core, instance, &out);
    if (message->item.kind == MESSAGE_FAULTS) describe_faults(instance, &out);
    if (message->item.kind == MESSAGE_SUMMARY) flow_summarise(core, instance, &out);
    post_reply(core, instance, message, MESSAGE_OK, buffer_bytes(&out));
    buffer_free(&out);
    message_free(&core->places, message);
}
