#include "base/pack.h"
#include "base/packed.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"

void trouble_explain(struct bytes error, struct buffer *out) {
    buffer_add(out, packed_text(error, "message"));
}

void trouble_report(struct core *core, struct instance *instance, enum notice_kind kind, struct bytes error) {
    struct buffer text = {0}, fields = {0};
    trouble_explain(error, &text);
    if (core->traceback.size) {
        pack_map(&fields, 1);
        pack_text(&fields, "traceback");
        pack_string(&fields, buffer_bytes(&core->traceback));
    }
    post_notice(core, instance, kind, LOG_ERROR, buffer_bytes(&text), buffer_bytes(&fields));
    core->traceback.size = 0;
    buffer_free(&text);
    buffer_free(&fields);
}

void trouble_stall(struct core *core, struct instance *instance, struct bytes error) {
    trouble_unstall(core, instance);
    struct message *stall = message_new(MESSAGE_OUTCOME, NO_BYTES, error, NO_BYTES);
    stall->item.id = ID_STALL;
    item_add(core, instance, LIST_KEPT, &stall->item);
    instance_set(core, instance, INSTANCE_STALLED, true);
    core->counts.stalls++;
    trouble_report(core, instance, NOTICE_STALLED, message_payload(stall));
    /* Only replay can put back the locals that the step changed. */
    if (instance_is_durable(instance)) mind_sleep(core, instance);
    spawn_started(core, instance);
}

void trouble_unstall(struct core *core, struct instance *instance) {
    if (!instance_has(instance, INSTANCE_STALLED)) return;
    item_drop(core, instance, item_find(instance, LIST_KEPT, ID_STALL));
    instance_set(core, instance, INSTANCE_STALLED, false);
    core_ready(core, instance);
}
