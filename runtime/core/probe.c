/* A cycle has at least one wait for something that is not below the waiter. Only such waits are looked into,
 * once they have lasted, and those of the ancestors of an instance that has had one. */
#include "base/hash.h"
#include "base/pack.h"
#include "core/finding.h"
#include "core/parts/deadlock.h"
#include "core/parts/mail.h"
#include "core/parts/storage.h"

void probe_suspect(struct core *core, struct instance *instance) {
    instances_add(&core->suspects, instance);
    instance->suspect = (uint32_t)instances_count(&core->suspects);
}

void probe_doubt(struct core *core, struct instance *instance) {
    instance->flags |= INSTANCE_DOUBTED;
    if (instance->suspect) return;
    probe_suspect(core, instance);
    if (instance->ledger && !instance->ledger->stored_suspect) ledger_note(core, instance);
}

void probe_reconsider(struct core *core, struct instance *instance, struct task *task) {
    task_change(core, instance, task, (task->item.flags | TASK_OUTWARD) & ~TASK_REPORTED, task->mode);
    probe_doubt(core, instance);
}

void probe_acquit(struct core *core, struct instance *instance) {
    struct instance **suspects = instances_of(&core->suspects),
                    *last = suspects[instances_count(&core->suspects) - 1];
    suspects[instance->suspect - 1] = last;
    last->suspect = instance->suspect;
    core->suspects.size -= sizeof(void *);
    instance->suspect = 0;
    instance->flags &= ~(INSTANCE_DOUBTED | INSTANCE_ON_TRIAL);
    if (instance->ledger && instance->ledger->stored_suspect) ledger_note(core, instance);
}

/* A sender from elsewhere is taken to wait for the end in any case. */
void probe_put_off(struct core *core, struct instance *instance, const struct message *request) {
    if (!message_has(request, MESSAGE_ASKS) ||
        !path_within(place_path(request->from), instance_path(instance)))
        return;
    struct message *message = message_bare(MESSAGE_PUT_OFF);
    message->ref = request->ref;
    post_to(core, instance, request->from, request->from_incarnation, message);
}

static void tangle(struct core *core, struct instance *instance) {
    if (instance_has(instance, INSTANCE_TANGLED)) return;
    instance_set(core, instance, INSTANCE_TANGLED, true);
    if (path_parent(instance_path(instance)).size)
        post_to_parent(core, instance, message_bare(MESSAGE_TANGLED));
}

static void report(struct core *core, struct instance *instance, uint32_t flags) {
    struct message *message = message_bare(MESSAGE_SUSPECT);
    message->item.flags = flags;
    post_sign(instance, message);
    post_to_detective(core, core->options.run, message);
    instance->flags = (instance->flags | INSTANCE_ON_TRIAL) & ~INSTANCE_DOUBTED;
}

static bool holds_anyone(const struct instance *instance) {
    EACH_ITEM(struct message, holding, instance, LIST_HOLDING)
    if (!message_has(holding, MESSAGE_PARDONED)) return true;
    return false;
}

static bool patrol(struct core *core, struct instance *instance, bool idle, uint64_t changes) {
    bool due = instance_has(instance, INSTANCE_DOUBTED), later = false;
    EACH_ITEM(struct task, task, instance, LIST_TASKS) {
        bool may_cycle = task_has(task, TASK_OUTWARD) || instance_has(instance, INSTANCE_TANGLED);
        if (!may_cycle || !task->awaited || task->timer || task_has(task, TASK_REPORTED)) continue;
        bool young =
            !idle && task->since_ms <= core->now_ms && core->now_ms - task->since_ms < CORE_PATROL_MS;
        later |= young;
        if (young) continue;
        task->item.flags |= TASK_REPORTED;
        tangle(core, instance);
        due = true;
    }
    if (due) report(core, instance, 0);
    bool holds = holds_anyone(instance), searches = holds && instance->extras->searched != changes + 1;
    if (searches) {
        instance->extras->searched = changes + 1;
        report(core, instance, MESSAGE_PRESSURE);
    }
    if (!due && !later && !holds) probe_acquit(core, instance);
    return due || searches;
}

bool probe_patrol(struct core *core, bool idle, uint64_t changes) {
    bool reported = false;
    for (size_t i = instances_count(&core->suspects); i > 0; i--) {
        struct instance *instance = instances_of(&core->suspects)[i - 1];
        if (!instance_has(instance, INSTANCE_ON_TRIAL)) reported |= patrol(core, instance, idle, changes);
    }
    return reported;
}

static void add_clause(struct buffer *out, const struct task *task) {
    pack_array(out, task ? 6 : 1);
    pack_uint32(out, FINDING_CLAUSE);
    if (!task) return;
    pack_flag(out, task->mode == WAIT_ANY);
    pack_uint64(out, task->wait);
    pack_int64(out, task->since_ms);
    pack_flag(out, task_has(task, TASK_UNDOING));
    pack_flag(out, task->mode == WAIT_UNWIND);
}

static void add_edge(struct buffer *out, enum node_kind kind, const struct place *place, uint64_t incarnation,
                     const struct future *future) {
    pack_array(out, 6);
    pack_uint32(out, FINDING_EDGE);
    pack_uint32(out, kind);
    pack_uint64(out, incarnation);
    pack_uint64(out, future ? future->item.id : 0);
    pack_flag(out, future && kind != NODE_END);
    pack_string(out, place_path(place));
}

static void refer(struct buffer *out, enum node_kind kind, const struct instance *instance) {
    add_clause(out, NULL);
    add_edge(out, kind, instance->place, kind == NODE_ANYTHING ? 0 : instance->incarnation, NULL);
}

static bool is_sure_to_settle(const struct future *future) {
    if (future_has(future, FUTURE_CHILD) && !future_has(future, FUTURE_TANGLED)) return true;
    return future_has(future, FUTURE_TIMED | FUTURE_ARRIVED) || future_is_prompt(future);
}

static void add_wait(struct buffer *out, struct instance *instance, const struct task *task, bool anything) {
    if (!task->awaited || (!anything && (task->timer || task_has(task, TASK_SHARES)))) return;
    size_t start = out->size;
    add_clause(out, task);
    struct future *future = NULL;
    for (uint32_t left = task->awaited; left && (future = task_next_future(instance, task->wait, future));
         left--) {
        enum message_kind kind = future->item.kind;
        if (anything) {
            add_edge(out, NODE_ANYTHING, future->to, 0, NULL);
        } else if (!is_sure_to_settle(future)) {
            bool from_within = path_within(instance_path(instance), place_path(future->to));
            enum node_kind request =
                from_within && !future_has(future, FUTURE_PUT_OFF) ? NODE_TURN : NODE_REQUEST;
            add_edge(out, kind == MESSAGE_SPAWN || kind == MESSAGE_AWAIT ? NODE_END : request, future->to,
                     future->to_incarnation, future);
        } else if (task->mode == WAIT_ANY) {
            out->size = start;
            return;
        }
    }
}

static bool delays(const struct instance *instance, const struct task *task, enum node_kind kind) {
    if (kind == NODE_TURN) return task_has(task, TASK_HOLDS_TURN);
    if (kind == NODE_ANYTHING) return true;
    if (!instance_is_ending(instance)) return !task->cause;
    return task_has(task, instance->phase == PHASE_SHIELDS ? TASK_SHIELDED | TASK_UNDOING
                                                           : TASK_CANCELLED | TASK_UNDOING);
}

static void add_doomed(struct buffer *out, struct instance *instance, enum node_kind kind) {
    if (!EXTRA(instance, doomed)) return;
    add_clause(out, NULL);
    EACH_ITEM(struct future, child, instance, LIST_FUTURES) {
        if (future_has(child, FUTURE_DOOMED) && (kind == NODE_ANYTHING || future_has(child, FUTURE_TANGLED)))
            add_edge(out, kind, child->to, kind == NODE_ANYTHING ? 0 : child->to_incarnation, NULL);
    }
}

static void add_holds(struct buffer *out, struct instance *instance) {
    add_clause(out, NULL);
    EACH_ITEM(struct message, hold, instance, LIST_HELD_BY) add_edge(out, NODE_ANYTHING, hold->from, 0, NULL);
    EACH_ITEM(struct message, kept, instance, LIST_KEPT) /* A queue waits for its consumers. */
    if (kept->item.kind == MESSAGE_SUBSCRIBE) add_edge(out, NODE_ANYTHING, kept->from, 0, NULL);
    EACH_ITEM(struct message, holding, instance, LIST_HOLDING) {
        if (message_has(holding, MESSAGE_PARDONED)) continue;
        pack_array(out, 3);
        pack_uint32(out, FINDING_HELD);
        pack_uint64(out, holding->item.id);
        pack_string(out, place_path(holding->from));
    }
}

static void add_head(struct buffer *out, struct instance *instance, enum node_kind kind) {
    uint64_t stamp = instance->phase;
    const struct message *served = NULL;
    EACH_ITEM(struct task, task, instance, LIST_TASKS) {
        if (delays(instance, task, kind)) stamp += hash_mix(task->wait, task->step);
        if (task_has(task, TASK_HOLDS_TURN) && !served) served = task->cause;
    }
    pack_array(out, 4);
    pack_uint32(out, FINDING_HEAD);
    pack_uint64(out, kind == NODE_REQUEST ? instance->phase : stamp);
    pack_uint64(out, served ? served->from_incarnation : 0);
    pack_uint64(out, served ? served->ref : 0);
}

static void find(struct buffer *out, struct instance *instance, enum node_kind kind, bool pinned) {
    add_head(out, instance, kind);
    /* Each wait belongs to one node alone, so that breaking it frees all that depend on it. */
    if (kind == NODE_REQUEST || (!pinned && kind != NODE_ANYTHING)) {
        refer(out,
              kind != NODE_REQUEST           ? kind
              : instance_is_ending(instance) ? NODE_END
                                             : NODE_TURN,
              instance);
        return;
    }
    EACH_ITEM(struct task, task, instance, LIST_TASKS) {
        bool in_turn_node =
            kind == NODE_END && task_has(task, TASK_HOLDS_TURN) && instance->phase != PHASE_CHILDREN;
        if (delays(instance, task, kind) && !in_turn_node)
            add_wait(out, instance, task, kind == NODE_ANYTHING);
    }
    if (kind != NODE_TURN) add_doomed(out, instance, kind);
    if (kind == NODE_END && instance->turns && instance->phase != PHASE_CHILDREN)
        refer(out, NODE_TURN, instance);
    if (kind == NODE_ANYTHING) add_holds(out, instance);
}

void probe_answer(struct core *core, struct instance *instance, struct instance *gatekeeper,
                  struct message *probe) {
    enum node_kind kind = (enum node_kind)probe->number;
    struct buffer *out = &core->scratch;
    buffer_recycle(out);
    if (instance) find(out, instance, kind, probe->to_incarnation);
    if (gatekeeper) refer(out, kind == NODE_ANYTHING ? kind : NODE_TURN, gatekeeper);
    struct message *finding = message_new(MESSAGE_FINDING, NO_BYTES, buffer_bytes(out), NO_BYTES);
    finding->ref = probe->ref;
    post_to_detective(core, probe->from_incarnation, finding);
    message_free(&core->places, probe);
}

static void break_wait(struct core *core, struct instance *instance, const struct message *message) {
    struct future *future = item_find(instance, LIST_FUTURES, message->ref);
    struct task *task = future ? item_find(instance, LIST_TASKS, future->task) : NULL;
    if (!task || task->wait != message->number || future->wait != task->wait ||
        future_has(future, FUTURE_ARRIVED))
        return;
    if (future->item.kind != MESSAGE_SPAWN) {
        future_withdraw(core, instance, future, STEMMA_DEADLOCK, message_payload(message));
        return;
    }
    if (task->mode == WAIT_UNWIND) { /* It has no code to raise an error in. */
        future->wait = 0;
        item_touch(core, instance, &future->item);
        if (--task->awaited == 0) task_next_undo(core, instance, task);
        return;
    }
    struct error error;
    error_set(&error, STEMMA_DEADLOCK, "%.*s cannot end while this waits for it",
              BYTES_ARGS(place_path(future->to)));
    buffer_recycle(&core->scratch);
    error_pack(&core->scratch, &error, 1);
    pack_text(&core->scratch, "cycle");
    buffer_add(&core->scratch, message_payload(message));
    task_raise(core, instance, task, buffer_bytes(&core->scratch));
}

static void note_put_off(struct core *core, struct instance *instance, uint64_t id) {
    struct future *future = item_find(instance, LIST_FUTURES, id);
    if (!future) return;
    future->item.flags |= FUTURE_PUT_OFF;
    item_touch(core, instance, &future->item);
    probe_doubt(core, instance);
}

void probe_deliver(struct core *core, struct instance *instance, struct message *message) {
    if (message->item.kind == MESSAGE_BREAK) {
        break_wait(core, instance, message);
    } else if (message->item.kind == MESSAGE_PUT_OFF) {
        note_put_off(core, instance, message->ref);
    } else if (message->item.kind == MESSAGE_CHECKED) {
        instance->flags &= ~INSTANCE_ON_TRIAL;
        if (!message_has(message, MESSAGE_OK)) probe_doubt(core, instance);
    } else if (message->from->child) {
        message->from->child->item.flags |= FUTURE_TANGLED;
        item_touch(core, instance, &message->from->child->item);
        tangle(core, instance);
        if (instance->lists[LIST_TASKS] || instance->phase) probe_doubt(core, instance);
    }
    message_free(&core->places, message);
}
