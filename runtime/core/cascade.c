/* Passing a command down to the children. An ending does so in pages, as fast as the children get through
 * them, so that a million of them are neither in memory nor in other trees' way all at once. */
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"

enum { PAGE = 256, MOST_LOADING = 4096, PATIENCE_TURNS = 64 };

static void command(struct core *core, struct instance *instance, const struct future *child,
                    enum message_kind kind, uint32_t flags) {
    struct message *message = message_bare(kind);
    message->item.flags = flags | MESSAGE_OF_CHILD;
    post_to(core, instance, child->to, child->to_incarnation, message);
}

void cascade_all(struct core *core, struct instance *instance, enum message_kind kind, uint32_t flags) {
    if (instance->children == 0) return;
    EACH_ITEM(struct future, child, instance, LIST_FUTURES)
    if (future_has(child, FUTURE_CHILD)) command(core, instance, child, kind, flags);
}

void cascade_count(struct instance *instance, const struct future *child, int change) {
    instance->children += change;
    if (future_has(child, FUTURE_DOOMED)) instance_extras(instance)->doomed += change;
    if (future_has(child, FUTURE_CONDEMNED)) instance_extras(instance)->condemned += change;
}

/* Each future that it looks at goes to the back, so the next page starts at the front. */
static void send_page(struct core *core, struct instance *instance, unsigned size) {
    bool terminates = instance->phase == PHASE_TERMINATING;
    uint32_t mark = terminates ? FUTURE_CONDEMNED : FUTURE_DOOMED;
    const uint32_t *marked =
        terminates ? &instance_extras(instance)->condemned : &instance_extras(instance)->doomed;
    while (size && *marked < instance->children) {
        struct future *child = item_first(instance, LIST_FUTURES);
        item_touch(core, instance, &child->item);
        if (!future_has(child, FUTURE_CHILD) || future_has(child, mark)) continue;
        command(core, instance, child, terminates ? MESSAGE_TERMINATE : MESSAGE_CANCEL, 0);
        cascade_count(instance, child, -1);
        child->item.flags |= mark | FUTURE_DOOMED;
        cascade_count(instance, child, 1);
        size--;
    }
    instance_set(core, instance, INSTANCE_CASCADING, *marked < instance->children);
}

void cascade_begin_ending(struct core *core, struct instance *instance) {
    if (instance->children) send_page(core, instance, PAGE);
}

bool cascade_must_pause(const struct core *core, const struct instance *instance) {
    return instance_has(instance, INSTANCE_CASCADING) && core->shelved[SHELF_LOADING] >= MOST_LOADING;
}

void cascade_unpause(struct core *core) {
    for (; core->paused.count && core->shelved[SHELF_LOADING] < MOST_LOADING; core->counts.ready++)
        deque_push(&core->ready, deque_shift(&core->paused));
}

void cascade_go_on(struct core *core, struct instance *instance) {
    if (cascade_must_pause(core, instance)) return;
    bool has_room = core->brood.count < PAGE && instance->mail < PAGE;
    /* The brood may be another tree's, which must not stop this one for ever. */
    if (has_room || ++instance->extras->passed_turns % PATIENCE_TURNS == 0)
        send_page(core, instance, has_room ? PAGE : 1);
}
