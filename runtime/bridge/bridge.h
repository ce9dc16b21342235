/* Bridges, as two built-in processes. `/bridge:NAME` is on the near side, whose config names the far one; it
 * opens every connection. Its counterpart there is `/_bridge:ID`. Each carries what is addressed below it to
 * the other, which delivers that as from below itself. docs/store-format.md has what they send and keep.
 * Threads: any. */
#ifndef STEMMA_BRIDGE_BRIDGE_H
#define STEMMA_BRIDGE_BRIDGE_H

#include "engine/engine.h"

extern const struct built_in bridge_near_process, bridge_far_process;

/* What the other side may do here. The roles are those of tokens. */
enum bridge_role { BRIDGE_READ, BRIDGE_MESSAGE, BRIDGE_ADMIN };
struct bridge_rights {
    enum bridge_role role;
    struct bytes prefix; /* Empty for every path. */
};
void bridge_pack_rights(struct buffer *out, struct bridge_rights rights);

/* For a near side's request, of which it trusts nothing. The ask points into that, and into `room`. */
int bridge_make_ask(struct bytes request, struct bridge_rights rights, struct buffer *room, struct ask *ask,
                    struct error *error);

#endif
