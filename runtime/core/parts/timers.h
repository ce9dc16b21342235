/* What an instance does at a time. */
#ifndef STEMMA_CORE_PARTS_TIMERS_H
#define STEMMA_CORE_PARTS_TIMERS_H

#include "core/parts.h"

/* timer.c. A timer is a message on LIST_TIMERS; a due one that has not been taken has no time. */
void timer_add(struct core *core, struct instance *instance, struct message *timer);
void timer_arm(struct core *core, struct instance *instance, struct message *timer);
void timer_clear(struct core *core, struct instance *instance, uint64_t id);
void timer_fire_due(struct core *core);
void timer_fire_own(struct core *core, struct instance *instance);
/* Turns a tick into the message to handle, on LIST_URGENT; NULL if the timer has been cleared. */
struct message *timer_take(struct core *core, struct instance *instance, struct message *tick);

#endif
