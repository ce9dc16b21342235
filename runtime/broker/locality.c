#include "base/hash.h"
#include "broker/parts.h"

/* While a partition changes hands. Every run is odd. */
#define BETWEEN_NODES 2

uint64_t locality_node(const struct core *core, struct bytes instance, uint64_t client) {
    if (instance.size == 0) return core_run_is_live(core, client) ? client : ANY_NODE;
    uint64_t owner = core->options.roster->owners[envelope_partition(instance, path_descend(instance, 0))];
    return owner ? owner : BETWEEN_NODES;
}

bool locality_allows(const struct core *core, const struct letter *letter, uint64_t node) {
    if (node == ANY_NODE) return true;
    uint64_t origin = locality_node(core, letter->sender, letter->node);
    return origin == ANY_NODE || (origin == node && node != BETWEEN_NODES);
}

uint64_t locality_layout(const struct core *core) {
    const struct roster *roster = core->options.roster;
    uint64_t hash = 0;
    for (size_t i = 0; i < ROSTER_MEMBERS; i++) hash = hash_mix(hash, roster->runs[i]);
    for (size_t i = 0; i < STORE_PARTITIONS; i++) hash = hash_mix(hash, roster->owners[i]);
    return hash;
}
