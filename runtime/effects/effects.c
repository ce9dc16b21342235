#include "effects/effects.h"

#include "effects/bridge/ferry.h"
#include "effects/http/fetcher.h"
#include "effects/sql/pool.h"

static struct bytes keep(char **at, struct bytes bytes) {
    struct bytes kept = {*at, bytes.size};
    if (bytes.size) memcpy(*at, bytes.data, bytes.size);
    (*at)[bytes.size] = '\0';
    *at += bytes.size + 1;
    return kept;
}

static struct errand *errand_copy(const struct envelope *envelope) {
    size_t size = envelope->to.size + envelope->name.size + envelope->payload.size + envelope->extra.size;
    struct errand *errand = memory_alloc(sizeof *errand + size + 4);
    char *at = errand->bytes;
    errand->envelope = *envelope;
    errand->envelope.from = NO_BYTES;
    errand->envelope.to = keep(&at, envelope->to);
    errand->envelope.name = keep(&at, envelope->name);
    errand->envelope.payload = keep(&at, envelope->payload);
    errand->envelope.extra = keep(&at, envelope->extra);
    return errand;
}

void errand_answer(const struct effects *effects, const struct errand *errand, struct envelope *answer,
                   bool attended) {
    answer->to = errand->envelope.to;
    answer->to_incarnation = errand->envelope.to_incarnation;
    answer->scope = errand->envelope.scope;
    answer->ref = errand->envelope.ref;
    engine_answer(effects->engine, answer, attended);
}

static struct effects *effects_of(const struct outside *outside) {
    return CONTAINER_OF(outside, struct effects, outside);
}

static bool take(struct outside *outside, const struct envelope *errand) {
    if (errand->kind == MESSAGE_FETCH) return fetcher_take(effects_of(outside)->fetcher, errand_copy(errand));
    if (errand->kind == MESSAGE_EXCHANGE) {
        ferry_take(effects_of(outside)->ferry, errand_copy(errand));
    } else {
        pool_take(effects_of(outside)->pool, errand_copy(errand));
    }
    return true;
}

static bool has_database(const struct outside *outside, struct bytes name) {
    const struct effects_config *config = effects_of(outside)->config;
    return config_find(config, CONFIG_DATABASE, name) || config_find(config, CONFIG_KNOWN_DATABASE, name);
}

static bool has_bridge(const struct outside *outside, struct bytes name) {
    return config_find(effects_of(outside)->config, CONFIG_BRIDGE_URL, name);
}

static void owed(struct outside *outside, struct buffer *envelopes) {
    pool_owed(effects_of(outside)->pool, envelopes);
}

static void bereave(struct outside *outside, uint64_t run) { pool_bereave(effects_of(outside)->pool, run); }

static void set_off(struct outside *outside) { fetcher_set_off(effects_of(outside)->fetcher); }

static void attend(struct outside *outside) { fetcher_attend(effects_of(outside)->fetcher); }

static void stop(struct outside *outside, bool tidy) {
    pool_close(effects_of(outside)->pool, tidy);
    fetcher_close(effects_of(outside)->fetcher);
    ferry_close(effects_of(outside)->ferry);
}

struct effects *effects_open(const struct effects_config *config, const struct limits *limits,
                             const struct stand_in *stand_in) {
    struct effects *effects = memory_alloc(sizeof *effects);
    *effects = (struct effects){.outside = {.take = take,
                                            .set_off = set_off,
                                            .attend = attend,
                                            .has_database = has_database,
                                            .has_bridge = has_bridge,
                                            .owed = owed,
                                            .bereave = bereave,
                                            .stop = stop},
                                .config = config,
                                .limits = *limits,
                                .stand_in = stand_in};
    effects->fetcher = fetcher_open(effects);
    effects->pool = pool_open(effects);
    effects->ferry = ferry_open(effects);
    return effects;
}

void effects_close(struct effects *effects) { free(effects); }
