/* How a node's sole client waits, and is interrupted. */
#include "api/node.h"

/* Returns the interruption's code. */
static int set_waiting(struct node *node, bool *done, struct error *error) {
    pthread_mutex_lock(&node->lock);
    int rc = (int)node->interruption.code;
    if (rc) *error = node->interruption;
    node->waiting = rc ? NULL : done;
    pthread_mutex_unlock(&node->lock);
    return rc;
}

int node_wait(struct node *node, bool *done, int64_t until_ms, bool *stuck, struct error *error) {
    *stuck = false;
    int rc = set_waiting(node, done, error);
    if (rc) return rc;
    enum engine_waited waited = engine_wait(node->engine, done, until_ms);
    rc = set_waiting(node, NULL, error);
    if (rc) return rc;
    *stuck = waited == ENGINE_IDLE || waited == ENGINE_STUCK;
    if (waited != ENGINE_FAILED) return 0;
    rc = node_check_store(node, error);
    return rc ? rc : error_set(error, STEMMA_UNAVAILABLE, "the store has failed");
}

void node_interrupt(struct node *node, const struct error *reason) {
    pthread_mutex_lock(&node->lock);
    if (!node->interruption.code) node->interruption = *reason;
    if (node->waiting) engine_wake(node->engine, node->waiting);
    pthread_mutex_unlock(&node->lock);
}

void node_carry_on(struct node *node) {
    pthread_mutex_lock(&node->lock);
    node->interruption.code = STEMMA_OK;
    pthread_mutex_unlock(&node->lock);
}
