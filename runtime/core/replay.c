#include <inttypes.h>

#include "core/parts/errands.h"
#include "core/parts/history.h"
#include "core/parts/running.h"

/* A task, as far as the replay has come. */
struct strand {
    struct item item;
    struct fiber *fiber;
    uint32_t undos;
};

int replay_open(struct core *core, struct replay *replay, struct version *version, struct bytes snapshot,
                uint64_t next_id, struct error *error) {
    *replay = (struct replay){.next_id = next_id};
    if (mind_hold(core, version, error)) return (int)error->code;
    replay->version = version;
    return snapshot.size ? core->options.behaviour->restore(core->machine, &replay->mind, snapshot, error)
                         : 0;
}

void replay_prepare(struct core *core, struct instance *instance, struct replay *replay, struct step *step,
                    enum step_kind kind) {
    perform_prepare(core, instance, step, kind);
    step->in.version = replay->version->number;
    step->program = mind_program(core, replay->version);
    step->mind = &replay->mind;
    step->next_id = replay->next_id;
    step->replaying = true;
}

static void note_task(struct core *core, struct replay *replay, const struct entry *entry,
                      struct strand *strand, struct fiber *fiber) {
    if (entry->flags & ENTRY_SURVIVES) {
        if (strand) return;
        strand = memory_zeroed(sizeof *strand);
        *strand = (struct strand){.item.id = entry->task, .fiber = fiber};
        item_index_add(&replay->fibers, &strand->item);
        return;
    }
    if (fiber) core->options.behaviour->drop_fiber(core->machine, fiber);
    if (strand) item_index_remove(&replay->fibers, &strand->item);
    free(strand);
}

static int diverge(struct replay *replay, const struct step *step, struct error *error) {
    struct buffer text = {0};
    replay->failed_step = step->in.number;
    if (step_has_raised(step)) trouble_explain(buffer_bytes(step->value), &text);
    error_set(error, STEMMA_FAILED, "step %" PRIu64 " %s%.*s", step->in.number,
              text.size ? "raises: " : "does not do what it did", BYTES_ARGS(buffer_bytes(&text)));
    replay->raised = text.size > 0;
    buffer_free(&text);
    return STEMMA_FAILED;
}

static int repeat(struct core *core, struct instance *instance, struct replay *replay,
                  const struct entry *entry, struct error *error) {
    struct strand *strand = (struct strand *)item_index_find(&replay->fibers, entry->task);
    bool undone = entry->flags & ENTRY_UNDONE;
    bool runs_code = entry->kind != STEP_REPLY || (entry->flags & ENTRY_RESUMES);
    struct step step;
    replay_prepare(core, instance, replay, &step, entry->kind);
    step.in = *entry;
    if (runs_code && entry->kind > STEP_HOOK && !strand) return diverge(replay, &step, error);
    step.fiber = strand ? strand->fiber : NULL;
    if (entry->number == replay->traced_step) step.trace = &replay->trace;
    if (undone) step.in.flags &= ~ENTRY_RESUMES;
    if (!undone || entry->kind == STEP_REPLY)
        (entry->kind == STEP_ATTEMPT ? attempt_replay : perform_execute)(core, &step);
    effects_drop_endings(core, &step);
    if (runs_code) note_task(core, replay, entry, strand, step.fiber);
    if (undone) return 0;
    bool waits = step.outcome == STEP_WAITING, waited = entry->flags & ENTRY_WAITED;
    if (step_has_raised(&step) || waits != waited || effects_hash(&step) != entry->hash)
        return diverge(replay, &step, error);
    replay->next_id = step.next_id;
    if (runs_code && (entry->flags & ENTRY_SURVIVES))
        ((struct strand *)item_index_find(&replay->fibers, entry->task))->undos = step.undos;
    return 0;
}

int replay_run(struct core *core, struct instance *instance, struct replay *replay, struct bytes journal,
               struct error *error) {
    for (struct entry entry; journal_read(&journal, &entry);) {
        if (entry.kind == STEP_UPGRADED) {
            replay->next_id = entry.ref;
        } else if (entry.kind != STEP_TRY && repeat(core, instance, replay, &entry, error)) {
            return (int)error->code;
        }
        if (replay->traced_step && entry.number == replay->traced_step) return 0;
    }
    EACH_ITEM(struct task, task, instance, LIST_TASKS) {
        if (replay->partial || item_index_find(&replay->fibers, task->item.id)) continue;
        return error_set(error, STEMMA_FAILED, "the history leaves out a task that is waiting");
    }
    return 0;
}

static void drop_strands(struct core *core, struct replay *replay) {
    for (size_t i = 0; replay->fibers.slots && i <= replay->fibers.mask; i++) {
        struct strand *strand = (struct strand *)replay->fibers.slots[i];
        if (strand && strand->fiber) core->options.behaviour->drop_fiber(core->machine, strand->fiber);
        free(strand);
    }
    free(replay->fibers.slots);
    buffer_free(&replay->trace);
}

void replay_adopt(struct core *core, struct instance *instance, struct replay *replay) {
    EACH_ITEM(struct task, task, instance, LIST_TASKS) {
        struct strand *strand = (struct strand *)item_index_find(&replay->fibers, task->item.id);
        task->fiber = strand->fiber;
        task->undos = strand->undos;
        strand->fiber = NULL;
    }
    instance->version = replay->version;
    instance->mind = replay->mind;
    instance->flags |= INSTANCE_AWAKE;
    drop_strands(core, replay);
    *replay = (struct replay){0};
}

void replay_free(struct core *core, struct replay *replay) {
    drop_strands(core, replay);
    if (replay->version) {
        core->options.behaviour->drop_mind(core->machine, &replay->mind);
        mind_release(core, replay->version);
    }
    *replay = (struct replay){0};
}

struct fiber *replay_fiber(const struct replay *replay, const struct task *task) {
    return ((struct strand *)item_index_find(&replay->fibers, task->item.id))->fiber;
}
