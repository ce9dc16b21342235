/* An engine's part in a cluster, on a store that has a `commons`. As in parts.h, all is for a holder of the
 * engine's lock unless a comment says otherwise, and whatever waits lets go of it meanwhile. */
#ifndef STEMMA_ENGINE_MEMBERSHIP_H
#define STEMMA_ENGINE_MEMBERSHIP_H

#include "cluster/parcel.h"
#include "cluster/roll.h"
#include "engine/parts.h"

/* What a commit carries to and from the other nodes. */
struct traffic {
    struct buffer envelopes;
    struct buffer ahead; /* What was under way for partitions that this node has let go of. */
    struct buffer receipts;
};

struct membership {
    struct commons *commons;
    struct roster roster;
    char *name;
    bool joined;
    pthread_t pulse, courier, host;
    pthread_cond_t changed; /* For those three, and for whoever waits for one of them. */
    bool pulse_stops, courier_stops;

    pthread_mutex_t reading; /* Over a reading of the roll. It is taken before the lock. */
    struct roll roll;

    struct error trouble; /* Since the database went away, */
    int64_t trouble_ms;   /* which was then, by the steady clock. */

    struct traffic next, sealed; /* For the next cut, and in the open one. */
    uint64_t messages, payloads, bytes;
    struct memos told, heard; /* The keeper's alone, and the courier's. */

    bool courier_busy, courier_held_up;
    bool balanced;       /* It has its share, or all that it can have for now. */
    uint64_t looked;     /* The fleet's `postings` when the courier last began a round that left nothing. */
    struct buffer hails; /* Envelopes, for the host. */
    bool host_busy;
    bool has_lost; /* A member, since the host last said so. */

    /* The courier's alone. */
    struct partitions giving; /* Let go of, and perhaps still leased. */
    uint64_t balanced_stamp;
    int64_t retry_ms, retry_pause_ms, draining_ms;
};

/* membership.c. Without the lock. The first gives the node its run. */
int membership_join(struct engine *engine, struct error *error);
void membership_start(struct engine *engine);
/* Takes no more mail. */
void membership_stop(struct engine *engine, bool commit);
void membership_leave(struct engine *engine, bool commit);
/* Reads the roll and, if the stamp has risen for more than that shows, all else that nodes share. */
int membership_refresh(struct engine *engine, struct error *error);
/* The same, but any failure is `unavailable`. */
int membership_refresh_for_client(struct engine *engine, struct error *error);
/* With the lock: stops the engine if the error says that it has been buried. Gives the code. */
int membership_heed(struct engine *engine, int rc, const struct error *error);
void membership_pause(struct engine *engine, int64_t duration_ms);

/* pulse.c */
int pulse_beat(struct engine *engine, struct error *error);
void *pulse_main(void *context);
/* The error to refuse an ask with, once the database has been away for more than a moment; or NULL. */
const struct error *pulse_refusal(const struct engine *engine);

/* traffic.c */
/* For a member, if it has no `to`. */
void traffic_send(struct engine *engine, const struct envelope *envelope);
static inline bool traffic_is_waiting(const struct membership *membership) {
    return membership && (membership->next.envelopes.size || membership->next.ahead.size);
}
void traffic_seal(struct engine *engine);
/* The keeper's, without the lock: commits with the sealed traffic. */
void traffic_commit(struct engine *engine, struct commit *commit, struct error *error);
void traffic_free(struct traffic *traffic);

/* courier.c */
void *courier_main(void *context);
/* Mail that has been read, and is not yet this node's. */
struct haul {
    struct buffer parcels; /* They own their bodies. */
    size_t bytes;
    bool leaves_answers; /* Those for this member stay in the store, behind the other partitions' mail. */
};
/* Without the lock. */
int haul_take(struct engine *engine, struct haul *haul, struct partitions partitions, size_t most_bytes,
              struct error *error);
/* Makes it this node's. Messages go to `inboxes`, one for each worker, or if that is NULL to their own. */
void haul_accept(struct engine *engine, const struct haul *haul, struct buffer *inboxes);
/* Hands out its answers, and frees it. */
void haul_finish(struct engine *engine, struct haul *haul);
/* Tells the fleet that the store may have mail for any of them. */
void courier_note_posting(struct engine *engine);
bool courier_is_quiet(const struct engine *engine);

/* regroup.c: the courier's. Takes up and lets go of partitions, towards this node's share. */
void regroup(struct engine *engine);

/* hail.c */
void *hail_main(void *context);
/* Without the lock. What another node adds to a survey, which it answers with survey_answer. */
#define HAIL_SURVEY ".survey"
int survey_answer(struct engine *engine, struct bytes question, struct buffer *out, struct error *error);

#endif
