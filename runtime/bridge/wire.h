/* What the two sides say to each other: a head, and then frames. All of it is stored, or read by other
 * releases, so only ever add at the end. */
#ifndef STEMMA_BRIDGE_WIRE_H
#define STEMMA_BRIDGE_WIRE_H

#include "bridge/bridge.h"

enum verb { VERB_PUSH, VERB_POLL, VERB_CLOSE };

/* A place in one direction's messages: how many there have been, and the last one's stamp. Stamps are random,
 * so a store that was copied or put back cannot pass other messages off under the same numbers. */
struct mark {
    uint64_t count, stamp;
};

struct head {
    uint64_t life;       /* The counterpart's incarnation; 0 until the near side has heard it. */
    uint64_t most_bytes; /* The speaker's limit on a message. */
    struct bytes mount;  /* The speaker's path. */
    struct mark mark;    /* Of what the frames follow, or else of what has been received. */
    /* Only in a request. */
    enum verb verb;
    int64_t wait_ms;
    struct bytes key;
};
void wire_pack_head(struct buffer *out, const struct head *head);
int wire_read_head(struct bytes *input, struct head *head, struct error *error);

/* Stands for an envelope's kind. */
enum crossing {
    CROSS_CALL,
    CROSS_SEND,
    CROSS_QUERY,
    CROSS_SPAWN,
    CROSS_AWAIT,
    CROSS_CONVERSE,
    CROSS_SUBSCRIBE,
    CROSS_BROKER,
    CROSS_SUSPEND,
    CROSS_RESUME,
    CROSS_CANCEL,
    CROSS_TERMINATE,
    CROSS_REDELIVER,
    CROSS_SUMMARY,
    CROSS_INSPECT,
    CROSS_HISTORY,
    CROSS_WAITS,
    CROSS_FAULTS,
    /* These act only on what the receiver has begun itself, so they need no rights. */
    CROSS_REPLY,
    CROSS_WITHDRAW,
    CROSS_ENDED,
    CROSS_UNSUBSCRIBE,
    CROSS_DELIVER,
    CROSS_HOLD,
    CROSS_RELEASE,
    CROSS_BOUNCE, /* A one-way message that was refused. extra: [why, its crossing, its extra] */
    CROSS_COUNT,
};

/* The low bits of a request's `ref`, which is how the side that answers knows a reply, keeping nothing. */
enum tag { TAG_VALUE, TAG_DESCRIPTION, TAG_CONVERSATION, TAG_SUBSCRIPTION, TAG_BITS = 3 };

struct rule {
    enum message_kind kind;
    enum bridge_role role;
    uint32_t flags; /* Those that cross with it. */
    enum tag tag;
    bool is_named, needs_sender;
};
extern const struct rule wire_rules[CROSS_COUNT];
/* CROSS_COUNT if it does not cross. */
enum crossing wire_crossing(enum message_kind kind);

static inline uint64_t wire_tag(uint64_t ref, enum crossing crossing) {
    return (ref & ~(uint64_t)TAG_BITS) | wire_rules[crossing].tag;
}

struct frame {
    uint64_t stamp;
    int64_t age_ms; /* How long it has waited to leave. The envelope's time counts from before that. */
    bool is_hollow; /* It was too large, and has come without its payload and extra. */
    enum crossing crossing;
    struct envelope envelope;
};
/* The envelope is the caller's to append. */
void wire_begin_frame(struct buffer *out, uint64_t stamp, int64_t age_ms, bool is_hollow);
bool wire_read_frame(struct bytes *input, struct frame *frame);
struct envelope wire_read_envelope(struct bytes packed);

struct bridge_rights wire_read_rights(struct bytes packed);

#endif
