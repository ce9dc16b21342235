/* The graph of waits that the detective gathers; finding.h says what it means. */
#ifndef STEMMA_CORE_WAITGRAPH_H
#define STEMMA_CORE_WAITGRAPH_H

#include "core/finding.h"
#include "core/item.h"
#include "core/place.h"

struct wait_edge {
    struct wait_edge *next, *next_incoming;
    struct wait_clause *clause;
    struct wait_node *target; /* NULL for one that is taken to go on. */
    uint64_t future;
    bool is_request, cut;
};

struct wait_clause {
    struct wait_clause *next;
    struct wait_node *node;
    struct wait_edge *edges;
    uint64_t wait;
    int64_t since_ms;
    size_t needs;
    bool any, undoing, unwinding;
};

struct wait_node {
    struct item item; /* Named by the next three. */
    enum node_kind kind;
    struct place *place;
    uint64_t incarnation;
    uint64_t stamp, served_incarnation, served_ref;
    struct wait_clause *clauses;
    struct wait_edge *incoming, *followed;
    struct wait_node *next_freed;
    size_t needs, walk;
    bool goes_on;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable. */
#define EACH_NODE(node, nodes)                                                                               \
    for (struct wait_node *node = (struct wait_node *)(nodes); node;                                         \
         node = (struct wait_node *)ring_after(nodes, &node->item.link))
/* NOLINTEND(bugprone-macro-parentheses) */

void wait_node_clear(struct wait_node *node);
/* Works out which nodes go on, and gives whether all do. */
bool waitgraph_solve(struct link *nodes);
/* Takes the edge to go on, and so all that follows from that. */
void waitgraph_cut(struct wait_edge *edge);
/* From a node that does not go on: a node on a cycle, which its `followed` edges go round. */
struct wait_node *waitgraph_find_cycle(struct wait_node *start, size_t walk);

#endif
