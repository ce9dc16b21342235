/* A fault is the message that raised, on LIST_FAULTS, with the error as its extra. Users know it by its
 * serial number. */
#include <inttypes.h>

#include "base/pack.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/showing.h"
#include "core/parts/storage.h"

void fault_prune(struct core *core, struct instance *instance) {
    int64_t oldest_ms = core->now_ms - core->options.limits.fault_keep_ms;
    for (struct message *fault; (fault = item_first(instance, LIST_FAULTS)) && fault->time_ms <= oldest_ms;)
        item_drop(core, instance, &fault->item);
}

void fault_keep(struct core *core, struct instance *instance, const struct message *cause,
                struct bytes error) {
    struct message *fault = message_copy(cause, error);
    fault->time_ms = core->now_ms;
    fault_prune(core, instance);
    item_add(core, instance, LIST_FAULTS, &fault->item);
    core->counts.faults++;
}

void fault_bequeath(struct core *core, struct instance *instance) {
    fault_prune(core, instance);
    const struct message *last = item_last(instance, LIST_FAULTS);
    if (!last) return;
    struct row row = ledger_row(instance);
    /* Beyond any real scope, and another for each life of the path. */
    row.scope = LIMITS_PATH_BYTES + 1 + (uint32_t)(instance->incarnation >> 34);
    row.status = STATUS_FAULTS;
    row.astray = core->options.store_count;
    row.wake_ms = NEVER_MS;
    row.expire_ms = last->time_ms + core->options.limits.fault_keep_ms;
    size_t mark = row_pack_begin(&core->pages.loose_rows, &row);
    describe_faults(instance, &core->pages.loose_rows);
    row_pack_end(&core->pages.loose_rows, mark);
    item_drop_all(core, instance, LIST_FAULTS);
    ledger_touch(core, instance);
}

static void deliver_again(struct core *core, struct instance *instance, struct message *fault) {
    deliver_mail(core, instance, message_copy(fault, NO_BYTES));
    item_drop(core, instance, &fault->item);
}

void fault_redeliver(struct core *core, struct instance *instance, struct message *message) {
    if (instance_is_ending(instance)) {
        post_ended(core, instance, message);
        return;
    }
    fault_prune(core, instance);
    uint32_t count = message->number ? 1 : EXTRA(instance, faults);
    struct message *one = item_find(instance, LIST_FAULTS, message->number * ID_KINDS + ID_OF_CORE);
    if (message->number && !one) {
        post_refusal(core, instance, message, STEMMA_NOT_FOUND, "%.*s has no fault %" PRIu64,
                     BYTES_ARGS(instance_path(instance)), message->number);
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        deliver_again(core, instance, one ? one : item_first(instance, LIST_FAULTS));
    buffer_recycle(&core->scratch);
    pack_uint32(&core->scratch, count);
    post_reply(core, instance, message, MESSAGE_OK, buffer_bytes(&core->scratch));
    message_free(&core->places, message);
}
