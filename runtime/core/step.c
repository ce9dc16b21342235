/* What a running step asks for. Each request goes into the hash, and unless this is a replay, onto the list
 * that effects.c applies. */
#include <inttypes.h>

#include "base/hash.h"
#include "base/pack.h"
#include "core/monitor/monitor.h"
#include "core/parts/built_ins.h"
#include "core/parts/errands.h"
#include "core/parts/lifetime.h"
#include "core/parts/mail.h"
#include "core/parts/running.h"
#include "core/parts/ties.h"

/* Stored, within hashes. */
enum deed {
    DEED_SEND = 1,
    DEED_REQUEST,
    DEED_SPAWN,
    DEED_CONTROL,
    DEED_TIMER,
    DEED_CLEAR,
    DEED_END,
    DEED_WAIT,
    DEED_EMIT,
    DEED_FETCH,
    DEED_STATEMENT,
};

static void trace(struct step *step) {
    struct core *core = step->core;
    pack_array(step->trace, 2);
    pack_uint64(step->trace, step->digest);
    size_t mark = pack_open(step->trace);
    core->options.behaviour->locate(core->machine, step->fiber, step->trace);
    pack_close_blob(step->trace, mark);
}

static void mix(struct step *step, enum deed deed, uint64_t first, uint64_t second) {
    step->digest = hash_mix(hash_mix(step->digest + deed, first), second);
    if (UNLIKELY(step->trace)) trace(step);
}
/* A macro, so that a memory-only step does not work out the arguments. */
#define NOTE(step, deed, first, second) ((step)->hash ? mix(step, deed, first, second) : (void)0)

static uint64_t fresh_id(struct step *step) { return ++step->next_id * ID_KINDS + ID_OF_STEP; }

static void add_effect(struct step *step, enum list list, struct item *item) {
    item->list = (uint8_t)list;
    ring_append(&step->effects, &item->link);
}

/* Gives the place, held. */
static int resolve(struct step *step, struct bytes text, struct place **place, struct error *error) {
    struct core *core = step->core;
    *place =
        text.size > 1 && text.data[1] != KEY_PATH[1] ? place_hold(place_find(&core->places, text)) : NULL;
    if (LIKELY(*place)) return 0;
    core->address.size = 0;
    int rc = path_parse(text, core->options.limits.path_segments, &core->address, error);
    if (rc) return rc;
    *place = place_get(&core->places, buffer_bytes(&core->address));
    return 0;
}

/* Takes the place. NULL in a replay. */
static struct message *add_message(struct step *step, enum message_kind kind, struct place *to,
                                   uint64_t incarnation, struct bytes name, struct bytes payload) {
    if (step->replaying) {
        place_release(&step->core->places, to);
        return NULL;
    }
    struct message *message = message_new(kind, name, payload, NO_BYTES);
    message->to = to;
    message->to_incarnation = incarnation;
    message->number = step->in.task;
    add_effect(step, LIST_MAIL, &message->item);
    return message;
}

static struct future *add_future(struct step *step, struct message *request, uint64_t id, bool undoable) {
    struct future *future =
        future_new(request->item.kind, id, place_hold(request->to), message_name(request));
    future->to_incarnation = request->to_incarnation;
    future->task = step->in.task;
    future->item.flags = undoable ? FUTURE_UNDOABLE : 0;
    step->conditional |= undoable;
    request->ref = id;
    add_effect(step, LIST_FUTURES, &future->item);
    return future;
}

int step_send(struct step *step, struct address to, struct bytes name, struct bytes payload,
              struct error *error) {
    struct place *place;
    if (resolve(step, to.path, &place, error)) return (int)error->code;
    NOTE(step, DEED_SEND, place->hash, hash_bytes(name));
    add_message(step, MESSAGE_SEND, place, to.incarnation, name, payload);
    return 0;
}

/* Options that nobody would read are refused. Takes the place if they are. */
static int check_broker(struct step *step, struct place *place, struct error *error) {
    const struct built_in *built_in = built_in_at(step->core, place_path(place));
    if (built_in && built_in->on_demand) return 0;
    error_set(error, STEMMA_BAD_VALUE, "%.*s is no queue or topic", BYTES_ARGS(place_path(place)));
    place_release(&step->core->places, place);
    return STEMMA_BAD_VALUE;
}

/* Gives the effect that was added last these options, and gives it back. It may be NULL. */
static struct message *add_options(struct step *step, struct message *message, struct bytes options) {
    if (!message) return NULL;
    ring_remove(&step->effects, &message->item.link);
    struct message *whole = message_copy(message, options);
    message_free(&step->core->places, message);
    add_effect(step, LIST_MAIL, &whole->item);
    return whole;
}

int step_put(struct step *step, struct address to, struct bytes name, struct bytes payload,
             struct bytes options, struct error *error) {
    struct place *place;
    if (resolve(step, to.path, &place, error) || check_broker(step, place, error)) return (int)error->code;
    NOTE(step, DEED_SEND, place->hash, hash_bytes(name));
    add_options(step, add_message(step, MESSAGE_SEND, place, to.incarnation, name, payload), options);
    return 0;
}

uint64_t step_note_request(struct step *step, const struct request *request, const struct place *place) {
    NOTE(step, DEED_REQUEST, place->hash + (uint64_t)request->timeout_ms,
         hash_bytes(request->name) + 2ULL * request->kind + request->undoable);
    return fresh_id(step);
}

int step_request(struct step *step, const struct request *request, struct promise *promise,
                 struct error *error) {
    static const enum message_kind kinds[] = {MESSAGE_CALL,     MESSAGE_QUERY,   MESSAGE_AWAIT,
                                              MESSAGE_CONVERSE, MESSAGE_SUMMARY, MESSAGE_OBSERVE,
                                              MESSAGE_SUBSCRIBE};
    struct core *core = step->core;
    struct place *place;
    if (request->kind >= REQUEST_SUMMARY && bytes_equal(request->to.path, BYTES("/"))) {
        place = place_get(&core->places, BYTES(TOTALS_PATH));
    } else if (resolve(step, request->to.path, &place, error)) {
        return (int)error->code;
    }
    if (UNLIKELY(request->options.size) && check_broker(step, place, error)) return (int)error->code;
    *promise = (struct promise){step_note_request(step, request, place),
                                {place_path(place), request->to.incarnation}};
    if (step->replaying) { /* Nothing will hold the place. */
        core->address.size = 0;
        buffer_add(&core->address, place_path(place));
        promise->to.path = buffer_bytes(&core->address);
    }
    struct message *message = add_message(step, kinds[request->kind], place, request->to.incarnation,
                                          request->name, request->payload);
    if (!message) return 0;
    if (UNLIKELY(request->options.size)) message = add_options(step, message, request->options);
    message->item.flags = MESSAGE_ASKS | (request->kind == REQUEST_AWAIT ? MESSAGE_WATCHES : 0);
    if (request->timeout_ms >= 0 && request->kind == REQUEST_OBSERVE) {
        message->item.flags |= MESSAGE_WATCHES;
        message->number = (uint64_t)request->timeout_ms;
    } else if (request->timeout_ms >= 0) {
        message->time_ms = step->in.now_ms + request->timeout_ms;
    }
    add_future(step, message, promise->id, request->undoable);
    return 0;
}

/* For what a replay cannot work out again. Live, it journals `code`; in a replay it gives what that was. */
static enum error_code observe(struct step *step, enum error_code code) {
    uint64_t question = ++step->questions;
    if (!step->replaying) {
        if (code == STEMMA_OK || !step->durable) return code;
        pack_array(&step->core->observed, 2);
        pack_uint64(&step->core->observed, question);
        pack_uint32(&step->core->observed, code);
        return code;
    }
    struct record record;
    struct bytes rest = step->in.observed;
    if (!record_read(&record, &rest) || record_number(&record) != question) return STEMMA_OK;
    step->in.observed = rest;
    return (enum error_code)record_number(&record);
}

/* Leaves the path in core->address. */
static int spell_path(struct step *step, struct bytes what, bool fresh, uint64_t id, struct error *error) {
    struct core *core = step->core;
    struct buffer *text = &core->scratch;
    bool is_root = what.size && what.data[0] == '/';
    struct bytes own = is_root ? path_beyond_bridges(what) : what;
    if (own.size && memchr(own.data + is_root, '/', own.size - is_root) &&
        !(is_root && built_in_adopts(core, own)))
        return error_set(
            error, STEMMA_BAD_VALUE,
            "spawn takes \"process\", \"process:id\" or a root's path: only its parent can spawn a child");
    text->size = core->address.size = 0;
    /* The parent's path is spelt well already, and only a long one can take this past a limit. */
    bool is_short =
        step->path.size + 2 < 2ULL * core->options.limits.path_segments && what.size < LIMITS_NAME_BYTES;
    if (!is_root) buffer_add(is_short ? &core->address : text, step->path);
    if (!is_root) buffer_add(text, BYTES("/"));
    buffer_add(text, what);
    if (fresh) {
        buffer_add(text, BYTES(":_"));
        buffer_add_decimal(text, id / ID_KINDS);
    }
    return path_parse(buffer_bytes(text), core->options.limits.path_segments, &core->address, error);
}

static void add_spawn(struct step *step, const struct spawn *spawn, uint64_t version,
                      const struct promise *promise, struct place *place, bool is_root, bool memory_only) {
    struct bytes options = NO_BYTES;
    if (spawn->attempts || spawn->anywhere)
        options = spawn_pack_options(step->core, spawn->attempts, spawn->backoff_ms,
                                     is_root ? 0 : instance_private_size(step->instance));
    struct message *message = message_new(MESSAGE_SPAWN, NO_BYTES, spawn->input, options);
    message->to = place;
    message->to_incarnation = promise->to.incarnation;
    message->number = version;
    message->item.flags =
        (memory_only ? MESSAGE_MEMORY_ONLY : 0) | (is_root ? MESSAGE_ASKS | MESSAGE_WATCHES : 0);
    add_effect(step, LIST_MAIL, &message->item);
    struct future *future = add_future(step, message, promise->id, spawn->undoable);
    step->roots += is_root;
    if (is_root) return;
    future->item.flags |=
        FUTURE_CHILD | (spawn->anywhere ? FUTURE_AWAY : 0) | (spawn->escalates ? FUTURE_ESCALATES : 0);
    place->child = future; /* So that a second spawn in this step finds the name taken. */
}

int step_spawn(struct step *step, const struct spawn *spawn, struct promise *promise, struct error *error) {
    struct core *core = step->core;
    bool is_root = spawn->what.size && spawn->what.data[0] == '/';
    bool fresh = !is_root && !spawn->as_written && !memchr(spawn->what.data, ':', spawn->what.size);
    if (is_root && spawn->escalates)
        return error_set(error, STEMMA_BAD_VALUE, "a root has no parent to escalate to");
    for (;;) {
        uint64_t id = fresh_id(step);
        if (spell_path(step, spawn->what, fresh, id, error)) return (int)error->code;
        struct bytes path = buffer_bytes(&core->address), process = path_process(path);
        /* Beyond a bridge it is the other side that knows its processes. */
        bool is_beyond = is_root && path_beyond_bridges(path).size < path.size;
        struct version *version =
            is_beyond ? NULL : catalog_version(core->options.catalog, process, spawn->version);
        bool is_known = is_beyond ? built_in_is_mounted(core, path) : version != NULL;
        bool memory_only = spawn->memory_only;
        if (version && UNLIKELY(version->built_in) &&
            built_in_check(version, path, spawn->input, &memory_only, error))
            return (int)error->code;
        struct place *place = place_get(&core->places, path);
        enum error_code verdict = observe(step, !is_known                  ? STEMMA_NOT_FOUND
                                                : !is_root && place->child ? STEMMA_EXISTS
                                                                           : STEMMA_OK);
        if (verdict == STEMMA_OK) {
            *promise = (struct promise){id, {path, hash_mix(step->instance->incarnation, id) | 1}};
            uint64_t options = spawn->memory_only | spawn->escalates << 1 | spawn->undoable << 2;
            NOTE(step, DEED_SPAWN, place->hash + options,
                 hash_mix(spawn->attempts, (uint64_t)spawn->backoff_ms));
        }
        if (verdict == STEMMA_OK && !step->replaying) {
            add_spawn(step, spawn, version ? version->number : spawn->version, promise, place, is_root,
                      memory_only);
            return 0;
        }
        place_release(&core->places, place);
        if (verdict == STEMMA_OK) return 0;
        if (verdict == STEMMA_NOT_FOUND && is_beyond)
            return error_set(error, verdict, ERROR_NO_BRIDGE,
                             BYTES_ARGS(path_id((struct bytes){path.data, path_descend(path, 0)})));
        if (verdict == STEMMA_NOT_FOUND) return catalog_missing(process, spawn->version, error);
        if (!fresh) return error_set(error, STEMMA_EXISTS, "%.*s exists", BYTES_ARGS(path));
    }
}

struct promise step_fetch(struct step *step, const struct fetch *fetch) {
    struct promise promise = {fresh_id(step), {NO_BYTES, 0}};
    NOTE(step, DEED_FETCH, hash_bytes(fetch->request), fetch->undoable);
    if (step->replaying) return promise;
    struct message *call = fetch_new(step->core, fetch);
    call->to = place_hold(step->instance->place);
    add_effect(step, LIST_MAIL, &call->item);
    add_future(step, call, promise.id, fetch->undoable);
    return promise;
}

void step_ask(struct step *step, enum sql_verb verb, struct bytes database, struct bytes payload) {
    NOTE(step, DEED_STATEMENT, hash_bytes(database) + verb, hash_bytes(payload));
    step->core->question = message_new(MESSAGE_TRANSACTION, database, payload, NO_BYTES);
    step->core->question->number = verb;
}

int step_control(struct step *step, enum step_control control, struct address to, struct error *error) {
    static const enum message_kind kinds[] = {MESSAGE_SUSPEND,   MESSAGE_RESUME, MESSAGE_CANCEL,
                                              MESSAGE_TERMINATE, MESSAGE_ENDED,  MESSAGE_UNSUBSCRIBE};
    struct place *place;
    if (resolve(step, to.path, &place, error)) return (int)error->code;
    if (control == CONTROL_HANGUP && peer_is_kin(step->path, place_path(place))) {
        place_release(&step->core->places, place);
        return error_set(error, STEMMA_REFUSED, "a parent and its child cannot hang up");
    }
    if (control == CONTROL_UNSUBSCRIBE && check_broker(step, place, error)) return (int)error->code;
    NOTE(step, DEED_CONTROL, place->hash, control);
    add_message(step, kinds[control], place, to.incarnation, NO_BYTES, NO_BYTES);
    return 0;
}

static int64_t moment_ms(const struct step *step, struct when when) {
    if (when.absolute) return when.ms > 0 ? when.ms : 1; /* 0 stands for a timer that has fired. */
    return when.ms < 0 ? NEVER_MS : step->in.now_ms + when.ms;
}

int step_timer(struct step *step, const struct schedule *schedule, struct bytes name, struct bytes payload,
               uint64_t *id, struct error *error) {
    int64_t due_ms = moment_ms(step, schedule->first);
    if (schedule->cron.size && cron_next(schedule->cron, schedule->zone, step->in.now_ms, &due_ms, error))
        return (int)error->code;
    *id = fresh_id(step);
    NOTE(step, DEED_TIMER, hash_bytes(name) + (uint64_t)schedule->first.ms * 2 + schedule->repeats,
         hash_mix(hash_bytes(schedule->cron), hash_bytes(schedule->zone)));
    if (step->replaying) return 0;
    struct buffer *cron = &step->core->scratch;
    cron->size = 0;
    if (schedule->cron.size) {
        pack_array(cron, 2);
        pack_string(cron, schedule->cron);
        pack_string(cron, schedule->zone);
    }
    struct message *timer = message_new(MESSAGE_TIMER, name, payload, buffer_bytes(cron));
    timer->item.id = *id;
    timer->time_ms = due_ms;
    timer->number = schedule->repeats && !schedule->cron.size ? (uint64_t)schedule->first.ms : 0;
    add_effect(step, LIST_MAIL, &timer->item);
    return 0;
}

void step_clear(struct step *step, uint64_t id) {
    NOTE(step, DEED_CLEAR, id, 0);
    if (step->replaying || id % ID_KINDS != ID_OF_STEP) return;
    add_message(step, MESSAGE_CLEAR, NULL, 0, NO_BYTES, NO_BYTES)->ref = id;
}

void step_end_with(struct step *step, enum step_ending ending, struct bytes value) {
    NOTE(step, DEED_END, ending, 0);
    if (!step->endings[ending])
        step->endings[ending] = message_new(MESSAGE_OUTCOME, NO_BYTES, value, NO_BYTES);
}

void step_log(struct step *step, enum log_level level, struct bytes text, struct bytes fields) {
    /* A predicate that holds is run again, in the step that it wakes. */
    if (step->replaying || step->in.kind == STEP_TEST) return;
    post_notice(step->core, step->instance, NOTICE_LOG, level, text, fields);
}

void step_report(struct step *step, struct bytes values) {
    step->reports = true;
    step->core->report.size = 0;
    buffer_add(&step->core->report, values);
}

void step_count(struct step *step, struct bytes counts) {
    add_message(step, MESSAGE_COUNT, NULL, 0, NO_BYTES, counts);
}

void step_emit(struct step *step, struct bytes name, struct bytes payload) {
    struct buffer *event = &step->core->scratch;
    NOTE(step, DEED_EMIT, hash_bytes(name), 0);
    buffer_recycle(event);
    event_pack(event, step->path, name, payload);
    add_message(step, MESSAGE_EVENT, NULL, 0, NO_BYTES, buffer_bytes(event));
}

uint64_t step_random(struct step *step) {
    if (step->in.kind == STEP_QUERY) return hash_mix(core_random(step->core), 0);
    return hash_mix(hash_mix(~step->instance->incarnation, step->in.number), ++step->draws);
}

int64_t step_clock_ms(struct step *step) {
    if (step->in.kind == STEP_TEST) instance_set(step->core, step->instance, INSTANCE_READS_CLOCK, true);
    return step->in.now_ms;
}

void step_return(struct step *step) {
    if (UNLIKELY(step->trace)) trace(step);
}

void step_wait(struct step *step, enum wait_mode mode, struct when until) {
    NOTE(step, DEED_WAIT, 2ULL * mode + until.absolute, (uint64_t)until.ms);
    step->mode = mode;
    step->wait_until_ms = moment_ms(step, until);
}

void step_wait_for(struct step *step, uint64_t id) {
    if (step->hash) step->digest += hash_mix(DEED_WAIT, id); /* In any order. */
    if (!step->replaying) buffer_append(&step->core->awaited, &id, sizeof id);
}

void step_wait_on(struct step *step) { step->extends = true; }
