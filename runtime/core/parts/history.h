/* An instance's steps so far, and making it again from them. */
#ifndef STEMMA_CORE_PARTS_HISTORY_H
#define STEMMA_CORE_PARTS_HISTORY_H

#include "core/parts.h"

/* journal.c */

/* History keeps this many entries. A snapshot waits for as many, or for more between commits. */
enum { JOURNAL_KEPT_ENTRIES = 100, JOURNAL_BUSY_ENTRIES = 4096 };
/* A short entry may stand for a step that has built much, which a snapshot would spare a replay. */
enum { JOURNAL_HEAVY_STEP_BYTES = 64 << 10, JOURNAL_ALLOCATED_PER_BYTE = 4 };
void journal_pack(struct buffer *out, const struct entry *entry);
void journal_append(struct core *core, struct instance *instance, const struct entry *entry);
bool journal_read(struct bytes *journal, struct entry *entry);
/* Takes a snapshot if nothing waits, and the journal has at least this many entries and has outgrown it. */
void journal_consider(struct core *core, struct instance *instance, uint64_t entries);
/* Makes `snapshot` and the entries `since` it the instance's history, after the last of those `before`. */
void journal_rebase(struct core *core, struct instance *instance, struct bytes before, struct bytes snapshot,
                    uint64_t next_id, struct bytes since);
/* Replaces a larger value with a text in `room`. The format takes its size. */
void journal_abridge(struct bytes *value, size_t most_bytes, const char *format, struct buffer *room);
/* Passes over one entry, and gives it unread. */
struct bytes journal_skip(struct bytes *journal);
static inline struct bytes journal_to_replay(const struct ledger *ledger) {
    return (struct bytes){buffer_bytes(&ledger->journal).data + ledger->replay_from,
                          ledger->journal.size - ledger->replay_from};
}
/* Nothing may wait. An instance that is not awake gets an empty state. */
void journal_snapshot(struct core *core, struct instance *instance);

/* replay.c: a mind made again from a journal. */
struct replay {
    struct version *version;
    struct mind mind;
    uint64_t next_id;
    struct item_index fibers;
    bool partial; /* It stops short of the present. */
    uint64_t failed_step;
    bool raised;          /* In that step. */
    uint64_t traced_step; /* If not 0, the replay ends with this one, whose trace it keeps. */
    struct buffer trace;
};
/* Holds the version. Whatever it gives, the replay must be adopted or freed. */
int replay_open(struct core *core, struct replay *replay, struct version *version, struct bytes snapshot,
                uint64_t next_id, struct error *error);
/* Fills in a step of this mind and version. */
void replay_prepare(struct core *core, struct instance *instance, struct replay *replay, struct step *step,
                    enum step_kind kind);
/* An error says which step went differently. */
int replay_run(struct core *core, struct instance *instance, struct replay *replay, struct bytes journal,
               struct error *error);
/* Makes the replayed mind that of the instance, which is asleep, and so passes on the hold on the version. */
void replay_adopt(struct core *core, struct instance *instance, struct replay *replay);
struct fiber *replay_fiber(const struct replay *replay, const struct task *task);
void replay_free(struct core *core, struct replay *replay);

/* upgrade.c */
void upgrade_deliver(struct core *core, struct instance *instance, struct message *message);
void upgrade_automatically(struct core *core, struct instance *instance);
/* The same by a message, which waits until the instance can take it. */
void upgrade_remind(struct core *core, struct instance *instance);

#endif
