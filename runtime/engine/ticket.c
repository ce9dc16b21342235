/* A client's ask is a message from nowhere, whose `ref` is its ticket. */
#include <glib.h>

#include "base/pack.h"
#include "engine/membership.h"

enum { KEY_DIGITS = 32 };

static struct ticket **table_of(const struct tickets *tickets) {
    return (struct ticket **)(void *)tickets->table.data;
}
static size_t table_size(const struct tickets *tickets) { return tickets->table.size / sizeof(void *); }

struct ticket *ticket_issue(struct engine *engine, struct bytes path, answer_handler handler, void *context) {
    struct tickets *tickets = &engine->tickets;
    struct ticket *ticket = memory_alloc(sizeof *ticket + path.size);
    *ticket = (struct ticket){.handler = handler, .context = context, .path_size = (uint16_t)path.size};
    memcpy(ticket->path, path.data, path.size);
    uint32_t index = (uint32_t)table_size(tickets);
    if (tickets->vacant.size) {
        tickets->vacant.size -= sizeof index;
        memcpy(&index, tickets->vacant.data + tickets->vacant.size, sizeof index);
    } else {
        buffer_append(&tickets->table, &ticket, sizeof(void *));
    }
    table_of(tickets)[index] = ticket;
    if (++tickets->issued == 0) tickets->issued++;
    ticket->number = (uint64_t)tickets->issued << 32 | index;
    return ticket;
}

static struct ticket *find(const struct tickets *tickets, uint64_t number) {
    struct ticket *ticket =
        (uint32_t)number < table_size(tickets) ? table_of(tickets)[(uint32_t)number] : NULL;
    return ticket && ticket->number == number ? ticket : NULL;
}

struct ticket *ticket_take(struct engine *engine, uint64_t number) {
    struct tickets *tickets = &engine->tickets;
    struct ticket *ticket = find(tickets, number);
    uint32_t index = (uint32_t)number;
    if (!ticket) return NULL;
    table_of(tickets)[index] = NULL;
    buffer_append(&tickets->vacant, &index, sizeof index);
    heap_remove(&tickets->deadlines, &ticket->slot);
    return ticket;
}

void ticket_answer(struct engine *engine, uint64_t number, bool ok, struct bytes value) {
    pthread_mutex_lock(&engine->lock);
    struct ticket *ticket = ticket_take(engine, number);
    pthread_mutex_unlock(&engine->lock);
    if (ticket) ticket->handler(ticket->context, ok, value);
    free(ticket);
}

static void withdraw(struct engine *engine, struct ticket *ticket) {
    heap_remove(&engine->tickets.deadlines, &ticket->slot);
    if (ticket->withdrawn) return;
    ticket->withdrawn = true;
    worker_post(engine, &(struct envelope){.kind = MESSAGE_WITHDRAW,
                                           .to = {ticket->path, ticket->path_size},
                                           .from_incarnation = engine->run,
                                           .ref = ticket->number,
                                           .number = STEMMA_TIMEOUT});
}

void ticket_expire(struct engine *engine) {
    struct heap *deadlines = &engine->tickets.deadlines;
    while (deadlines->count && heap_next_ms(deadlines) <= engine_now_ms(engine))
        withdraw(engine, CONTAINER_OF(deadlines->entries[0].slot, struct ticket, slot));
}

void engine_withdraw(struct engine *engine, uint64_t number) {
    pthread_mutex_lock(&engine->lock);
    struct ticket *ticket = find(&engine->tickets, number);
    if (ticket) withdraw(engine, ticket);
    pthread_mutex_unlock(&engine->lock);
}

static void refuse(answer_handler handler, void *context, const struct error *error) {
    struct buffer packed = {0};
    error_pack(&packed, error, error->code == STEMMA_TIMEOUT);
    if (error->code == STEMMA_TIMEOUT) {
        pack_text(&packed, "begun"); /* For all that is known here. */
        pack_true(&packed);
    }
    handler(context, false, buffer_bytes(&packed));
    buffer_free(&packed);
}

static void fail(struct engine *engine, struct ticket *ticket, const struct error *error) {
    ticket_take(engine, ticket->number);
    pthread_mutex_unlock(&engine->lock);
    refuse(ticket->handler, ticket->context, error);
    free(ticket);
    pthread_mutex_lock(&engine->lock);
}

void ticket_fail_all(struct engine *engine, const struct error *error) {
    for (size_t i = 0; i < table_size(&engine->tickets); i++)
        if (table_of(&engine->tickets)[i]) fail(engine, table_of(&engine->tickets)[i], error);
}

void ticket_give_up(struct engine *engine, unsigned beats, const struct error *trouble) {
    for (size_t i = 0; i < table_size(&engine->tickets); i++) {
        struct ticket *ticket = table_of(&engine->tickets)[i];
        if (!ticket || !ticket->withdrawn || ++ticket->overdue < beats) continue;
        struct error error;
        error_set(&error, STEMMA_TIMEOUT, "%.*s did not answer in time, nor did its node", ticket->path_size,
                  ticket->path);
        if (trouble) error_set(&error, STEMMA_UNAVAILABLE, "%s", trouble->message);
        fail(engine, ticket, &error);
    }
}

static struct envelope envelope_of(const struct ask *ask) {
    static const enum message_kind kinds[] = {
        [ASK_START] = MESSAGE_SPAWN,         [ASK_CALL] = MESSAGE_CALL,
        [ASK_SEND] = MESSAGE_SEND,           [ASK_QUERY] = MESSAGE_QUERY,
        [ASK_RESULT] = MESSAGE_AWAIT,        [ASK_SUSPEND] = MESSAGE_SUSPEND,
        [ASK_RESUME] = MESSAGE_RESUME,       [ASK_CANCEL] = MESSAGE_CANCEL,
        [ASK_TERMINATE] = MESSAGE_TERMINATE, [ASK_INSPECT] = MESSAGE_INSPECT,
        [ASK_HISTORY] = MESSAGE_HISTORY,     [ASK_WAITS] = MESSAGE_WAITS,
        [ASK_FAULTS] = MESSAGE_FAULTS,       [ASK_UPGRADE] = MESSAGE_UPGRADE,
        [ASK_REDELIVER] = MESSAGE_REDELIVER, [ASK_RECALL] = MESSAGE_KEYED,
        [ASK_REMEMBER] = MESSAGE_REMEMBER,   [ASK_SUMMARY] = MESSAGE_SUMMARY,
        [ASK_BROKER] = MESSAGE_BROKER,       [ASK_MOVE] = MESSAGE_MOVE,
        [ASK_CARRY] = MESSAGE_CARRY,         [ASK_EXCHANGE] = MESSAGE_EXCHANGE,
    };
    bool watches = ask->kind == ASK_RESULT || (ask->kind == ASK_START && ask->wait);
    return (struct envelope){.kind = kinds[ask->kind],
                             .flags = MESSAGE_ASKS | (watches ? MESSAGE_WATCHES : 0) |
                                      (ask->dry_run ? MESSAGE_DRY_RUN : 0) |
                                      (ask->automatic ? MESSAGE_ON_DEMAND : 0),
                             .to = ask->path.size ? ask->path : BYTES(TOTALS_PATH),
                             .name = ask->name,
                             .payload = ask->kind == ASK_RECALL ? NO_BYTES : ask->payload,
                             .extra = ask->extra,
                             .number = ask->number};
}

/* Clients choose their keys, so the hash must be one that they cannot find collisions of. */
static struct bytes add_digest(struct buffer *out, struct bytes text) {
    char *digits = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)text.data, text.size);
    buffer_append(out, digits, KEY_DIGITS);
    g_free(digits);
    return buffer_bytes(out);
}

/* Sends it by way of its key. `parts` holds the path, the fingerprint and the payload. */
static void wrap(struct envelope *envelope, const struct ask *ask, struct buffer parts[3]) {
    if (envelope->kind != MESSAGE_KEYED && envelope->kind != MESSAGE_REMEMBER) {
        envelope_pack(&parts[2], envelope);
        *envelope = (struct envelope){
            .kind = MESSAGE_KEYED, .flags = MESSAGE_ASKS, .payload = buffer_bytes(&parts[2])};
    }
    buffer_add(&parts[0], BYTES(KEY_PATH));
    envelope->to = add_digest(&parts[0], ask->key);
    envelope->name = add_digest(&parts[1], ask->fingerprint);
}

uint64_t engine_ask(struct engine *engine, const struct ask *ask, answer_handler handler, void *context) {
    struct envelope envelope = envelope_of(ask);
    struct buffer parts[3] = {{0}, {0}, {0}};
    if (ask->key.size) wrap(&envelope, ask, parts);
    envelope.from_incarnation = engine->run;
    envelope.time_ms = ask->timeout_ms ? engine_now_ms(engine) + ask->timeout_ms : 0;

    pthread_mutex_lock(&engine->lock);
    const struct error *refusal = engine->failure.code                  ? &engine->failure
                                  : engine->membership && !ask->patient ? pulse_refusal(engine)
                                                                        : NULL;
    struct error error;
    struct ticket *ticket = refusal ? NULL : ticket_issue(engine, envelope.to, handler, context);
    if (refusal) error = *refusal;
    wake_defer(engine);
    if (ticket) {
        envelope.ref = ticket->number;
        worker_post(engine, &envelope);
    }
    if (ticket && envelope.time_ms) {
        if (envelope.time_ms < heap_next_ms(&engine->tickets.deadlines)) wake_signal(engine, &engine->keeper);
        heap_put(&engine->tickets.deadlines, &ticket->slot, envelope.time_ms, ticket->number);
    }
    wake_and_unlock(engine);
    if (refusal) refuse(handler, context, &error);
    for (size_t i = 0; i < COUNT_OF(parts); i++) buffer_free(&parts[i]);
    return envelope.ref;
}
