#include "bridge/wire.h"

#include <glib.h>
#include <inttypes.h>

#include "base/pack.h"
#include "base/path.h"

enum { WIRE_VERSION = 1, ID_DIGITS = 20, LONGEST_WAIT_MS = 60000 };
enum { ASKS = MESSAGE_ASKS, WATCHES = MESSAGE_ASKS | MESSAGE_WATCHES };

const struct rule wire_rules[CROSS_COUNT] = {
    [CROSS_CALL] = {MESSAGE_CALL, BRIDGE_MESSAGE, ASKS, .is_named = true},
    [CROSS_SEND] = {MESSAGE_SEND, BRIDGE_MESSAGE, .is_named = true},
    [CROSS_QUERY] = {MESSAGE_QUERY, BRIDGE_READ, ASKS, .is_named = true},
    [CROSS_SPAWN] = {MESSAGE_SPAWN, BRIDGE_MESSAGE, .flags = WATCHES | MESSAGE_MEMORY_ONLY},
    [CROSS_AWAIT] = {MESSAGE_AWAIT, BRIDGE_READ, .flags = WATCHES},
    [CROSS_CONVERSE] = {MESSAGE_CONVERSE, BRIDGE_MESSAGE, ASKS, TAG_CONVERSATION, .needs_sender = true},
    [CROSS_SUBSCRIBE] = {MESSAGE_SUBSCRIBE, BRIDGE_MESSAGE, ASKS, TAG_SUBSCRIPTION, .needs_sender = true},
    [CROSS_BROKER] = {MESSAGE_BROKER, BRIDGE_READ, .flags = ASKS}, /* Its verb may need more. */
    [CROSS_SUSPEND] = {MESSAGE_SUSPEND, BRIDGE_ADMIN, .flags = ASKS},
    [CROSS_RESUME] = {MESSAGE_RESUME, BRIDGE_ADMIN, .flags = ASKS},
    [CROSS_CANCEL] = {MESSAGE_CANCEL, BRIDGE_ADMIN, .flags = ASKS},
    [CROSS_TERMINATE] = {MESSAGE_TERMINATE, BRIDGE_ADMIN, .flags = ASKS},
    [CROSS_REDELIVER] = {MESSAGE_REDELIVER, BRIDGE_ADMIN, .flags = ASKS},
    [CROSS_SUMMARY] = {MESSAGE_SUMMARY, BRIDGE_READ, .flags = ASKS},
    [CROSS_INSPECT] = {MESSAGE_INSPECT, BRIDGE_READ, ASKS, .tag = TAG_DESCRIPTION},
    [CROSS_HISTORY] = {MESSAGE_HISTORY, BRIDGE_READ, ASKS, .tag = TAG_DESCRIPTION},
    [CROSS_WAITS] = {MESSAGE_WAITS, BRIDGE_READ, ASKS, .tag = TAG_DESCRIPTION},
    [CROSS_FAULTS] = {MESSAGE_FAULTS, BRIDGE_READ, ASKS, .tag = TAG_DESCRIPTION},
    [CROSS_REPLY] = {MESSAGE_REPLY,
                     .flags = MESSAGE_OK | MESSAGE_INTERIM | MESSAGE_TRY_AGAIN | MESSAGE_DELIVERY},
    [CROSS_WITHDRAW] = {.kind = MESSAGE_WITHDRAW},
    [CROSS_ENDED] = {MESSAGE_ENDED, .needs_sender = true},
    [CROSS_UNSUBSCRIBE] = {MESSAGE_UNSUBSCRIBE, .needs_sender = true},
    [CROSS_DELIVER] = {MESSAGE_DELIVER, .flags = ASKS, .is_named = true, .needs_sender = true},
    [CROSS_HOLD] = {MESSAGE_HOLD, .needs_sender = true},
    [CROSS_RELEASE] = {MESSAGE_RELEASE, .needs_sender = true},
    [CROSS_BOUNCE] = {.kind = MESSAGE_HOLDINGS},
};

enum crossing wire_crossing(enum message_kind kind) {
    enum crossing crossing = 0;
    while (crossing < CROSS_COUNT && wire_rules[crossing].kind != kind) crossing++;
    return crossing;
}

void wire_pack_head(struct buffer *out, const struct head *head) {
    pack_array(out, 9);
    pack_uint32(out, WIRE_VERSION);
    pack_uint64(out, head->life);
    pack_uint64(out, head->most_bytes);
    pack_string(out, head->mount);
    pack_uint64(out, head->mark.count);
    pack_uint64(out, head->mark.stamp);
    pack_uint32(out, head->verb);
    pack_int64(out, head->wait_ms);
    pack_string(out, head->key);
}

int wire_read_head(struct bytes *input, struct head *head, struct error *error) {
    struct record record;
    bool is_whole = record_read(&record, input);
    uint64_t version = record_number(&record);
    head->life = record_number(&record);
    head->most_bytes = (uint32_t)record_number(&record);
    head->mount = record_bytes(&record);
    head->mark.count = record_number(&record);
    head->mark.stamp = record_number(&record);
    uint64_t verb = record_number(&record), wait_ms = record_number(&record);
    head->verb = (enum verb)verb;
    head->wait_ms = (int64_t)MIN(wait_ms, (uint64_t)LONGEST_WAIT_MS);
    head->key = record_bytes(&record);
    if (is_whole && version > WIRE_VERSION)
        return error_set(error, STEMMA_BAD_VALUE,
                         "one side speaks version %" PRIu64 ", and the other only %d", version, WIRE_VERSION);
    struct buffer mount = {0};
    bool is_sound = is_whole && version && verb <= VERB_CLOSE && !path_parse(head->mount, 1, &mount, error);
    buffer_free(&mount);
    return is_sound ? 0 : error_set(error, STEMMA_BAD_VALUE, "this is not what a bridge sends");
}

void wire_begin_frame(struct buffer *out, uint64_t stamp, int64_t age_ms, bool is_hollow) {
    pack_array(out, 3);
    pack_uint64(out, stamp);
    pack_int64(out, age_ms);
    pack_flag(out, is_hollow);
}

struct envelope wire_read_envelope(struct bytes packed) {
    struct record record;
    struct envelope envelope;
    record_read(&record, &packed);
    envelope_read(&envelope, &record);
    return envelope;
}

/* So that no sum of times overflows. */
static int64_t tame_ms(int64_t time_ms) { return CLAMP(time_ms, 0, INT64_MAX / 4); }

bool wire_read_frame(struct bytes *input, struct frame *frame) {
    struct record before, record;
    struct bytes rest = *input;
    if (!record_read(&before, &rest) || !record_read(&record, &rest)) return false;
    *input = rest;
    frame->stamp = record_number(&before);
    frame->age_ms = tame_ms((int64_t)record_number(&before));
    frame->is_hollow = record_number(&before);
    envelope_read(&frame->envelope, &record);
    frame->envelope.time_ms = tame_ms(frame->envelope.time_ms);
    frame->crossing = MIN((uint32_t)frame->envelope.kind, (uint32_t)CROSS_COUNT);
    return true;
}

void bridge_pack_rights(struct buffer *out, struct bridge_rights rights) {
    pack_array(out, 2);
    pack_uint32(out, rights.role);
    pack_string(out, rights.prefix);
}

struct bridge_rights wire_read_rights(struct bytes packed) {
    struct record record;
    struct bridge_rights rights;
    record_read(&record, &packed);
    rights.role = (enum bridge_role)record_number(&record);
    rights.prefix = record_bytes(&record);
    return rights;
}

/* Anyone may see the path, so it is a hash of the key: another token cannot pose as this near side. */
int bridge_make_ask(struct bytes request, struct bridge_rights rights, struct buffer *room, struct ask *ask,
                    struct error *error) {
    struct head head;
    if (wire_read_head(&(struct bytes){request.data, request.size}, &head, error)) return (int)error->code;
    char *id = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)head.key.data, head.key.size);
    buffer_printf(room, "/%s:%.*s", bridge_far_process.name, ID_DIGITS, id);
    g_free(id);
    size_t path_size = room->size;
    bridge_pack_rights(room, rights);
    *ask = (struct ask){.kind = ASK_EXCHANGE,
                        .path = {room->data, path_size},
                        .name = NO_BYTES,
                        .payload = request,
                        .extra = {room->data + path_size, room->size - path_size},
                        .timeout_ms = head.verb == VERB_POLL ? head.wait_ms : 0};
    return 0;
}
