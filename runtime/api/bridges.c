#include "api/bridges.h"

#include <assert.h>

#include "api/grant.h"
#include "base/path.h"
#include "bridge/bridge.h"
#include "broker/broker.h"

static_assert((int)BRIDGE_ADMIN == (int)ROLE_ADMIN, "a bridge's roles are those of tokens");

#define NOTE_KIND "bridges"

static void on_note(void *has_had, struct bytes name, struct bytes value) {
    (void)name, (void)value;
    *(bool *)has_had = true;
}

static void on_version(void *is_taken, const struct version_row *row) {
    *(bool *)is_taken |= bytes_equal(row->process, BYTES(PATH_NEAR_BRIDGE));
}

/* A program may have a process of its own called "bridge". So the name is reserved only in a store that has
 * had bridges in its config, where it stays so for the instances that those have left. In a cluster it
 * is wherever it is free: a node whose config has no bridge yet must be able to take one over. */
static int reserve_name(struct node *node, bool *is_reserved, struct error *error) {
    struct store *store = node->store;
    bool is_taken = false;
    if (store->notes(store, NOTE_KIND, on_note, is_reserved, error)) return (int)error->code;
    bool has_any = config_next(&node->settings.effects, CONFIG_BRIDGE_URL, &(struct config_entry){0});
    if (*is_reserved || (!has_any && !store->commons)) return 0;
    if (store->versions(store, on_version, &is_taken, error)) return (int)error->code;
    if (is_taken && has_any)
        return error_set(error, STEMMA_BAD_VALUE,
                         "bridges: the store has a process called 'bridge', so its paths cannot be bridges");
    *is_reserved = !is_taken;
    return has_any ? store->set_note(store, NOTE_KIND, BYTES("reserved"), BYTES("1"), error) : 0;
}

int bridges_choose_processes(struct node *node, struct error *error) {
    bool is_reserved = false;
    if (reserve_name(node, &is_reserved, error)) return (int)error->code;
    const struct built_in **next = node->built_ins;
    for (const struct built_in *const *each = broker_processes; *each; each++) *next++ = *each;
    *next++ = &bridge_far_process;
    if (is_reserved) *next++ = &bridge_near_process;
    *next = NULL;
    return 0;
}

bool bridges_may_mount(const struct node *node, struct bytes path) {
    struct bytes process = path_process((struct bytes){path.data, path_descend(path, 0)});
    const struct built_in *const *each = node->built_ins;
    while (*each && !bytes_equal(process, bytes_of((*each)->name))) each++;
    return *each && (*each)->carry;
}

/* Any token may connect: each message is checked against its rights. */
const struct operation bridges_exchange = {
    .name = "exchange",
    .role = ROLE_READ,
    .method = HTTP_POST,
    .ask = ASK_EXCHANGE,
    .waits = true,
    .any_prefix = true,
    .parameters = {{.name = "batch", .slot = offsetof(struct arguments, payload), .type = ARG_VALUE}}};

uint64_t bridges_begin(struct node *node, const struct operation *operation, struct arguments *arguments,
                       answer_handler handler, void *context) {
    const struct grant *grant = arguments->caller->grant;
    struct bridge_rights rights = {grant ? (enum bridge_role)grant->role : BRIDGE_ADMIN,
                                   grant_is_narrow(grant) ? grant->prefix : NO_BYTES};
    struct buffer room = {0};
    struct ask ask;
    struct error error;
    uint64_t ticket = 0;
    if (bridge_make_ask(tree_text(&arguments->payload.object), rights, &room, &ask, &error)) {
        error_prefix(&error, "%s", operation->name);
        error_pack(&room, &error, 0);
        handler(context, false, buffer_bytes(&room));
    } else {
        ticket = engine_ask(node->engine, &ask, handler, context);
    }
    buffer_free(&room);
    return ticket;
}
