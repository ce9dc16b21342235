/* Finds a request by who made it. Most are near the front of a short list, so an instance has an index only
 * from the first long search until its backlog is gone. */
#include <glib.h>

#include "core/parts/mail.h"

enum { LONGEST_SCAN = 32 };

static const enum list lists[] = {LIST_KEPT, LIST_MAIL, LIST_ASIDE, LIST_GATED, LIST_DEFERRED};

static bool is_searched(enum list list) {
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (lists[i] == list) return true;
    return false;
}

static int compare_numbers(uint64_t a, uint64_t b) { return (a > b) - (a < b); }

static int compare_askers(const struct message *a, const struct message *b) {
    int order = compare_numbers(a->from_incarnation, b->from_incarnation);
    return order ? order : compare_numbers(a->ref, b->ref);
}

/* A withdrawal comes before all that it could mean. */
static gint compare(gconstpointer left, gconstpointer right) {
    const struct message *a = left, *b = right;
    int order = compare_askers(a, b);
    if (!order) order = (b->item.kind == MESSAGE_WITHDRAW) - (a->item.kind == MESSAGE_WITHDRAW);
    return order ? order : compare_numbers((uintptr_t)a, (uintptr_t)b);
}

void askers_note(struct instance *instance, struct item *item, bool added) {
    if (!is_searched(item->list)) return;
    GTree *tree = instance->extras->askers;
    if (added && message_has((struct message *)item, MESSAGE_ASKS)) g_tree_insert(tree, item, NULL);
    if (added) return;
    g_tree_remove(tree, item);
    if (instance->mail || g_tree_nnodes(tree) > LONGEST_SCAN / 2) return;
    g_tree_destroy(tree);
    instance->extras->askers = NULL;
}

static void build(struct instance *instance) {
    instance_extras(instance)->askers = g_tree_new(compare);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        EACH_ITEM(struct message, message, instance, lists[i]) askers_note(instance, &message->item, true);
}

struct message *askers_find(struct instance *instance, enum list list, const struct message *withdrawal) {
    if (!EXTRA(instance, askers)) {
        unsigned seen = 0;
        EACH_ITEM(struct message, request, instance, list) {
            if (!compare_askers(request, withdrawal) && message_has(request, MESSAGE_ASKS)) return request;
            if (++seen == LONGEST_SCAN) break;
        }
        if (seen < LONGEST_SCAN) return NULL;
        build(instance);
    }
    for (GTreeNode *node = g_tree_lower_bound(instance->extras->askers, withdrawal);
         node && !compare_askers(g_tree_node_key(node), withdrawal); node = g_tree_node_next(node)) {
        struct message *request = g_tree_node_key(node);
        if (request->item.list == list && message_has(request, MESSAGE_ASKS)) return request;
    }
    return NULL;
}

void askers_free(struct extras *extras) {
    if (extras->askers) g_tree_destroy(extras->askers);
}
