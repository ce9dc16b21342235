/* Where the core hands over to a built-in process. */
#include "base/pack.h"
#include "core/parts/built_ins.h"
#include "core/parts/deadlock.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/storage.h"
#include "core/parts/timers.h"

#define ID_ALARM item_name(LIST_TIMERS, 0, MESSAGE_ALARM)

void built_in_pack_options(struct buffer *out, const struct post_options *options, unsigned more) {
    pack_array(out, 4 + more);
    pack_blob(out, options->headers);
    pack_int64(out, options->ttl_ms);
    pack_string(out, options->selector);
    pack_uint32(out, options->prefetch);
}

void built_in_pack_label(struct buffer *out, const struct label *label) {
    pack_array(out, 5);
    pack_uint64(out, label->id);
    pack_uint32(out, label->attempt);
    pack_blob(out, label->headers);
    pack_string(out, label->sender);
    pack_string(out, label->source);
}

struct label built_in_read_label(struct bytes packed) {
    struct record record;
    struct label label;
    record_read(&record, &packed);
    label.id = record_number(&record);
    label.attempt = (uint32_t)record_number(&record);
    label.headers = record_bytes(&record);
    label.sender = record_bytes(&record);
    label.source = record_bytes(&record);
    return label;
}

const struct built_in *built_in_at(struct core *core, struct bytes path) {
    const struct version *version = catalog_version(core->options.catalog, path_process(path), 0);
    return version ? version->built_in : NULL;
}

bool built_in_adopts(struct core *core, struct bytes path) {
    struct bytes parent = path_parent(path);
    const struct built_in *above = parent.size ? built_in_at(core, parent) : NULL;
    return above && above->adopts && bytes_equal(path_process(path), bytes_of(above->adopts));
}

bool built_in_is_mounted(struct core *core, struct bytes path) {
    const struct built_in *root = built_in_at(core, (struct bytes){path.data, path_descend(path, 0)});
    return root && root->carry;
}

bool built_in_mount(struct core *core, struct place *place, struct message *message) {
    if (message->item.kind == MESSAGE_PROBE) {
        probe_answer(core, NULL, NULL, message);
        return false;
    }
    /* The answer to an errand of one that has ended must not bring it back. */
    if (place == message->to && message->to_incarnation && message->item.kind != MESSAGE_SPAWN) {
        post_ended(core, NULL, message);
        return false;
    }
    if (!built_in_at(core, place_path(place))->admits(core, place_path(place), message)) return false;
    struct message *spawn = message_bare(MESSAGE_SPAWN);
    spawn->to = place_hold(place);
    spawn->scope = message->scope;
    spawn_top(core, spawn);
    return true;
}

void built_in_carry(struct core *core, struct instance *mount, struct message *message) {
    if (message->item.kind == MESSAGE_PROBE) {
        probe_answer(core, NULL, NULL, message);
    } else if (mount->phase) {
        deliver_later(core, mount, message); /* For the next at its path. */
    } else {
        core_ready(core, mount);
        mount->version->built_in->carry(core, mount, message);
    }
}

int built_in_check(const struct version *version, struct bytes path, struct bytes input, bool *memory_only,
                   struct error *error) {
    const struct built_in *built_in = version->built_in;
    if (!built_in || !built_in->check || built_in->check(path, input, memory_only, error) == 0) return 0;
    return error_prefix(error, "%s", built_in->name);
}

void built_in_wake(struct core *core, struct instance *instance) {
    const struct built_in *built_in = instance->version->built_in;
    instance->flags |= INSTANCE_BUILT_IN | INSTANCE_LINGERS;
    if (built_in->wake) instance_extras(instance)->built = built_in->wake(core, instance);
}

void built_in_start(struct core *core, struct instance *instance, struct message *spawn) {
    instance->flags = (instance->flags | INSTANCE_INITIALISED) & ~INSTANCE_UNSTARTED;
    instance->version->built_in->start(core, instance, spawn);
    built_in_wake(core, instance);
    message_free(&core->places, spawn);
}

bool built_in_deliver(struct core *core, struct instance *instance, struct message *message) {
    enum message_kind kind = message->item.kind;
    if (kind == MESSAGE_QUERY || kind == MESSAGE_CONVERSE || kind == MESSAGE_ENDED) {
        post_refusal(core, instance, message, kind == MESSAGE_QUERY ? STEMMA_NO_HANDLER : STEMMA_REFUSED,
                     "%.*s is built in, and has no queries or conversations; inspect it instead",
                     BYTES_ARGS(instance_path(instance)));
        return true;
    }
    core_ready(core, instance);
    if (instance->ledger) ledger_age(core, instance);
    return instance->version->built_in->deliver(core, instance, message);
}

void built_in_turn(struct core *core, struct instance *instance) {
    instance->version->built_in->turn(core, instance);
    /* Or an alarm would be missed, once it has been evicted. */
    if (instance->ledger && instance->ledger->stored_waking != instance_has(instance, INSTANCE_BUSY))
        ledger_note(core, instance);
}

void built_in_again(struct core *core, struct instance *instance) {
    post_to(core, instance, instance->place, instance->incarnation, message_bare(MESSAGE_LOAD));
}

void built_in_set_alarm(struct core *core, struct instance *instance, int64_t due_ms) {
    const struct message *set = item_find(instance, LIST_TIMERS, ID_ALARM);
    if ((set ? set->time_ms : NEVER_MS) == due_ms) return;
    timer_clear(core, instance, ID_ALARM);
    if (due_ms == NEVER_MS) return;
    struct message *alarm = message_bare(MESSAGE_ALARM);
    alarm->item.id = ID_ALARM;
    alarm->time_ms = due_ms;
    timer_add(core, instance, alarm);
}

bool built_in_rescue(struct core *core, const struct message *message, enum error_code code) {
    const struct built_in *built_in = built_in_at(core, place_path(message->to));
    return built_in && built_in->rescue && built_in->rescue(core, message, code);
}
