/* A row's body is a run of records, of which later ones amend earlier ones; docs/store-format.md has them. */
#include "base/pack.h"
#include "core/monitor/monitor.h"
#include "core/parts/deadlock.h"
#include "core/parts/history.h"
#include "core/parts/lifetime.h"
#include "core/parts/running.h"
#include "core/parts/storage.h"
#include "core/parts/timers.h"

/* Stored: only ever add to these, and to the end of their fields. */
enum section {
    SECTION_HEAD,
    SECTION_MESSAGE,
    SECTION_TASK,
    SECTION_FUTURE,
    SECTION_DROP,
    SECTION_SNAPSHOT,
    SECTION_JOURNAL,
};

/* Most paths in an image begin with the instance's own, for which they have a dot. */
static void pack_place(struct buffer *out, const struct instance *instance, const struct place *place) {
    struct bytes path = place_path(place), own = instance_path(instance);
    if (!place || !path_within(path, own)) {
        pack_string(out, path);
        return;
    }
    pack_str(out, 1 + path.size - own.size);
    buffer_add(out, BYTES("."));
    buffer_append(out, path.data + own.size, path.size - own.size);
}

static struct place *read_place(struct core *core, const struct instance *instance, struct bytes path) {
    if (path.size == 0) return NULL;
    if (path.data[0] != '.') return place_get(&core->places, path);
    core->address.size = 0;
    buffer_add(&core->address, instance_path(instance));
    buffer_append(&core->address, path.data + 1, path.size - 1);
    return place_get(&core->places, buffer_bytes(&core->address));
}

/* Begins a record with these numbers, and leaves room for `more` fields. */
#define PACK_RECORD(out, more, ...)                                                                          \
    (pack_array(out, COUNT_OF(((uint64_t[]){__VA_ARGS__})) + (more)), PACK_NUMBERS(out, __VA_ARGS__))

static void write_item(const struct instance *instance, const struct item *item, struct buffer *out) {
    if (item->list == LIST_TASKS) {
        const struct task *task = (const struct task *)item;
        PACK_RECORD(out, 0, SECTION_TASK, item->id, item->kind, item->flags & ~TASK_REPORTED,
                    task->cause ? task->cause->item.id : 0, task->wait, task->step, task->timer,
                    (uint64_t)task->since_ms, task->mode, task->undos);
    } else if (item->list == LIST_FUTURES) {
        const struct future *future = (const struct future *)item;
        PACK_RECORD(out, 2, SECTION_FUTURE, item->id, item->kind, item->flags, future->to_incarnation,
                    future->task, future->wait);
        pack_place(out, instance, future->to);
        pack_string(out, future_name(future));
    } else {
        const struct message *message = (const struct message *)item;
        PACK_RECORD(out, 5, SECTION_MESSAGE, item->id, item->kind, item->flags, item->list, item->extent,
                    message->to_incarnation, message->from_incarnation, message->ref, message->number,
                    (uint64_t)message->time_ms);
        pack_place(out, instance, message->to);
        pack_place(out, instance, message->from);
        pack_string(out, message_name(message));
        pack_blob(out, message_payload(message));
        pack_blob(out, message_extra(message));
    }
}

static bool may_be_owed(enum list list) {
    return list != LIST_TASKS && list != LIST_FUTURES && list != LIST_TIMERS && list != LIST_TALLY;
}

static void write_list(struct instance *instance, enum list list, bool whole, struct buffer *out) {
    struct item *from = whole ? item_first(instance, list) : NULL;
    for (struct item *item = item_last(instance, list); !whole && item && (item->marks & ITEM_CHANGED);
         item = item_before(instance, item))
        from = item;
    for (struct item *item = from; item; item = item_after(instance, item)) {
        item->marks &= ~ITEM_CHANGED;
        if (!instance_is_durable(instance) && !(item->marks & ITEM_OWED)) continue;
        if (list == LIST_DEFERRED && item->kind >= MESSAGE_PASSING && !(item->flags & MESSAGE_FROM_DURABLE))
            continue;
        if (!(item->marks & ITEM_STORED)) instance->ledger->item_bytes += item_weight(item);
        item->marks |= ITEM_STORED;
        write_item(instance, item, out);
    }
}

static void write_history(struct ledger *ledger, bool whole, struct buffer *out) {
    if (ledger->new_snapshot ||
        (whole && (ledger->snapshot.size || ledger->replay_from || ledger->snapshot_next_id))) {
        PACK_RECORD(out, 1, SECTION_SNAPSHOT, ledger->snapshot_next_id, ledger->replay_from);
        pack_blob(out, buffer_bytes(&ledger->snapshot));
    }
    size_t from = whole || ledger->new_snapshot ? 0 : ledger->journal_stored;
    if (from < ledger->journal.size) {
        PACK_RECORD(out, 1, SECTION_JOURNAL);
        pack_blob(out, (struct bytes){ledger->journal.data + from, ledger->journal.size - from});
    }
    ledger->journal_stored = ledger->journal.size;
    ledger->new_snapshot = false;
}

void image_write(struct instance *instance, bool whole, struct buffer *out) {
    struct ledger *ledger = instance->ledger;
    PACK_RECORD(out, 0, SECTION_HEAD,
                (instance->flags & INSTANCE_STORED_FLAGS) | (instance->suspect ? INSTANCE_SUSPECT : 0) |
                    (instance->stale.next ? INSTANCE_STALE : 0),
                instance->phase, instance->steps, instance->next_id, instance->next_serial,
                (uint64_t)instance->started_ms, (uint64_t)instance->now_ms - (uint64_t)instance->started_ms,
                instance->private_size, EXTRA(instance, attempts), (uint64_t)EXTRA(instance, backoff_ms));
    for (size_t at = 0; !whole && at < ledger->dropped.size; at += sizeof(uint64_t)) {
        uint64_t id;
        memcpy(&id, ledger->dropped.data + at, sizeof id);
        PACK_RECORD(out, 0, SECTION_DROP, id);
    }
    buffer_free(&ledger->dropped);
    for (enum list list = 0; list < (instance->extras ? LIST_COUNT : LIST_COMMON); list++)
        if (instance_list(instance, list) && (instance_is_durable(instance) || may_be_owed(list)))
            write_list(instance, list, whole, out);
    write_history(ledger, whole, out);
}

/* The items as they stand so far, in the order in which they last changed. */
struct reading {
    struct core *core;
    struct instance *instance;
    struct link *items;
    struct item_index index;
};

static void read_head(struct instance *instance, struct record *record) {
    uint32_t flags = record_number(record) & (INSTANCE_STORED_FLAGS | INSTANCE_SUSPECT | INSTANCE_STALE);
    instance->flags = (instance->flags & ~INSTANCE_STORED_FLAGS) | flags;
    instance->phase = (uint8_t)record_number(record);
    instance->steps = record_number(record);
    instance->next_id = record_number(record);
    instance->next_serial = record_number(record);
    instance->started_ms = (int64_t)record_number(record);
    instance->now_ms = (int64_t)((uint64_t)instance->started_ms + record_number(record));
    instance->private_size = (uint16_t)record_number(record);
    uint32_t attempts = (uint32_t)record_number(record);
    int64_t backoff_ms = (int64_t)record_number(record);
    if (!attempts && !backoff_ms && !instance->extras) return;
    instance_extras(instance)->attempts = attempts;
    instance->extras->backoff_ms = backoff_ms;
}

static struct item *read_task(struct reading *reading, struct record *record) {
    struct task *task = memory_zeroed(sizeof *task);
    (void)reading;
    task->item.list = LIST_TASKS;
    task->cause_id = record_number(record);
    task->wait = record_number(record);
    task->step = record_number(record);
    task->timer = record_number(record);
    task->since_ms = (int64_t)record_number(record);
    task->mode = (enum wait_mode)record_number(record);
    task->undos = (uint32_t)record_number(record);
    return &task->item;
}

static struct item *read_future(struct reading *reading, struct record *record) {
    uint64_t incarnation = record_number(record), task = record_number(record), wait = record_number(record);
    struct place *to = read_place(reading->core, reading->instance, record_bytes(record));
    if (!to) return NULL;
    struct future *future = future_new(0, 0, to, record_bytes(record));
    future->item.list = LIST_FUTURES;
    future->to_incarnation = incarnation;
    future->task = task;
    future->wait = wait;
    return &future->item;
}

static struct item *read_message(struct reading *reading, struct record *record) {
    uint64_t numbers[7];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) numbers[i] = record_number(record);
    if (numbers[0] >= LIST_COUNT || numbers[0] == LIST_TASKS || numbers[0] == LIST_FUTURES) return NULL;
    struct bytes to = record_bytes(record), from = record_bytes(record);
    struct bytes name = record_bytes(record), payload = record_bytes(record);
    struct message *message = message_new(0, name, payload, record_bytes(record));
    message->item.list = (uint8_t)numbers[0];
    message->item.extent = (uint8_t)numbers[1];
    message->to_incarnation = numbers[2];
    message->from_incarnation = numbers[3];
    message->ref = numbers[4];
    message->number = numbers[5];
    message->time_ms = (int64_t)numbers[6];
    message->to = read_place(reading->core, reading->instance, to);
    message->from = read_place(reading->core, reading->instance, from);
    message->scope = reading->instance->scope;
    return &message->item;
}

static void forget(struct reading *reading, uint64_t id) {
    struct item *item = item_index_find(&reading->index, id);
    if (!item) return;
    item_index_remove(&reading->index, item);
    ring_remove(&reading->items, &item->link);
    item_free(reading->core, item->list, item);
}

static bool read_item(struct reading *reading, enum section section, struct record *record) {
    uint64_t id = record_number(record), kind = record_number(record), flags = record_number(record);
    forget(reading, id);
    if (section == SECTION_DROP) return true;
    struct item *item = (section == SECTION_TASK     ? read_task
                         : section == SECTION_FUTURE ? read_future
                                                     : read_message)(reading, record);
    if (!item) return false;
    item->id = id;
    item->kind = (uint8_t)kind;
    item->flags = (uint32_t)flags;
    ring_append(&reading->items, &item->link);
    item_index_add(&reading->index, item);
    return true;
}

static bool read_section(struct reading *reading, struct record *record) {
    struct ledger *ledger = reading->instance->ledger;
    enum section section = (enum section)record_number(record);
    if (section == SECTION_HEAD) {
        read_head(reading->instance, record);
    } else if (section == SECTION_SNAPSHOT) {
        ledger->snapshot_next_id = record_number(record);
        ledger->replay_from = record_number(record);
        ledger->snapshot.size = ledger->journal.size = 0;
        buffer_add(&ledger->snapshot, record_bytes(record));
    } else if (section == SECTION_JOURNAL) {
        buffer_add(&ledger->journal, record_bytes(record));
    } else {
        return section <= SECTION_DROP && read_item(reading, section, record);
    }
    return true;
}

static void install(struct core *core, struct instance *instance, struct item *item) {
    item->marks = ITEM_STORED;
    item_attach(core, instance, item->list, item);
    instance->ledger->item_bytes += item_weight(item);
    if (item->list == LIST_TASKS) task_count(instance, (struct task *)item, 1);
    if (item->list == LIST_FUTURES && (item->flags & FUTURE_CHILD))
        spawn_link(instance, (struct future *)item);
    if (item->list == LIST_TIMERS && ((struct message *)item)->time_ms)
        timer_arm(core, instance, (struct message *)item);
}

/* Works out again what is not stored because it follows from the rest. */
static bool relate(struct core *core, struct instance *instance) {
    EACH_ITEM(struct task, task, instance, LIST_TASKS) {
        uint64_t cause_id = task->cause_id;
        task->cause = cause_id ? item_find(instance, LIST_KEPT, cause_id) : NULL;
        if (cause_id && !task->cause) return false;
    }
    EACH_ITEM(struct future, future, instance, LIST_FUTURES) {
        struct task *task = item_find(instance, LIST_TASKS, future->task);
        if (task && task->wait && task->wait == future->wait) task->awaited++;
        if (task) task->roots += future_is_of_root(future);
    }
    EACH_ITEM(struct message, watcher, instance, LIST_WATCHERS) /* Clients do not outlast a restart. */
    if (!watcher->from && !core_run_is_live(core, watcher->from_incarnation))
        item_drop(core, instance, &watcher->item);
    struct ledger *ledger = instance->ledger;
    if (ledger->replay_from > ledger->journal.size) return false;
    ledger->journal_stored = ledger->journal.size;
    for (struct bytes rest = journal_to_replay(ledger); rest.size; ledger->entries++)
        if (journal_skip(&rest).size == 0) return false;
    ledger->stored_suspect = instance_has(instance, INSTANCE_SUSPECT);
    ledger->stored_stale = instance_has(instance, INSTANCE_STALE);
    instance->flags &= ~(INSTANCE_SUSPECT | INSTANCE_STALE);
    if (ledger->stored_stale && instance_is_durable(instance)) flow_touch(core, instance);
    if (ledger->stored_suspect) probe_doubt(core, instance);
    return instance->presence != PRESENCE_RECORD || outcome_of(instance);
}

int image_read(struct core *core, struct instance *instance, struct bytes body, struct error *error) {
    struct reading reading = {.core = core, .instance = instance};
    struct record record;
    bool sound = true;
    while (sound && body.size) sound = record_read(&record, &body) && read_section(&reading, &record);
    free(reading.index.slots);
    for (struct link *link; (link = ring_shift(&reading.items));)
        install(core, instance, (struct item *)link);
    return sound && relate(core, instance) ? 0
                                           : error_set(error, STEMMA_UNAVAILABLE, "its row makes no sense");
}

void image_verify(struct core *core, struct instance *instance) {
    struct version *version = instance->version;
    uint64_t incarnation = instance->incarnation;
    struct buffer body = {0};
    journal_consider(core, instance, 1);
    image_write(instance, true, &body);
    instance_clear(core, instance);
    instance->presence = PRESENCE_LIVE;
    instance->flags |= INSTANCE_DURABLE;
    instance->version = version;
    instance->incarnation = incarnation;
    ledger_restart(core, instance, true);
    if (image_read(core, instance, buffer_bytes(&body), &core->failure) == 0 &&
        !instance_has(instance, INSTANCE_STALLED))
        turn_wake(core, instance);
    buffer_free(&body);
}
