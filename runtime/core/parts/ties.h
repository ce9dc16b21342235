/* What binds an instance to others that are not its kin. */
#ifndef STEMMA_CORE_PARTS_TIES_H
#define STEMMA_CORE_PARTS_TIES_H

#include "core/parts.h"

/* tie.c. A tie is a message on LIST_TIES, one at most of each kind for a place. */
static inline uint64_t tie_id(const struct place *place, enum message_kind kind) {
    return item_name(LIST_TIES, place->hash, kind);
}
/* To what the instance observes or subscribes to, so that its end can tell that. */
void tie_add(struct core *core, struct instance *instance, struct place *place, enum message_kind kind);
void tie_drop(struct core *core, struct instance *instance, const struct place *place,
              enum message_kind kind);

/* peer.c: conversations. */
struct message *peer_find(struct instance *instance, const struct place *place);
/* The two sides of a handshake, each before and after. */
void peer_invite(struct core *core, struct instance *instance, struct place *place);
void peer_on_answer(struct core *core, struct instance *instance, struct place *place,
                    const struct message *reply);
void peer_greet(struct core *core, struct instance *instance, const struct message *request);
void peer_answer(struct core *core, struct instance *instance, const struct message *request, bool ok,
                 struct bytes value);
/* Whether this MESSAGE_ENDED ends a conversation. */
bool peer_part(struct core *core, struct instance *instance, const struct message *notice);
void peer_hang_up(struct core *core, struct instance *instance, const struct place *place);
void peer_tell_all(struct core *core, struct instance *instance, enum status status, struct bytes value);
bool peer_is_kin(struct bytes own, struct bytes other);

/* subscription.c: the consumer's side. */
/* What has come from there and is still in its mail, but for the cause of the running step. */
void subscription_give_back(struct core *core, struct instance *instance, const struct place *place,
                            const struct message *begun);
void subscription_end_all(struct core *core, struct instance *instance);
void subscription_deliver(struct core *core, struct instance *instance, struct message *message);

#endif
