/* What instances tell the detective. It asks about nodes; a node's finding is a head and then its clauses,
 * each followed by its edges. A node goes on when all of its clauses do, and a clause when all, or any, of
 * the nodes that its edges lead to. */
#ifndef STEMMA_CORE_FINDING_H
#define STEMMA_CORE_FINDING_H

enum node_kind {
    NODE_TURN,    /* The turn comes free. */
    NODE_REQUEST, /* A request from outside its subtree is answered. */
    NODE_END,
    NODE_ANYTHING, /* For back-pressure: all that it waits for, in any way. */
};

enum finding_part {
    FINDING_HEAD,   /* [part, stamp, the incarnation and ref of the request that holds the turn] */
    FINDING_CLAUSE, /* [part, any, wait, since, undoing, unwinding] */
    FINDING_EDGE,   /* [part, node kind, incarnation, future or 0, whether that is a request, path] */
    FINDING_HELD,   /* [part, the id of the hold, path] */
};

#endif
