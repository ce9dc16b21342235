/* The search for waits that can never end. */
#ifndef STEMMA_CORE_PARTS_DEADLOCK_H
#define STEMMA_CORE_PARTS_DEADLOCK_H

#include "core/parts.h"

/* probe.c: an instance's side of the search for deadlocks. */
bool probe_patrol(struct core *core, bool idle, uint64_t changes);
void probe_suspect(struct core *core, struct instance *instance);
/* Has its waits looked into again. */
void probe_doubt(struct core *core, struct instance *instance);
/* The same for a wait that could not be in a cycle when it began, and now can. */
void probe_reconsider(struct core *core, struct instance *instance, struct task *task);
void probe_acquit(struct core *core, struct instance *instance);
/* For a request that has begun, and cannot be answered until its ending instance has come further. */
void probe_put_off(struct core *core, struct instance *instance, const struct message *request);
/* `instance` is NULL if there is none, and then `gatekeeper` may be the parent that has a gate for it. */
void probe_answer(struct core *core, struct instance *instance, struct instance *gatekeeper,
                  struct message *probe);
void probe_deliver(struct core *core, struct instance *instance, struct message *message);

/* detective.c: the search itself, on the first worker. */
void detective_receive(struct core *core, struct message *message);
void detective_close(struct core *core);

#endif
