/* Which store a tree's rows are in. A live instance moves its own row, and passes the word on to its
 * children. Those of ended ones and of pages are carried, at the request of whoever has found them in the
 * store. */
#include "core/parts/history.h"
#include "core/parts/mail.h"
#include "core/parts/storage.h"
#include "store/row.h"

int move_find_store(const struct core *core, struct bytes name) {
    for (size_t i = 0; i < core->options.store_count; i++)
        if (bytes_equal(name, bytes_of(core->options.stores[i]))) return (int)i + 1;
    return name.size == 0 || bytes_equal(name, BYTES(STORE_MAIN)) ? 0 : -1;
}

const char *move_store_name(const struct core *core, const struct instance *instance) {
    uint8_t store = move_store_of(instance);
    return store ? core->options.stores[store - 1] : STORE_MAIN;
}

bool move_bind(struct instance *instance, int store) {
    if (store < 0 || !instance_is_durable(instance)) store = 0;
    if (!instance->ledger || instance->ledger->store == store) return false;
    instance->ledger->store = (uint8_t)store;
    instance->ledger->settled = false;
    return true;
}

int move_check_root(const struct core *core, const struct version *version, struct error *error) {
    if (!version->store || move_find_store(core, bytes_of(version->store)) >= 0) return 0;
    return error_set(error, STEMMA_REFUSED,
                     "'%.*s' is kept in the store '%s', which is not among the config's `stores`",
                     BYTES_ARGS(version->process->name), version->store);
}

static void move_live(struct core *core, struct instance *instance, struct bytes name) {
    int store = move_find_store(core, name);
    if (store >= 0 && move_bind(instance, store)) {
        instance->ledger->rewrite = true;
        ledger_touch(core, instance);
        upgrade_remind(core, instance); /* A search for it may find it in neither store. */
    }
    EACH_ITEM(struct future, child, instance, LIST_FUTURES) {
        if (!future_has(child, FUTURE_CHILD)) continue;
        struct message *message = message_new(MESSAGE_MOVE, name, NO_BYTES, NO_BYTES);
        message->item.flags = MESSAGE_OF_CHILD;
        post_to(core, instance, child->to, child->to_incarnation, message);
    }
}

void move_deliver(struct core *core, struct instance *instance, struct message *message) {
    if (!instance_is_durable(instance)) {
        if (message_has(message, MESSAGE_ASKS)) {
            post_refusal(core, instance, message, STEMMA_REFUSED, "%.*s is memory only, and so in no store",
                         BYTES_ARGS(instance_path(instance)));
            return;
        }
    } else if (instance->presence == PRESENCE_LIVE) {
        core->pages.moves++;
        move_live(core, instance, message_name(message));
    }
    post_reply(core, instance, message, MESSAGE_OK, NO_BYTES);
    message_free(&core->places, message);
}

void move_carry(struct core *core, struct message *message) {
    int store = move_find_store(core, message_name(message));
    struct bytes keys = message_payload(message);
    core->pages.moves++;
    for (struct row row; store >= 0 && core->options.store_count && row_unpack(&keys, &row);) {
        struct place *place = place_find(&core->places, row.path);
        struct instance *resident = place ? instance_at(place, row.scope) : NULL;
        if (resident && resident->presence != PRESENCE_LIVE) move_bind(resident, store);
        row.change = ROW_CARRY;
        row.store = (uint8_t)store;
        row.astray = true;
        row_pack(&core->pages.loose_rows, &row);
    }
    post_reply(core, NULL, message, MESSAGE_OK, NO_BYTES);
    message_free(&core->places, message);
}
