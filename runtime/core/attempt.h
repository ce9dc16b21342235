/* One run of a transaction's function: a step that pauses for each answer. It is in memory alone, so after a
 * restart it is run again, from its marker's record if it has committed. */
#ifndef STEMMA_CORE_ATTEMPT_H
#define STEMMA_CORE_ATTEMPT_H

#include "core/parts.h"

struct attempt {
    struct step step; /* Its `instance` is NULL until it has begun. */
    struct buffer answers, observed, report;
    size_t answer_count;
    bool again; /* It has been rolled back, for another. */

    /* attempt_drive.c's. */
    struct message *question, *answer;
    bool opened, in_flight, in_doubt, committed;
};

void attempt_begin(struct core *core, struct instance *instance, const struct task *task);
/* Runs it up to its next question, which the caller frees, or to its end, and gives NULL. */
struct message *attempt_run(struct core *core, struct attempt *attempt, struct bytes answer);
/* Makes an ended one's step fit to be kept, with the list of its answers in `payload`. */
void attempt_end(struct attempt *attempt, struct buffer *payload);

/* Appends what the marker holds: all that is needed to run the attempt again as it went. */
void attempt_record(const struct attempt *attempt, struct buffer *out);
/* Runs one that has just begun from that record, up to its commit. False if it goes differently. */
bool attempt_repeat(struct core *core, struct attempt *attempt, struct bytes record);

/* attempt_drive.c: tells the outside, if that has heard of the attempt. */
void attempt_roll_back(struct core *core, struct instance *instance, bool gated);

/* transaction.c, which says what the message holds. Rewriting replaces it. */
struct message *transaction_of(const struct instance *instance);
struct task *transaction_task(struct instance *instance);
struct message *transaction_rewrite(struct core *core, struct instance *instance, struct bytes database,
                                    struct bytes key, struct bytes trouble);
void transaction_note_trouble(struct core *core, struct instance *instance, struct bytes trouble);
void transaction_pause(struct core *core, struct instance *instance, bool keeps_key);
/* Lets the instance take other steps again. */
void transaction_leave(struct core *core, struct instance *instance);

#endif
