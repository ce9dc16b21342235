#include <stdarg.h>
#include <stdio.h>

#include "base/pack.h"
#include "core/parts/built_ins.h"
#include "core/parts/mail.h"

static void send_off(struct core *core, struct buffer *outbox, struct message *message) {
    struct envelope envelope = message_envelope(message);
    envelope_pack(outbox, &envelope);
    core->posted = true;
    message_free(&core->places, message);
}

static void post_to_worker(struct core *core, unsigned worker, struct message *message) {
    if (worker == core->options.index) {
        ring_append(&core->queue, &message->item.link);
    } else {
        send_off(core, &core->outboxes[worker], message);
    }
}

void post_onward(struct core *core, struct message *message) {
    bool has_choice = core->options.workers > 1 || core->options.roster;
    uint32_t partition = has_choice ? envelope_partition(place_path(message->to), message->scope) : 0;
    if (LIKELY(roster_holds(core->options.roster, partition))) {
        post_to_worker(core, partition % core->options.workers, message);
        return;
    }
    message->item.flags |= MESSAGE_FROM_DURABLE;
    send_off(core, &core->exports, message);
}

void post_to_detective(struct core *core, uint64_t run, struct message *message) {
    message->to_incarnation = run;
    if (run == core->options.run) {
        post_to_worker(core, 0, message);
    } else {
        send_off(core, &core->exports, message);
    }
}

void post_sign(struct instance *from, struct message *message) {
    message->from = place_hold(from->place);
    message->from_incarnation = from->incarnation;
    if (instance_is_durable(from)) message->item.flags |= MESSAGE_FROM_DURABLE;
}

/* The way depends on the two paths alone, which is what keeps messages in order. */
void post(struct core *core, struct instance *from, struct message *message) {
    struct bytes to = place_path(message->to);
    if (from) post_sign(from, message);
    if (from && path_within(to, (struct bytes){instance_path(from).data, from->scope})) {
        message->scope = from->scope;
        ring_append(&core->queue, &message->item.link);
        return;
    }
    message->scope = (uint16_t)path_descend(to, 0);
    post_onward(core, message);
}

void post_to(struct core *core, struct instance *from, struct place *to, uint64_t incarnation,
             struct message *message) {
    message->to = place_hold(to);
    message->to_incarnation = incarnation;
    post(core, from, message);
}

void post_to_parent(struct core *core, struct instance *from, struct message *message) {
    message->to = from->parent ? place_hold(from->parent->place)
                               : place_get(&core->places, path_parent(instance_path(from)));
    post(core, from, message);
}

void post_reply(struct core *core, struct instance *from, const struct message *request, uint32_t flags,
                struct bytes value) {
    if (!message_has(request, MESSAGE_ASKS)) return;
    if (LIKELY(request->from)) {
        struct message *reply = message_new(MESSAGE_REPLY, NO_BYTES, value, NO_BYTES);
        reply->item.flags = flags;
        reply->ref = request->ref;
        post_to(core, from, request->from, request->from_incarnation, reply);
    } else if (request->from_incarnation == core->options.run) {
        pack_array(&core->outputs, 4);
        pack_uint32(&core->outputs, OUTPUT_ANSWER);
        pack_uint64(&core->outputs, request->ref);
        pack_flag(&core->outputs, flags & MESSAGE_OK);
        pack_blob(&core->outputs, value);
    } else if (core->options.roster) {
        envelope_pack(&core->exports, &(struct envelope){.kind = MESSAGE_REPLY,
                                                         .flags = flags,
                                                         .to_incarnation = request->from_incarnation,
                                                         .ref = request->ref,
                                                         .payload = value});
        core->posted = true;
    }
}

void post_refusal(struct core *core, struct instance *from, struct message *message, enum error_code code,
                  const char *format, ...) {
    if (message_has(message, MESSAGE_ASKS)) {
        struct error error;
        char text[sizeof error.message + 8]; /* Longer, so that error_set does the cutting. */
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
        error_set(&error, code, "%s", text);
        buffer_recycle(&core->scratch);
        error_pack(&core->scratch, &error, 0);
        uint32_t flags = code == STEMMA_FULL ? MESSAGE_TRY_AGAIN : 0;
        if (message_has(message, MESSAGE_DELIVERY))
            flags = MESSAGE_DELIVERY | (message_has(message, MESSAGE_CUT_SHORT) ? 0 : MESSAGE_TRY_AGAIN);
        post_reply(core, from, message, flags, buffer_bytes(&core->scratch));
    } else if (message->item.kind == MESSAGE_SEND && !built_in_rescue(core, message, code)) {
        core->counts.dropped++;
    }
    message_free(&core->places, message);
}

void post_ended(struct core *core, struct instance *from, struct message *message) {
    post_refusal(core, from, message, STEMMA_ENDED, "%.*s has ended", BYTES_ARGS(place_path(message->to)));
}

void post_notice(struct core *core, const struct instance *instance, enum notice_kind kind,
                 enum log_level level, struct bytes text, struct bytes fields) {
    struct buffer *out = &core->outputs;
    pack_array(out, 8);
    pack_uint32(out, OUTPUT_NOTICE);
    pack_uint32(out, kind);
    pack_uint32(out, level);
    pack_int64(out, core->now_ms);
    pack_string(out, instance_path(instance));
    pack_uint32(out, instance->version->number);
    pack_string(out, text);
    pack_blob(out, fields);
}

struct bytes post_own_error(struct core *core, const struct instance *instance, const struct error *error) {
    buffer_recycle(&core->scratch);
    error_pack(&core->scratch, error, 1);
    pack_text(&core->scratch, "source");
    pack_string(&core->scratch, instance_path(instance));
    return buffer_bytes(&core->scratch);
}
