/* Errands on their way out of the core. */
#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/pack.h"
#include "core/parts/errands.h"

void errand_post(struct core *core, const struct instance *instance, struct envelope *errand, bool gated) {
    if (instance) {
        errand->to = instance_path(instance);
        errand->to_incarnation = instance->incarnation;
        errand->scope = instance->scope;
    }
    struct buffer *out = gated ? &core->outputs : &core->errands;
    core->gated_errands |= gated;
    envelope_begin(out, gated);
    if (gated) pack_uint32(out, OUTPUT_ERRAND);
    envelope_finish(out, errand);
}

/* Not from the seed: the world remembers the keys of an earlier store that had the same one. */
struct bytes errand_make_key(struct core *core, char key[OUTSIDE_KEY_BYTES + 1]) {
    uint64_t serial = ++core->keys * core->options.workers + core->options.index;
    snprintf(key, OUTSIDE_KEY_BYTES + 1, "%016" PRIx64 "%016" PRIx64, hash_mix(core->options.salt[0], serial),
             hash_mix(core->options.salt[1], serial));
    return (struct bytes){key, OUTSIDE_KEY_BYTES};
}
