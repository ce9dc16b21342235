#include "core/waitgraph.h"

void wait_node_clear(struct wait_node *node) {
    for (struct wait_clause *clause; (clause = node->clauses); free(clause)) {
        node->clauses = clause->next;
        for (struct wait_edge *edge; (edge = clause->edges); free(edge)) clause->edges = edge->next;
    }
}

/* Puts the edge's node on `freed` if this was the last thing that it needed. */
static void relieve(struct wait_edge *edge, struct wait_node **freed) {
    struct wait_clause *clause = edge->clause;
    if (edge->cut) return;
    edge->cut = true;
    if (!clause->needs || --clause->needs || --clause->node->needs) return;
    clause->node->next_freed = *freed;
    *freed = clause->node;
}

static void spread(struct wait_node *freed) {
    for (struct wait_node *node; (node = freed);) {
        freed = node->next_freed;
        node->goes_on = true;
        for (struct wait_edge *edge = node->incoming; edge; edge = edge->next_incoming) relieve(edge, &freed);
    }
}

void waitgraph_cut(struct wait_edge *edge) {
    struct wait_node *freed = NULL;
    relieve(edge, &freed);
    spread(freed);
}

static void count_needs(struct wait_node *node) {
    node->needs = 0;
    for (struct wait_clause *clause = node->clauses; clause; clause = clause->next) {
        size_t blocked = 0, open = 0;
        for (struct wait_edge *edge = clause->edges; edge; edge = edge->next) {
            edge->cut = !edge->target || edge->target->goes_on;
            *(edge->cut ? &open : &blocked) += 1;
            if (edge->cut) continue;
            edge->next_incoming = edge->target->incoming;
            edge->target->incoming = edge;
        }
        clause->needs = clause->any ? blocked && !open : blocked;
        node->needs += clause->needs > 0;
    }
}

bool waitgraph_solve(struct link *nodes) {
    struct wait_node *freed = NULL;
    EACH_NODE(node, nodes) node->incoming = NULL;
    EACH_NODE(node, nodes) {
        if (node->goes_on) continue;
        count_needs(node);
        if (node->needs) continue;
        node->next_freed = freed;
        freed = node;
    }
    spread(freed);
    EACH_NODE(node, nodes) if (!node->goes_on) return false;
    return true;
}

struct wait_node *waitgraph_find_cycle(struct wait_node *start, size_t walk) {
    struct wait_node *node = start;
    for (; node->walk != walk; node = node->followed->target) {
        struct wait_clause *clause = node->clauses;
        while (!clause->needs) clause = clause->next;
        node->walk = walk;
        node->followed = clause->edges;
        while (node->followed->cut) node->followed = node->followed->next;
    }
    return node;
}
