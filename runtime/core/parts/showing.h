/* What people see of an instance. */
#ifndef STEMMA_CORE_PARTS_SHOWING_H
#define STEMMA_CORE_PARTS_SHOWING_H

#include "core/parts.h"

/* describe.c: answers for people. */
void describe(struct core *core, struct instance *instance, struct message *message);
void describe_faults(struct instance *instance, struct buffer *out);
void describe_step(const struct entry *entry, struct buffer *out);

/* change.c: for those who watch. Call them only if change_is_wanted. */
static inline bool change_is_wanted(const struct core *core) {
    return UNLIKELY(watchlist_is_active(core->options.watchlist, core->now_ms));
}
void change_status(struct core *core, struct instance *instance, enum status status);
void change_step(struct core *core, struct instance *instance, struct entry entry);

#endif
