#include "base/pack.h"
#include "base/quote.h"
#include "base/tree.h"
#include "broker/parts.h"

const struct built_in *const broker_processes[] = {&queue_process, &topic_process, &transaction_process,
                                                   &prepared_process, NULL};

bool broker_owns_name(struct bytes process) {
    const struct built_in *const *each = broker_processes;
    while (*each && !bytes_equal(process, bytes_of((*each)->name))) each++;
    return *each != NULL;
}

static int check_header(const msgpack_object_kv *pair, struct error *error) {
    if (pair->key.type != MSGPACK_OBJECT_STR)
        return error_set(error, STEMMA_BAD_VALUE, "the name of a header must be text");
    if (pair->val.type != PACKED_FOLDED) return 0;
    return error_set(error, STEMMA_BAD_VALUE, "the header %s must be text, a number or a boolean",
                     quote_text(tree_text(&pair->key)).text);
}

int broker_check_headers(struct bytes *headers, struct error *error) {
    int rc = packed_check(*headers, LIMITS_MAX_LEVELS, error);
    if (rc) return rc;
    msgpack_object head = packed_peek(*headers);
    bool is_map = head.type == MSGPACK_OBJECT_MAP;
    if ((is_map || head.type == MSGPACK_OBJECT_ARRAY) && packed_count(&head) == 0) {
        *headers = NO_BYTES;
    } else if (!is_map) {
        rc = error_set(error, STEMMA_BAD_VALUE, "headers must be a table of values by name");
    }
    msgpack_object_kv pair;
    for (struct packed_pairs pairs = packed_pairs(*headers); !rc && packed_next_pair(&pairs, &pair);)
        rc = check_header(&pair, error);
    return rc;
}

/* Every pair is looked at: a key may come twice, and a later nil leaves the earlier value in force. */
int broker_check_dead_letter(struct bytes properties, struct bytes prefix, struct error *error) {
    msgpack_object_kv pair;
    for (struct packed_pairs pairs = packed_pairs(properties); packed_next_pair(&pairs, &pair);) {
        struct bytes target = tree_text(&pair.val);
        if (!bytes_equal(tree_text(&pair.key), BYTES("dead_letter")) || !target.size) continue;
        if (prefix.size && !path_within(target, prefix) && !bytes_equal(target, BYTES(BROKER_DEAD_LETTERS)))
            return error_set(error, STEMMA_REFUSED, "dead_letter: this token does not reach %s",
                             quote_text(target).text);
    }
    return 0;
}

struct message *holding_find(struct instance *instance, enum holding kind, uint64_t about) {
    return item_find(instance, LIST_KEPT, holding_id(kind, about));
}

struct message *holding_add(struct core *core, struct instance *instance, enum holding kind, uint64_t about,
                            struct bytes payload) {
    struct message *holding = message_new(MESSAGE_HOLDINGS, NO_BYTES, payload, NO_BYTES);
    holding->item.id = holding_id(kind, about);
    holding->item.extent = (uint8_t)kind;
    item_add(core, instance, LIST_KEPT, &holding->item);
    return holding;
}

void holding_drop(struct core *core, struct instance *instance, enum holding kind, uint64_t about) {
    struct message *holding = holding_find(instance, kind, about);
    if (holding) item_drop(core, instance, &holding->item);
}

void holding_put(struct core *core, struct instance *instance, enum holding kind, uint64_t about,
                 struct bytes payload) {
    struct message *old = holding_find(instance, kind, about);
    if (old && bytes_equal(message_payload(old), payload)) return;
    if (old) item_drop(core, instance, &old->item);
    holding_add(core, instance, kind, about, payload);
}

void holding_bind(struct core *core, struct instance *instance, uint64_t run) {
    if (!holding_find(instance, HOLDING_RUN, run))
        holding_add(core, instance, HOLDING_RUN, run, NO_BYTES)->ref = run;
}

bool holding_is_bereft(const struct core *core, struct instance *instance) {
    EACH_ITEM(struct message, kept, instance, LIST_KEPT)
    if (holding_is(kept, HOLDING_RUN) && !core_run_is_live(core, kept->ref)) return true;
    return false;
}

void broker_answer(struct core *core, struct instance *instance, struct message *ask, struct bytes value) {
    post_reply(core, instance, ask, MESSAGE_OK, value);
    message_free(&core->places, ask);
}

void broker_refuse(struct core *core, struct instance *instance, struct message *ask,
                   const struct error *error) {
    post_refusal(core, instance, ask, error->code, "%s", error->message);
}

struct message *broker_message(struct core *core, enum message_kind kind,
                               const struct broker_request *request) {
    buffer_recycle(&core->scratch);
    broker_pack_request(&core->scratch, request);
    return message_new(kind, request->name, request->payload, buffer_bytes(&core->scratch));
}

struct broker_request broker_request_of(const struct message *message) {
    struct broker_request request;
    broker_read_request(message_extra(message), &request);
    request.name = message_name(message);
    request.payload = message_payload(message);
    return request;
}
