/* An upgrade is tried on copies, and the instance is touched only once all of it has worked. */
#include <inttypes.h>

#include "base/pack.h"
#include "core/monitor/monitor.h"
#include "core/parts/history.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"

struct trial {
    struct core *core;
    struct instance *instance;
    struct version *version;
    struct error *error;
    /* Where the history begins, in the old form and in the new, and the steps since. */
    struct buffer old_base, new_base, since;
    uint64_t base_next_id;
    size_t before_size; /* Of the journal that leads up to the base. */
    struct replay replayed, present;
    struct step step; /* Of `when:upgraded` on the present state. */
    struct buffer from;
};

static int convert(struct trial *trial, struct replay *replay, struct step *step, bool for_real) {
    struct core *core = trial->core;
    replay_prepare(core, trial->instance, replay, step, STEP_UPGRADED);
    step->in.payload = buffer_bytes(&trial->from);
    step->replaying = !for_real;
    if (!(trial->version->traits & TRAIT_UPGRADED)) return 0;
    perform_execute(core, step);
    core->options.behaviour->drop_fiber(core->machine, step->fiber);
    if (!step_has_raised(step)) return 0;
    struct buffer text = {0};
    trouble_explain(buffer_bytes(step->value), &text);
    error_set(trial->error, STEMMA_REFUSED, "when:upgraded raises: %.*s", BYTES_ARGS(buffer_bytes(&text)));
    buffer_free(&text);
    return STEMMA_REFUSED;
}

/* A renew drops the history before it, whether or not a snapshot was worth taking at the time. */
static int find_base(struct trial *trial) {
    struct core *core = trial->core;
    const struct ledger *ledger = trial->instance->ledger;
    struct bytes journal = journal_to_replay(ledger), since = journal, rest = journal;
    for (struct entry entry; journal_read(&rest, &entry);)
        if (entry.flags & ENTRY_RENEWED) since = rest;
    trial->before_size = ledger->journal.size - since.size;
    trial->base_next_id = ledger->snapshot_next_id;
    buffer_add(&trial->since, since);
    if (since.size == journal.size) {
        buffer_add(&trial->old_base, buffer_bytes(&ledger->snapshot));
        return 0;
    }
    struct replay old;
    int rc = replay_open(core, &old, trial->instance->version, buffer_bytes(&ledger->snapshot),
                         trial->base_next_id, trial->error);
    old.partial = true;
    if (rc == 0)
        rc = replay_run(core, trial->instance, &old, (struct bytes){journal.data, journal.size - since.size},
                        trial->error);
    if (rc == 0) core->options.behaviour->save(core->machine, &old.mind, &trial->old_base);
    trial->base_next_id = old.next_id;
    replay_free(core, &old);
    return rc;
}

/* An `init` that the old version did not have gets a step of its own at the start. */
static void add_init(struct trial *trial) {
    struct bytes since = buffer_bytes(&trial->since), rest = since;
    struct entry first;
    if (!(trial->version->traits & TRAIT_INIT) || !journal_read(&rest, &first) || first.kind == STEP_INIT)
        return;
    struct buffer longer = {0};
    journal_pack(&longer, &(struct entry){.kind = STEP_INIT,
                                          .version = first.version,
                                          .now_ms = first.now_ms,
                                          .payload = first.kind == STEP_RUN ? first.payload : NO_BYTES});
    buffer_add(&longer, since);
    buffer_free(&trial->since);
    trial->since = longer;
}

static void trace(struct trial *trial, struct version *version, const struct buffer *base,
                  struct buffer *out) {
    struct replay replay;
    struct error unused;
    if (replay_open(trial->core, &replay, version, buffer_bytes(base), trial->base_next_id, &unused) == 0) {
        replay.traced_step = trial->replayed.failed_step;
        replay_run(trial->core, trial->instance, &replay, buffer_bytes(&trial->since), &unused);
        buffer_add(out, buffer_bytes(&replay.trace));
    }
    replay_free(trial->core, &replay);
}

/* Only a step's hash is stored, so both versions run it again, to find the first thing that they differ in.
 */
static int explain_divergence(struct trial *trial) {
    uint32_t from = trial->instance->version->number, to = trial->version->number;
    if (trial->replayed.raised || !trial->replayed.failed_step)
        return error_prefix(trial->error, "in version %u", to);
    struct buffer traces[2] = {{0}, {0}};
    trace(trial, trial->instance->version, &trial->old_base, &traces[0]);
    trace(trial, trial->version, &trial->new_base, &traces[1]);
    struct bytes rest[2] = {buffer_bytes(&traces[0]), buffer_bytes(&traces[1])};
    struct bytes where[2] = {bytes_of(trial->instance->version->file), bytes_of(trial->version->file)};
    for (uint64_t digests[2] = {0, 0}; digests[0] == digests[1] && (rest[0].size || rest[1].size);) {
        for (size_t i = 0; i < 2; i++) {
            struct record record;
            if (!record_read(&record, &rest[i])) continue;
            digests[i] = record_number(&record);
            where[i] = record_bytes(&record);
        }
    }
    error_set(trial->error, STEMMA_REFUSED,
              "step %" PRIu64 " differs: version %u at %.*s does not do what version %u did at %.*s",
              trial->replayed.failed_step, to, BYTES_ARGS(where[1]), from, BYTES_ARGS(where[0]));
    buffer_free(&traces[0]);
    buffer_free(&traces[1]);
    return STEMMA_REFUSED;
}

static int replay_history(struct trial *trial) {
    struct core *core = trial->core;
    struct replay *replay = &trial->replayed;
    if (find_base(trial) || replay_open(core, replay, trial->version, buffer_bytes(&trial->old_base),
                                        trial->base_next_id, trial->error))
        return (int)trial->error->code;
    struct step step;
    if (trial->old_base.size == 0) {
        add_init(trial);
    } else if (convert(trial, replay, &step, false)) {
        return error_prefix(trial->error, "on the snapshot that its history starts at");
    } else {
        core->options.behaviour->save(core->machine, &replay->mind, &trial->new_base);
    }
    return replay_run(core, trial->instance, replay, buffer_bytes(&trial->since), trial->error)
               ? explain_divergence(trial)
               : 0;
}

static int compare_states(struct trial *trial) {
    struct core *core = trial->core;
    struct instance *instance = trial->instance;
    struct buffer key = {0}, where = {0};
    bool converted = trial->version->traits & TRAIT_UPGRADED;
    if (core->options.behaviour->equal(core->machine, &trial->replayed.mind,
                                       converted ? &trial->present.mind : &instance->mind, &key))
        return 0;
    core->options.behaviour->locate(core->machine,
                                    replay_fiber(&trial->replayed, item_last(instance, LIST_TASKS)), &where);
    error_set(trial->error, STEMMA_REFUSED,
              "after step %" PRIu64 ", waiting at %.*s, version %u has reached another %.*s than %s",
              instance->steps, BYTES_ARGS(buffer_bytes(&where)), trial->version->number,
              BYTES_ARGS(buffer_bytes(&key)),
              converted ? "when:upgraded makes"
                        : "the present one, and has no when:upgraded to convert that");
    buffer_free(&key);
    buffer_free(&where);
    return STEMMA_REFUSED;
}

static int attempt(struct trial *trial, bool dry_run) {
    struct core *core = trial->core;
    struct instance *instance = trial->instance;
    bool waits = instance->lists[LIST_TASKS], durable = instance_is_durable(instance);
    if (instance->phase == PHASE_TERMINATING)
        return error_set(trial->error, STEMMA_REFUSED, "it is being terminated");
    if (waits && !durable)
        return error_set(trial->error, STEMMA_REFUSED,
                         "it is in the middle of a wait, and being memory only has no history to replay");
    if (mind_wake(core, instance, trial->error) || (waits && replay_history(trial)) ||
        replay_open(core, &trial->present, trial->version, NO_BYTES, instance->next_id, trial->error))
        return (int)trial->error->code;
    if (instance_has_state(instance) && (trial->version->traits & TRAIT_UPGRADED)) {
        core->options.behaviour->copy(core->machine, &instance->mind, &trial->present.mind, durable);
        if (convert(trial, &trial->present, &trial->step, !dry_run)) return (int)trial->error->code;
    }
    return waits ? compare_states(trial) : 0;
}

static void move(struct trial *trial) {
    struct core *core = trial->core;
    struct instance *instance = trial->instance;
    struct step *step = &trial->step;
    bool waits = instance->lists[LIST_TASKS];
    flow_before_upgrade(core, instance);
    if (!waits) {
        struct mind *kept = &trial->present.mind;
        *kept = (struct mind){step->instance ? kept->state : instance->mind.state, instance->mind.futures};
        instance->mind = (struct mind){.state = step->instance ? instance->mind.state : 0};
    }
    mind_sleep(core, instance);
    replay_adopt(core, instance, waits ? &trial->replayed : &trial->present);
    if (step->instance) instance->next_id = step->next_id;
    effects_apply(core, instance, step);
    EACH_ITEM(struct task, task, instance, LIST_TASKS)
    item_touch(core, instance, &task->item); /* For its undos. */
    instance->steps++;
    instance->flags |= INSTANCE_RETEST;
    trouble_unstall(core, instance);
    core_ready(core, instance);
    if (!instance_is_durable(instance)) return;
    if (waits)
        journal_rebase(core, instance, (struct bytes){instance->ledger->journal.data, trial->before_size},
                       buffer_bytes(&trial->new_base), trial->base_next_id, buffer_bytes(&trial->since));
    journal_append(core, instance,
                   &(struct entry){.kind = STEP_UPGRADED,
                                   .version = instance->version->number,
                                   .number = instance->steps,
                                   .ref = instance->next_id,
                                   .now_ms = core->now_ms,
                                   .payload = buffer_bytes(&trial->from)});
    if (!waits && instance_has(instance, INSTANCE_INITIALISED)) journal_snapshot(core, instance);
}

static int upgrade(struct core *core, struct instance *instance, struct version *version, bool dry_run,
                   struct error *error) {
    struct trial trial = {.core = core, .instance = instance, .version = version, .error = error};
    pack_uint32(&trial.from, instance->version->number);
    int rc = attempt(&trial, dry_run);
    if (rc == 0 && !dry_run) move(&trial);
    effects_discard(core, &trial.step);
    replay_free(core, &trial.replayed);
    replay_free(core, &trial.present);
    struct buffer *buffers[] = {&trial.old_base, &trial.new_base, &trial.since, &trial.from};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) buffer_free(buffers[i]);
    return rc;
}

void upgrade_deliver(struct core *core, struct instance *instance, struct message *message) {
    struct bytes process = instance->version->process->name;
    struct version *version = catalog_version(core->options.catalog, process, message->number);
    struct error error;
    bool moves = version && version != instance->version &&
                 (!message_has(message, MESSAGE_ON_DEMAND) || (version->traits & TRAIT_UPGRADE_AUTO));
    if (!version) {
        catalog_missing(process, message->number, &error);
        post_refusal(core, instance, message, error.code, "%s", error.message);
    } else if (moves && upgrade(core, instance, version, message_has(message, MESSAGE_DRY_RUN), &error)) {
        post_refusal(core, instance, message, STEMMA_REFUSED, "%s", error.message);
    } else {
        post_reply(core, instance, message, MESSAGE_OK, moves ? PACKED_TRUE : PACKED_FALSE);
        message_free(&core->places, message);
    }
}

/* The version that it should move to by itself, or NULL. */
static struct version *version_due(const struct instance *instance) {
    struct version *current = instance->version->process->current;
    return current != instance->version && (current->traits & TRAIT_UPGRADE_AUTO) ? current : NULL;
}

void upgrade_automatically(struct core *core, struct instance *instance) {
    struct version *due = version_due(instance);
    struct error reason;
    if (due) upgrade(core, instance, due, false, &reason);
}

void upgrade_remind(struct core *core, struct instance *instance) {
    if (!version_due(instance)) return;
    struct message *message = message_new(MESSAGE_UPGRADE, NO_BYTES, NO_BYTES, NO_BYTES);
    message->item.flags = MESSAGE_ON_DEMAND;
    post_to(core, instance, instance->place, instance->incarnation, message);
}
