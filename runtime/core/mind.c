#include "core/parts/history.h"
#include "core/parts/running.h"

int mind_hold(struct core *core, struct version *version, struct error *error) {
    struct loaded_version *loaded = &version->loaded[core->options.index];
    if (UNLIKELY(!loaded->program)) {
        struct buffer source = {0};
        int rc = core->options.source(core->options.context, version, &source, error);
        if (rc) core->failure = *error;
        if (rc == 0)
            rc = core->options.behaviour->load(core->machine, version->process->name, buffer_bytes(&source),
                                               &loaded->program, error);
        buffer_free(&source);
        if (rc) return error_prefix(error, "version %u does not load", version->number);
        loaded->next = core->loaded;
        core->loaded = version;
    }
    loaded->users++;
    return 0;
}

void mind_release(struct core *core, struct version *version) {
    version->loaded[core->options.index].users--;
}

void mind_sweep(struct core *core, bool all) {
    for (struct version **at = &core->loaded; *at;) {
        struct loaded_version *loaded = &(*at)->loaded[core->options.index];
        if (!all && (loaded->users || *at == (*at)->process->current)) {
            at = &loaded->next;
            continue;
        }
        core->options.behaviour->unload(core->machine, loaded->program);
        loaded->program = NULL;
        *at = loaded->next;
    }
}

int mind_rebuild(struct core *core, struct instance *instance, struct error *error) {
    const struct ledger *ledger = instance->ledger;
    if (!instance_is_durable(instance) || (ledger->journal.size == 0 && ledger->snapshot.size == 0)) {
        if (mind_hold(core, instance->version, error)) return (int)error->code;
        instance->flags |= INSTANCE_AWAKE;
        return 0;
    }
    struct replay replay;
    int rc = replay_open(core, &replay, instance->version, buffer_bytes(&ledger->snapshot),
                         ledger->snapshot_next_id, error);
    if (rc == 0) rc = replay_run(core, instance, &replay, journal_to_replay(ledger), error);
    if (rc == 0) replay_adopt(core, instance, &replay);
    replay_free(core, &replay);
    if (rc == 0) return 0;
    error_prefix(error, "%s cannot rebuild %.*s from its history", instance->version->file,
                 BYTES_ARGS(instance_path(instance)));
    return error->code = STEMMA_FAILED;
}

void mind_sleep(struct core *core, struct instance *instance) {
    if (!instance_has(instance, INSTANCE_AWAKE)) return;
    EACH_ITEM(struct task, task, instance, LIST_TASKS) {
        core->options.behaviour->drop_fiber(core->machine, task->fiber);
        task->fiber = NULL;
    }
    core->options.behaviour->drop_mind(core->machine, &instance->mind);
    mind_release(core, instance->version);
    instance->flags &= ~INSTANCE_AWAKE;
}
