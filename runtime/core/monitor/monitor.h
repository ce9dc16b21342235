/* Monitoring. An instance's tally is the sum of what its children have sent up, and its own counts. Once in a
 * while a stale instance adds its own report and status to that, and sends up the difference from last time.
 * Roots send to the totals, which stand above them without being an instance. */
#ifndef STEMMA_CORE_MONITOR_MONITOR_H
#define STEMMA_CORE_MONITOR_MONITOR_H

#include "core/core.h"

/* tally.c. Each key is a message on LIST_TALLY, so a commit stores only those that have changed. */

/* `change` is settled. What is `fleeting` comes from a memory-only root, and but for counts is not stored. */
void tally_apply(struct core *core, struct instance *instance, const struct rollup *change, bool fleeting);
/* Adds all of it but the candidates that are neither least nor greatest. */
void tally_project(struct instance *instance, struct rollup *out);
void tally_free(struct extras *extras);

/* flow.c */
void flow_enqueue(struct core *core, struct instance *instance, enum pace pace);
static inline void flow_touch(struct core *core, struct instance *instance) {
    if (!instance->stale.next) flow_enqueue(core, instance, PACE_OWN);
}
void flow_forget(struct core *core, struct instance *instance);
/* Sends up one instance of the sweep that is under way. */
void flow_sweep_one(struct core *core);
/* Before its row is written, if that costs next to nothing, so that it need not be written again. */
void flow_before_seal(struct core *core, struct instance *instance);
void flow_before_back_off(struct core *core, struct instance *instance);
void flow_before_upgrade(struct core *core, struct instance *instance);
/* Takes back its values and itself, and leaves its counts. */
void flow_end(struct core *core, struct instance *instance);
/* Empty for none. */
void flow_report(struct core *core, struct instance *instance, struct bytes values);
void flow_count(struct core *core, struct instance *instance, const struct message *count);
void flow_receive(struct core *core, struct instance *instance, struct message *message);
void flow_summarise(struct core *core, struct instance *instance, struct buffer *out);
/* To the parent, or the totals. */
void flow_post_up(struct core *core, struct instance *instance, struct message *message);
/* For any message to TOTALS_PATH. */
void flow_deliver_to_totals(struct core *core, struct instance *totals, struct message *message);

/* event.c */
void event_pack(struct buffer *out, struct bytes source, struct bytes name, struct bytes payload);
void event_deliver(struct core *core, struct instance *instance, struct message *message);
/* To its observers and its parent. */
void event_pass_on(struct core *core, struct instance *instance, const struct message *event);
/* For MESSAGE_OBSERVE and MESSAGE_UNOBSERVE. */
void event_deliver_observer(struct core *core, struct instance *instance, struct message *message);
/* Its summary may have changed. */
void event_schedule_summaries(struct core *core, struct instance *instance);
void event_send_summary(struct core *core, struct instance *instance, uint64_t observer_id);
/* Before peer_tell_all. */
void event_end(struct core *core, struct instance *instance);

#endif
