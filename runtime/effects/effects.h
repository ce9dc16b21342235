/* A node's way to the world: the errands of core/outside.h, on threads that start when they are first needed.
 * Ownership: what effects_open is given must outlast it. */
#ifndef STEMMA_EFFECTS_EFFECTS_H
#define STEMMA_EFFECTS_EFFECTS_H

#include <pthread.h>

#include "core/outside.h"
#include "effects/config.h"
#include "effects/stand_in.h"
#include "engine/engine.h"

struct effects {
    struct outside outside;
    _Atomic uint64_t member; /* The node's run, if it is in a cluster. */
    struct engine *engine;   /* To be set before that starts. */
    const struct effects_config *config;
    struct limits limits;
    const struct stand_in *stand_in;
    struct fetcher *fetcher;
    struct pool *pool;
    struct ferry *ferry;
    bool virtual_time; /* To be set with `engine`. */
};

struct effects *effects_open(const struct effects_config *config, const struct limits *limits,
                             const struct stand_in *stand_in);
/* Once the engine has stopped it. */
void effects_close(struct effects *effects);

/* An errand that owns its bytes, and is freed with `free`. */
struct errand {
    struct link link;
    struct envelope envelope;
    char bytes[];
};
/* Addresses the answer, and gives it to the engine. */
void errand_answer(const struct effects *effects, const struct errand *errand, struct envelope *answer,
                   bool attended);

#endif
