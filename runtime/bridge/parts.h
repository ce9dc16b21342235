/* What the files of a bridge share. Both sides are the same but for who opens the connections.
 * A function that is passed a message takes it, unless the message is const. Threads: the instance's worker.
 */
#ifndef STEMMA_BRIDGE_PARTS_H
#define STEMMA_BRIDGE_PARTS_H

#include <glib.h>

#include "bridge/wire.h"
#include "core/parts/built_ins.h"
#include "core/parts/errands.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/showing.h"
#include "core/parts/storage.h"

/* Stored, as the `extent` of a MESSAGE_HOLDINGS. The outbox is on LIST_ASIDE, and the rest on LIST_KEPT. */
enum kept {
    KEPT_STANDING,
    KEPT_OUTGOING,
    KEPT_ASK,
    KEPT_CONVERSATION,
    KEPT_SUBSCRIPTION,
    KEPT_HOLD,
    KEPT_POLL,
    KEPT_COUNT
};

/* What a payload and its extra may have beyond the limit: a label, or what wraps an outcome. */
enum { SLACK_BYTES = 20 << 10 };

/* One of the near side's two, each with at most one exchange under way. */
struct channel {
    uint64_t errand;  /* Its ref, or 0. */
    int64_t pause_ms; /* Not 0 after a failure. */
};

struct bridge {
    struct core *core;
    struct instance *instance;

    /* Stored. */
    char key[OUTSIDE_KEY_BYTES + 1];
    uint64_t mask; /* On the other side's incarnations, so that it cannot pose as one of ours. */
    uint64_t life;
    struct mark acknowledged, received;
    uint64_t numbered; /* Messages up to this one may have arrived. They are at the front of the outbox. */
    uint64_t refused;
    struct buffer alias;  /* The other side's path for this one. */
    struct buffer prefix; /* Of its rights. */

    GHashTable *unsent; /* The outbox's requests that have no number yet, by ticket. */
    GQueue overdue;     /* See asks.c. */
    size_t counts[KEPT_COUNT], outbox_bytes;
    size_t their_most_bytes; /* 0 until they have been heard. */
    unsigned vain_polls;     /* Before the far side has ever answered. */
    bool is_crowded, is_awaiting, is_sending;
    struct error trouble; /* With STEMMA_UNAVAILABLE it may pass by itself. */
    uint64_t complaint;   /* A hash of the last. */
    struct buffer scratch;

    struct channel channels[VERB_CLOSE];
    uint64_t numbered_before; /* The push that is under way. */
    struct message *poll;     /* That the far side holds. */
    int64_t heard_ms;
};

static inline struct bridge *bridge_of(const struct instance *instance) { return instance->extras->built; }
static inline bool bridge_is_near(const struct bridge *bridge) {
    return bridge->instance->version->built_in == &bridge_near_process;
}
/* One that has never got through, in several seconds, more likely has a wrong URL than an outage. */
enum { VAIN_POLLS = 10 };
static inline bool bridge_is_astray(const struct bridge *bridge) {
    return !bridge->life && bridge->vain_polls >= VAIN_POLLS;
}
static inline uint64_t bridge_mask(const struct bridge *bridge, uint64_t incarnation) {
    return incarnation && incarnation != bridge->mask ? incarnation ^ bridge->mask : incarnation;
}

/* standing.c: what is stored of the bridge itself, and whether it is up. */
void standing_start(struct core *core, struct instance *instance, const struct message *spawn);
void standing_read(struct bridge *bridge);
void standing_seal(struct core *core, struct instance *instance);
void standing_show(struct core *core, struct instance *instance, struct buffer *out);
/* The head of what this side says. */
struct head standing_head(const struct bridge *bridge, struct mark mark);
void standing_hear(struct bridge *bridge, const struct head *head, struct bridge_rights rights);
void standing_go_down(struct bridge *bridge, const struct error *trouble);
void standing_come_up(struct bridge *bridge);
/* The error for what cannot cross now, with the reason. */
int standing_explain(const struct bridge *bridge, struct error *error);
/* Logs it, unless it is the same as the last. */
__attribute__((format(printf, 3, 4))) void standing_complain(struct bridge *bridge, enum log_level level,
                                                             const char *format, ...);

/* process.c */
void kept_add(struct bridge *bridge, enum kept kind, uint64_t id, struct message *message);
void kept_drop(struct bridge *bridge, struct message *message);
static inline bool kept_is(const struct message *message, enum kept kind) {
    return message->item.kind == MESSAGE_HOLDINGS && message->item.extent == kind;
}

/* outbox.c */
void outbox_restore(struct bridge *bridge);
/* `ticket` is 0 unless it is a request. The envelope's kind is a crossing. */
void outbox_add(struct bridge *bridge, const struct envelope *envelope, uint64_t ticket);
bool outbox_is_full(const struct bridge *bridge, size_t share);
/* Appends frames from the first that is unacknowledged, and numbers those that are new. */
void outbox_pack(struct bridge *bridge, struct buffer *out);
/* For those beyond this number, which have surely not arrived. */
void outbox_unnumber(struct bridge *bridge, uint64_t numbered);
int outbox_acknowledge(struct bridge *bridge, struct mark mark, struct error *error);
/* Drops a request, and gives true, if it has not left. */
bool outbox_recall(struct bridge *bridge, uint64_t ticket);
/* At the end. One-way messages go to the dead letters. */
void outbox_close(struct bridge *bridge);

/* asks.c: this side's requests, until their replies. */
void asks_restore(struct bridge *bridge);
/* Gives its ticket. */
uint64_t asks_add(struct bridge *bridge, const struct message *request, enum crossing crossing);
/* Whether it is a client's that only reads, and so does not wait for a bridge that is down. */
bool asks_is_impatient(const struct message *request, enum crossing crossing);
/* Answers one that is on no list, or is a copy. */
void asks_turn_down(struct bridge *bridge, const struct message *request, enum crossing crossing,
                    const struct error *error, bool has_left);
void asks_on_reply(struct bridge *bridge, const struct frame *frame);
void asks_withdraw(struct bridge *bridge, const struct message *withdrawal);
/* Times out those whose withdrawal has gone unanswered, and gives when the next is due. */
int64_t asks_expire(struct bridge *bridge);
/* Fails those that the bridge's trouble, or its end, leaves no hope for. */
void asks_give_up(struct bridge *bridge);

/* ties.c: conversations, subscriptions and holds between an instance `here` and one `there`. */
struct party {
    struct place *place;
    uint64_t incarnation;
};
/* For whatever crosses, either way. `reply_tag` is TAG_VALUE but for a reply that is OK. */
void ties_note(struct bridge *bridge, enum crossing crossing, enum tag reply_tag, struct party here,
               struct party there);
/* Whether the other side has asked for this sender to be slowed. */
bool ties_hold(struct bridge *bridge, const struct message *message);
void ties_close(struct bridge *bridge);

/* outward.c */
void outward_carry(struct core *core, struct instance *instance, struct message *message);
/* Puts a one-way message that cannot arrive into the dead letters. */
void outward_bury(struct bridge *bridge, const struct envelope *sent, enum error_code code);

/* inward.c: delivers those of the frames that are new. They follow `mark`. */
int inward_take(struct bridge *bridge, struct mark mark, struct bytes frames, struct bridge_rights rights,
                struct error *error);

/* values.c and customs.c: nothing from the other side is used before one of these has passed it, or written
 * it anew. */
enum shape { SHAPE_VALUE, SHAPE_ERROR, SHAPE_OUTCOME, SHAPE_DESCRIPTION, SHAPE_DELIVERIES };
int customs_value(struct bridge *bridge, struct bytes packed, enum shape shape, struct buffer *out,
                  struct error *error);
/* Gives the place, held, of one of their paths. The empty one is the bridge's own. */
int customs_place(struct bridge *bridge, struct bytes path, struct place **place, struct error *error);
int customs_check_size(const struct bridge *bridge, const struct frame *frame, struct error *error);
int customs_label(struct bridge *bridge, const struct envelope *delivery, struct buffer *out,
                  struct error *error);
/* Makes the message, with its receiver, but no sender yet. */
int customs_admit(struct bridge *bridge, const struct frame *frame, struct bridge_rights rights,
                  struct message **message, struct error *error);
/* Appends what a message for a queue or topic may keep of its options. */
int customs_options(const struct frame *frame, struct buffer *out, struct error *error);
/* The role that a MESSAGE_BROKER with this extra needs; `refused` if it does not cross. */
int customs_broker_role(struct bytes extra, enum bridge_role *role, struct error *error);

/* near.c and far.c. A turn gives when the next is due. */
bool near_admits(struct core *core, struct bytes mount, struct message *message);
void near_on_answer(struct bridge *bridge, struct message *answer);
int64_t near_turn(struct bridge *bridge);
void near_close(struct bridge *bridge);
bool far_admits(struct core *core, struct bytes mount, struct message *message);
void far_on_request(struct bridge *bridge, struct message *request);
/* False, not taking it, unless it is for the poll. */
bool far_on_withdrawal(struct bridge *bridge, struct message *withdrawal);
int64_t far_turn(struct bridge *bridge);
void far_close(struct bridge *bridge);

#endif
