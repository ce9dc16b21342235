/* One case at a time: gathers what the suspects wait for, and asks again whatever seems stuck. Findings come
 * from different moments, so a cycle is real only if all of its waits were there both times. */
#include "base/hash.h"
#include "base/pack.h"
#include "core/parts/built_ins.h"
#include "core/parts/deadlock.h"
#include "core/parts/mail.h"
#include "core/waitgraph.h"

enum { LAST_RESORT = 99, UNBREAKABLE };

struct detective {
    struct link *pending, *suspects; /* Of MESSAGE_SUSPECT: those to come, and those of this case. */
    struct link *nodes;
    struct item_index index;
    size_t unanswered;
    bool pressure, confirming, changed;
    struct buffer held; /* The first node's finding, in a search for held senders. */
};

static void probe(struct core *core, struct wait_node *node) {
    struct message *message = message_bare(MESSAGE_PROBE);
    message->ref = node->item.id;
    message->number = node->kind;
    message->from_incarnation = core->options.run;
    core->detective->unanswered++;
    post_to(core, NULL, node->place, node->incarnation, message);
}

static uint64_t node_id(enum node_kind kind, struct bytes path, uint64_t incarnation) {
    return hash_mix(hash_mix(hash_bytes(path), incarnation), kind);
}

static struct wait_node *node_at(struct core *core, enum node_kind kind, struct bytes path,
                                 uint64_t incarnation) {
    struct detective *detective = core->detective;
    uint64_t id = node_id(kind, path, incarnation);
    struct wait_node *node = (struct wait_node *)item_index_find(&detective->index, id);
    if (node || detective->confirming) return node;
    node = memory_alloc(sizeof *node);
    *node = (struct wait_node){
        .item.id = id, .kind = kind, .place = place_get(&core->places, path), .incarnation = incarnation};
    ring_append(&detective->nodes, &node->item.link);
    item_index_add(&detective->index, &node->item);
    probe(core, node);
    return node;
}

static void read_head(struct detective *detective, struct wait_node *node, struct record *record) {
    uint64_t stamp = record_number(record);
    if (detective->confirming && stamp != node->stamp) node->goes_on = detective->changed = true;
    node->stamp = stamp;
    node->served_incarnation = record_number(record);
    node->served_ref = record_number(record);
}

static void read_clause(struct wait_node *node, struct record *record) {
    struct wait_clause *clause = memory_alloc(sizeof *clause);
    *clause = (struct wait_clause){.next = node->clauses, .node = node, .any = record_number(record)};
    clause->wait = record_number(record);
    clause->since_ms = (int64_t)record_number(record);
    clause->undoing = record_number(record);
    clause->unwinding = record_number(record);
    node->clauses = clause;
}

static void read_edge(struct core *core, struct wait_clause *clause, struct record *record) {
    struct wait_edge *edge = memory_alloc(sizeof *edge);
    enum node_kind kind = (enum node_kind)record_number(record);
    uint64_t incarnation = record_number(record);
    *edge = (struct wait_edge){.next = clause->edges, .clause = clause, .future = record_number(record)};
    edge->is_request = record_number(record);
    edge->target = node_at(core, kind, record_bytes(record), incarnation);
    clause->edges = edge;
}

static void read_finding(struct core *core, struct wait_node *node, struct bytes finding) {
    struct detective *detective = core->detective;
    if (detective->pressure && &node->item.link == detective->nodes) buffer_add(&detective->held, finding);
    wait_node_clear(node);
    for (struct record record; record_read(&record, &finding);) {
        enum finding_part part = (enum finding_part)record_number(&record);
        if (part == FINDING_HEAD) read_head(detective, node, &record);
        if (part == FINDING_CLAUSE) read_clause(node, &record);
        if (part == FINDING_EDGE && node->clauses) read_edge(core, node->clauses, &record);
    }
}

/* Best is a call that has not begun, since it can be taken back whole; worst is one in an undo, but for
 * begun work that an undo depends on, which may then succeed and never be undone. */
static int harm_of_breaking(const struct wait_edge *edge) {
    const struct wait_clause *clause = edge->clause;
    bool begun = edge->target->served_incarnation == clause->node->incarnation &&
                 edge->target->served_ref == edge->future;
    int harm = !edge->is_request ? 1 : begun ? 2 : 0;
    if (!edge->future) return UNBREAKABLE;
    return harm && clause->unwinding ? LAST_RESORT : harm + 3 * clause->undoing;
}

static bool is_better_victim(const struct wait_edge *edge, const struct wait_edge *other) {
    if (harm_of_breaking(edge) != harm_of_breaking(other))
        return harm_of_breaking(edge) < harm_of_breaking(other);
    if (edge->clause->since_ms != other->clause->since_ms)
        return edge->clause->since_ms > other->clause->since_ms;
    return bytes_compare(place_path(edge->clause->node->place), place_path(other->clause->node->place)) > 0;
}

/* From the victim on, naming each instance once. */
static void pack_cycle(struct buffer *out, const struct wait_node *first) {
    size_t mark = pack_open(out), count = 0;
    const struct place *last = NULL;
    const struct wait_node *node = first;
    do {
        if (node->place != last && (count == 0 || node->place != first->place)) {
            pack_string(out, place_path(node->place));
            count++;
        }
        last = node->place;
    } while ((node = node->followed->target) != first);
    pack_close_array(out, mark, count);
}

static void break_cycle(struct core *core, struct wait_node *first) {
    struct wait_edge *victim = first->followed;
    for (struct wait_node *node = victim->target; node != first; node = node->followed->target)
        if (is_better_victim(node->followed, victim)) victim = node->followed;
    struct wait_node *node = victim->clause->node;
    if (harm_of_breaking(victim) != UNBREAKABLE) {
        buffer_recycle(&core->scratch);
        pack_cycle(&core->scratch, node);
        struct message *message =
            message_new(MESSAGE_BREAK, NO_BYTES, buffer_bytes(&core->scratch), NO_BYTES);
        message->ref = victim->future;
        message->number = victim->clause->wait;
        post_to(core, NULL, node->place, node->incarnation, message);
    }
    waitgraph_cut(victim);
}

/* The search ends at a bridge, so a wait for anything beyond one may be a wait for any sender there. */
static bool is_waited_for(struct core *core, struct bytes path) {
    if (item_index_find(&core->detective->index, node_id(NODE_ANYTHING, path, 0))) return true;
    if (!built_in_is_mounted(core, path)) return false;
    struct bytes mount = {path.data, path_descend(path, 0)};
    EACH_NODE(node, core->detective->nodes) if (path_within(place_path(node->place), mount)) return true;
    return false;
}

static void pardon(struct core *core) {
    struct detective *detective = core->detective;
    const struct message *receiver = (struct message *)detective->suspects;
    struct bytes finding = buffer_bytes(&detective->held);
    for (struct record record; record_read(&record, &finding);) {
        if (record_number(&record) != FINDING_HELD) continue;
        uint64_t hold = record_number(&record);
        if (!is_waited_for(core, record_bytes(&record))) continue;
        struct message *message = message_bare(MESSAGE_PARDON);
        message->ref = hold;
        post_to(core, NULL, receiver->from, receiver->from_incarnation, message);
    }
}

static void forget_graph(struct core *core) {
    struct detective *detective = core->detective;
    for (struct wait_node *node; (node = (struct wait_node *)ring_shift(&detective->nodes)); free(node)) {
        wait_node_clear(node);
        place_release(&core->places, node->place);
    }
    free(detective->index.slots);
    buffer_free(&detective->held);
    *detective = (struct detective){.pending = detective->pending, .suspects = detective->suspects};
}

static void open_case(struct core *core) {
    struct detective *detective = core->detective;
    for (struct message *suspect; (suspect = (struct message *)detective->pending);) {
        bool pressure = message_has(suspect, MESSAGE_PRESSURE);
        if (detective->suspects && (pressure || detective->pressure)) return;
        detective->pressure = pressure;
        ring_append(&detective->suspects, ring_shift(&detective->pending));
        struct bytes path = place_path(suspect->from);
        if (pressure) node_at(core, NODE_ANYTHING, path, 0);
        if (!pressure) node_at(core, NODE_END, path, suspect->from_incarnation);
        if (!pressure) node_at(core, NODE_TURN, path, suspect->from_incarnation);
    }
}

static void close_case(struct core *core) {
    struct detective *detective = core->detective;
    for (struct message *suspect; (suspect = (struct message *)ring_shift(&detective->suspects));) {
        struct message *verdict = message_bare(MESSAGE_CHECKED);
        verdict->item.flags = detective->changed ? 0 : MESSAGE_OK;
        post_to(core, NULL, suspect->from, suspect->from_incarnation, verdict);
        message_free(&core->places, suspect);
    }
    forget_graph(core);
    open_case(core);
}

static void conclude(struct core *core) {
    struct detective *detective = core->detective;
    if (detective->pressure) {
        pardon(core);
    } else if (!waitgraph_solve(detective->nodes) && !detective->confirming) {
        detective->confirming = true;
        EACH_NODE(node, detective->nodes) if (!node->goes_on) probe(core, node);
        return;
    } else {
        size_t walks = 0;
        EACH_NODE(node, detective->nodes)
        while (!node->goes_on) break_cycle(core, waitgraph_find_cycle(node, ++walks));
    }
    close_case(core);
}

void detective_receive(struct core *core, struct message *message) {
    if (!core->detective) core->detective = memory_zeroed(sizeof *core->detective);
    struct detective *detective = core->detective;
    if (message->item.kind == MESSAGE_SUSPECT) {
        ring_append(&detective->pending, &message->item.link);
        if (!detective->suspects) open_case(core);
        return;
    }
    read_finding(core, (struct wait_node *)item_index_find(&detective->index, message->ref),
                 message_payload(message));
    message_free(&core->places, message);
    if (--detective->unanswered == 0) conclude(core);
}

void detective_close(struct core *core) {
    struct detective *detective = core->detective;
    if (!detective) return;
    forget_graph(core);
    for (struct link *link;
         (link = ring_shift(detective->pending ? &detective->pending : &detective->suspects));)
        message_free(&core->places, (struct message *)link);
    free(detective);
}
