#include "core/parts/ties.h"

void tie_add(struct core *core, struct instance *instance, struct place *place, enum message_kind kind) {
    if (item_find(instance, LIST_TIES, tie_id(place, kind))) return;
    struct message *tie = message_bare(kind);
    tie->from = place_hold(place);
    tie->item.id = tie_id(place, kind);
    tie->item.marks = ITEM_OWED;
    item_add(core, instance, LIST_TIES, &tie->item);
}

void tie_drop(struct core *core, struct instance *instance, const struct place *place,
              enum message_kind kind) {
    struct item *tie = item_find(instance, LIST_TIES, tie_id(place, kind));
    if (tie) item_drop(core, instance, tie);
}
