/* The core's side of the processes that are written in C. */
#ifndef STEMMA_CORE_PARTS_BUILT_INS_H
#define STEMMA_CORE_PARTS_BUILT_INS_H

#include "core/parts.h"

/* built_in.c. Each of the first three gives nothing, or 0, for a process that is not built in. */
const struct built_in *built_in_at(struct core *core, struct bytes path);
/* Whether anyone may spawn the child at this path. */
bool built_in_adopts(struct core *core, struct bytes path);
/* Whether its root is a mount. */
bool built_in_is_mounted(struct core *core, struct bytes path);
/* For a mount's place with nothing at it. False if it has taken the message. */
bool built_in_mount(struct core *core, struct place *place, struct message *message);
/* For a message that is addressed below a mount. */
void built_in_carry(struct core *core, struct instance *mount, struct message *message);
int built_in_check(const struct version *version, struct bytes path, struct bytes input, bool *memory_only,
                   struct error *error);
void built_in_start(struct core *core, struct instance *instance, struct message *spawn);
void built_in_wake(struct core *core, struct instance *instance);
void built_in_turn(struct core *core, struct instance *instance);
/* Both give false, and take nothing, if it is left to the core. */
bool built_in_deliver(struct core *core, struct instance *instance, struct message *message);
bool built_in_rescue(struct core *core, const struct message *message, enum error_code code);
/* For the process itself: another turn, after those of others; and one at a time, or NEVER_MS. */
void built_in_again(struct core *core, struct instance *instance);
void built_in_set_alarm(struct core *core, struct instance *instance, int64_t due_ms);

#endif
