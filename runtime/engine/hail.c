/* Questions from one node to the others, about what only they know. */
#include "engine/membership.h"

static void answer(struct engine *engine, const struct envelope *hail, struct buffer *out, bool *ok) {
    struct error error;
    int rc = 0; /* One with no name only shows that the node has caught up, as taking it has made it do. */
    if (bytes_equal(hail->name, BYTES(HAIL_SURVEY))) {
        rc = survey_answer(engine, hail->payload, out, &error);
    } else if (hail->name.size) {
        rc = engine->options.on_hail(engine->options.context, hail->name, hail->payload, out, &error);
    }
    *ok = rc == 0;
    if (rc) out->size = 0;
    if (rc) buffer_add(out, bytes_of(error.message));
}

static void answer_all(struct engine *engine, struct bytes hails) {
    struct buffer out = {0};
    for (struct record record; record_read(&record, &hails); buffer_recycle(&out)) {
        struct envelope hail;
        bool ok;
        envelope_read(&hail, &record);
        pthread_mutex_unlock(&engine->lock);
        answer(engine, &hail, &out, &ok);
        pthread_mutex_lock(&engine->lock);
        traffic_send(engine, &(struct envelope){.kind = MESSAGE_REPLY,
                                                .flags = ok ? MESSAGE_OK : 0,
                                                .to_incarnation = hail.from_incarnation,
                                                .ref = hail.ref,
                                                .payload = buffer_bytes(&out)});
    }
    buffer_free(&out);
}

void *hail_main(void *context) {
    struct engine *engine = context;
    struct membership *membership = engine->membership;
    pthread_mutex_lock(&engine->lock);
    while (!membership->courier_stops) {
        if (membership->has_lost && engine->options.on_loss) {
            membership->has_lost = false;
            pthread_mutex_unlock(&engine->lock);
            engine->options.on_loss(engine->options.context);
            pthread_mutex_lock(&engine->lock);
            continue;
        }
        struct buffer hails = membership->hails;
        if (hails.size == 0) {
            pthread_cond_wait(&membership->changed, &engine->lock);
            continue;
        }
        membership->hails = (struct buffer){0};
        membership->host_busy = true;
        answer_all(engine, buffer_bytes(&hails));
        membership->host_busy = false;
        buffer_free(&hails);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}

struct hailed {
    struct engine *engine;
    uint64_t run, ticket;
    char *name;
    bool answered, ok;
    struct buffer value;
};

static void on_answer(void *context, bool ok, struct bytes value) {
    struct hailed *hailed = context;
    struct engine *engine = hailed->engine;
    pthread_mutex_lock(&engine->lock);
    buffer_add(&hailed->value, value);
    hailed->answered = true;
    hailed->ok = ok;
    pthread_cond_broadcast(&engine->membership->changed);
    pthread_mutex_unlock(&engine->lock);
}

/* A member that is gone has no answer, and whoever buried it has flushed for it. */
static int await_answer(struct engine *engine, struct hailed *hailed, struct error *error) {
    while (!hailed->answered) {
        const struct error *trouble = engine->failure.code ? &engine->failure : pulse_refusal(engine);
        struct ticket *ticket =
            trouble || !roster_has(engine->roster, hailed->run) ? ticket_take(engine, hailed->ticket) : NULL;
        free(ticket);
        if (ticket) return trouble ? error_set(error, STEMMA_UNAVAILABLE, "%s", trouble->message) : 0;
        membership_pause(engine, ROLL_PERIOD_MS);
    }
    if (hailed->ok) return 0;
    if (engine->failure.code) return error_set(error, STEMMA_UNAVAILABLE, "%s", engine->failure.message);
    return error_set(error, STEMMA_UNAVAILABLE, "%s: %.*s", hailed->name,
                     BYTES_ARGS(buffer_bytes(&hailed->value)));
}

int engine_hail(struct engine *engine, struct bytes name, struct bytes question, hail_visitor visit,
                void *context, struct error *error) {
    struct membership *membership = engine->membership;
    if (!membership || !engine->started) return 0;
    if (membership_refresh_for_client(engine, error)) return (int)error->code;
    pthread_mutex_lock(&engine->lock);
    struct hailed *all = memory_zeroed(membership->roll.count * sizeof *all), *end = all;
    for (size_t i = 0; i < membership->roll.count; i++) {
        const struct member *member = &membership->roll.entries[i].member;
        if (member->run == engine->run) continue;
        *end = (struct hailed){.engine = engine, .run = member->run, .name = bytes_copy(member->name)};
        end->ticket = ticket_issue(engine, NO_BYTES, on_answer, end)->number;
        traffic_send(engine, &(struct envelope){.kind = MESSAGE_HAIL,
                                                .to_incarnation = member->run,
                                                .from_incarnation = engine->run,
                                                .ref = end++->ticket,
                                                .name = name,
                                                .payload = question});
    }
    int rc = 0;
    for (struct hailed *hailed = all; hailed < end; hailed++)
        if (await_answer(engine, hailed, error)) rc = (int)error->code;
    pthread_mutex_unlock(&engine->lock);
    for (struct hailed *hailed = all; hailed < end; hailed++) {
        if (rc == 0 && hailed->ok && visit) visit(context, hailed->name, buffer_bytes(&hailed->value));
        buffer_free(&hailed->value);
        free(hailed->name);
    }
    free(all);
    return rc;
}
