/* An instance's body is refused as damaged, or else is written so that it reads the same. */
#include "behaviour/behaviour.h"
#include "core/parts/storage.h"
#include "fuzz.h"

static bool copy_body(struct bytes body, struct buffer *out) {
    struct core core;
    struct error error;
    core_open(&core,
              &(struct core_options){.workers = 1, .behaviour = &behaviour_lua, .limits = LIMITS_DEFAULT});
    struct place *place = place_get(&core.places, BYTES("/order:1"));
    struct instance *instance = instance_new(&core, place, place->size, NULL);
    place_release(&core.places, place);
    instance->presence = PRESENCE_LIVE;
    ledger_of(instance);
    int rc = image_read(&core, instance, body, &error);
    assert(rc == 0 || rc == STEMMA_UNAVAILABLE);
    instance->flags |= INSTANCE_DURABLE;
    if (rc == 0) image_write(instance, true, out);
    core_close(&core);
    return rc == 0;
}

void fuzz_one(struct bytes input) {
    struct buffer copies[3] = {0};
    if (copy_body(input, &copies[0])) { /* The first copy may leave out what does not outlast a restart. */
        assert(copy_body(buffer_bytes(&copies[0]), &copies[1]));
        assert(copy_body(buffer_bytes(&copies[1]), &copies[2]));
        assert(bytes_equal(buffer_bytes(&copies[1]), buffer_bytes(&copies[2])));
    }
    for (size_t i = 0; i < COUNT_OF(copies); i++) buffer_free(&copies[i]);
}
