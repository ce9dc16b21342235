/* SUBSCRIBE and UNSUBSCRIBE. Every subscription consumes a queue: for a topic, one under it. */
#include <inttypes.h>

#include "api/answer.h"
#include "api/stomp/parts.h"
#include "base/path.h"
#include "base/quote.h"
#include "broker/selector.h"

enum {
    OPEN_TAKES = 2, /* One fills while the other's answer waits for the disk. */
    TAKE_COUNT = 1000,
    MOST_PREFETCH = 65535,
    UNSENT_BYTES = 1 << 20,
};

/* What a SUBSCRIBE asks for. */
struct wish {
    struct bytes text, id, selector;
    struct address destination;
    enum ack_mode mode;
    uint32_t prefetch;
    struct buffer durable;
};

static void subscription_release(struct subscription *subscription) {
    if (--subscription->references) return;
    free(subscription->id);
    free(subscription->path);
    free(subscription->topic);
    buffer_free(&subscription->head);
    free(subscription);
}

static struct errand *request_for(struct subscription *subscription, struct broker_request *request) {
    request->path = bytes_of(subscription->path);
    request->consumer = subscription->consumer;
    struct errand *errand = errand_request(subscription->session, request);
    errand->subscription = subscription;
    subscription->references++;
    return errand;
}

void subscription_pull(struct subscription *subscription) {
    struct session *session = subscription->session;
    if (!subscription->ready || session->deaf || session->out.size + session->sending.size > UNSENT_BYTES)
        return;
    for (; subscription->open_takes < OPEN_TAKES; subscription->open_takes++)
        request_for(subscription,
                    &(struct broker_request){.verb = BROKER_TAKE, .count = TAKE_COUNT, .wait_ms = NEVER_MS});
}

static void deliver(struct subscription *subscription, struct bytes answer) {
    for (struct broker_delivery delivery; broker_read_delivery(&answer, &delivery);) {
        delivery_write(subscription, &delivery);
        /* Finishing a call as soon as it is sent would answer the caller with nothing. */
        if (!delivery.asks || subscription->mode != ACK_AUTO) held_add(subscription, delivery.receipt);
    }
}

void subscription_answered(struct errand *errand) {
    struct subscription *subscription = errand->subscription;
    bool took = subscription->ready;
    if (!subscription->session) {
        errand->ok |= took; /* What it took has gone back. */
    } else if (errand->ok) {
        subscription->open_takes -= took;
        subscription->ready = true;
        if (took) deliver(subscription, buffer_bytes(&errand->answer));
        subscription_pull(subscription);
    }
    subscription_release(subscription);
}

void subscription_end(void *ended) {
    struct subscription *subscription = ended;
    struct session *session = subscription->session;
    /* The last write may be through, and its callback still to come. */
    if (!session->deaf && uv_stream_get_write_queue_size((uv_stream_t *)&session->tcp) == 0)
        held_confirm(subscription, subscription->unsent);
    held_forget(subscription);
    struct errand *errand =
        subscription->owns_queue
            ? errand_plain(session, ASK_TERMINATE, subscription->path, NO_BYTES)
            : errand_request(session, &(struct broker_request){.verb = BROKER_UNSUBSCRIBE,
                                                               .path = bytes_of(subscription->path),
                                                               .consumer = subscription->consumer});
    errand->harmless = STEMMA_NOT_FOUND;
    subscription->session = NULL;
    subscription_release(subscription);
}

static void pack_properties(struct buffer *out, struct bytes selector, bool owned) {
    pack_map(out, (size_t)(selector.size > 0) + owned);
    if (selector.size) answer_put_text(out, "selector", selector);
    if (!owned) return;
    pack_text(out, "dead_letter");
    pack_false(out);
}

void subscription_start_queue(struct session *session, const char *path, struct bytes selector, bool owned) {
    struct buffer properties = {0};
    pack_properties(&properties, selector, owned);
    errand_plain(session, ASK_START, path, buffer_bytes(&properties))->harmless = STEMMA_EXISTS;
    buffer_free(&properties);
}

/* One that is there already keeps its messages, and its selector unless one is given, if only a blank. */
static void start_durable(struct session *session, const char *path, struct bytes selector) {
    struct buffer change = {0};
    subscription_start_queue(session, path, selector, false);
    if (!selector.data) return;
    pack_map(&change, 1);
    answer_put_text(&change, "selector", selector);
    errand_request(session, &(struct broker_request){.verb = BROKER_CONFIGURE,
                                                     .path = bytes_of(path),
                                                     .payload = buffer_bytes(&change)});
    buffer_free(&change);
}

static char *path_of_durable(struct bytes topic, struct bytes name) {
    struct buffer path = {0};
    buffer_printf(&path, "%.*s/queue:", BYTES_ARGS(topic));
    path_escape(name, &path);
    buffer_add(&path, BYTES("\0"));
    return path.data;
}

static void open_queue(struct subscription *subscription, const struct wish *wish) {
    struct session *session = subscription->session;
    struct bytes path = wish->destination.path;
    if (wish->destination.kind != ADDRESS_TOPIC) {
        subscription->path = bytes_copy(path);
    } else if (wish->durable.size) {
        subscription->topic = bytes_copy(path);
        subscription->path = path_of_durable(path, buffer_bytes(&wish->durable));
        start_durable(session, subscription->path, wish->selector);
    } else {
        struct buffer own = {0};
        buffer_printf(&own, "%s/queue:" BROKER_OWNED "%.8s.%" PRIu64, path.data, session->name,
                      subscription->consumer);
        subscription->path = own.data;
        subscription->owns_queue = true;
        subscription_start_queue(session, own.data, wish->selector, true);
    }
}

static struct subscription *find(struct session *session, struct bytes id) {
    return g_hash_table_lookup(session->subscriptions, session_key(session, id));
}

static struct subscription *find_at(struct session *session, const char *path) {
    GHashTableIter all;
    g_hash_table_iter_init(&all, session->subscriptions);
    for (void *found; g_hash_table_iter_next(&all, NULL, &found);)
        if (strcmp(((struct subscription *)found)->path, path) == 0) return found;
    return NULL;
}

/* A queue's default of 1 keeps its order, but would hang a client that acknowledges several at once. */
static uint32_t prefetch_of(const struct wish *wish) {
    bool one_by_one = wish->mode == ACK_INDIVIDUAL && wish->destination.kind == ADDRESS_QUEUE;
    return wish->prefetch || one_by_one ? wish->prefetch : BROKER_AMPLE;
}

static int subscribe(struct session *session, const struct wish *wish, bool implicit, struct error *error) {
    if (wish->destination.kind == ADDRESS_TEMPORARY) {
        if (address_make(session, &wish->destination, error)) return (int)error->code;
        struct subscription *earlier = find_at(session, wish->destination.path.data);
        if (earlier && implicit) return 0;
        if (earlier && earlier->implicit) g_hash_table_remove(session->subscriptions, earlier->id);
    }
    if (find(session, wish->id))
        return error_set(error, STEMMA_EXISTS, "the id %s is in use", quote_text(wish->id).text);
    if (g_hash_table_size(session->subscriptions) == STOMP_MOST_OPEN)
        return error_set(error, STEMMA_LIMIT, "a connection has at most %d subscriptions", STOMP_MOST_OPEN);
    struct subscription *subscription = memory_alloc(sizeof *subscription);
    *subscription = (struct subscription){.session = session,
                                          .id = bytes_copy(wish->id),
                                          .mode = wish->mode,
                                          .implicit = implicit,
                                          .consumer = ++session->stomp->last_number,
                                          .references = 1};
    g_hash_table_insert(session->subscriptions, subscription->id, subscription);
    buffer_add(&subscription->head, BYTES("MESSAGE\n"));
    frame_put(&subscription->head, session->version, BYTES("subscription"), wish->id);
    frame_put(&subscription->head, session->version, BYTES("destination"), wish->text);
    open_queue(subscription, wish);
    /* So that it gets what this client publishes next. */
    session->barrier = request_for(
        subscription, &(struct broker_request){
                          .verb = BROKER_SUBSCRIBE,
                          .selector = wish->destination.kind == ADDRESS_TOPIC ? NO_BYTES : wish->selector,
                          .count = prefetch_of(wish)});
    return 0;
}

int subscription_imply(struct session *session, struct bytes text, const struct address *destination,
                       struct error *error) {
    return subscribe(session, &(struct wish){.text = text, .id = text, .destination = *destination}, true,
                     error);
}

static int read_mode(const struct frame *frame, enum ack_mode *mode, struct error *error) {
    static const char *const names[] = {"auto", "client", "client-individual"};
    struct bytes text = FRAME_GET(frame, "ack");
    for (*mode = ACK_AUTO; text.data && !bytes_equal(text, bytes_of(names[*mode])); ++*mode)
        if (*mode == ACK_INDIVIDUAL)
            return error_set(error, STEMMA_BAD_VALUE,
                             "ack: expected auto, client or client-individual, got %s",
                             quote_text(text).text);
    return 0;
}

static int read_prefetch(const struct frame *frame, uint32_t *prefetch, struct error *error) {
    static const char *const names[] = {"prefetch", "prefetch-count", "activemq.prefetchSize"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct bytes text = frame_find(frame, bytes_of(names[i]));
        int64_t count;
        if (!text.data) continue;
        if (!frame_number(text, &count))
            return error_set(error, STEMMA_BAD_VALUE, "%s: expected a number, got %s", names[i],
                             quote_text(text).text);
        *prefetch = (uint32_t)MIN(count, MOST_PREFETCH);
    }
    return 0;
}

/* Here, so that a wrong one leaves no queue behind. */
static int read_selector(const struct frame *frame, struct bytes *text, struct error *error) {
    struct selector *selector;
    *text = FRAME_GET(frame, "selector");
    int rc = selector_compile(*text, &selector, error);
    selector_free(selector);
    return rc;
}

/* To ignore one of these would lose or misdeliver messages. */
static int refuse_options(const struct frame *frame, struct error *error) {
    static const char *const names[] = {"browser", "no-local", "activemq.noLocal"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        bool asked = false;
        if (frame_flag(frame, names[i], &asked, error)) return (int)error->code;
        if (asked) return error_set(error, STEMMA_REFUSED, "this server does not have %s:true", names[i]);
    }
    return 0;
}

/* In 1.0 the destination may stand for the id. */
static int read_id(const struct session *session, const struct frame *frame, struct bytes *id,
                   struct error *error) {
    bool by_destination = session->version == STOMP_1_0 && !FRAME_GET(frame, "id").data;
    return session_require(frame, by_destination ? "destination" : "id", id, error);
}

static int read_wish(struct session *session, const struct frame *frame, struct wish *wish,
                     struct error *error) {
    if (session_require(frame, "destination", &wish->text, error) ||
        read_id(session, frame, &wish->id, error) ||
        address_open(session, wish->text, &wish->destination, error) ||
        read_mode(frame, &wish->mode, error) || read_prefetch(frame, &wish->prefetch, error) ||
        read_selector(frame, &wish->selector, error) || refuse_options(frame, error) ||
        durable_read(session, frame, wish->id, wish->destination.kind == ADDRESS_TOPIC, &wish->durable,
                     error))
        return (int)error->code;
    if (wish->destination.kind > ADDRESS_TEMPORARY)
        return error_set(error, STEMMA_REFUSED, "%s is only for replies", quote_text(wish->text).text);
    if (wish->destination.kind == ADDRESS_TEMPORARY && wish->durable.size)
        return error_set(error, STEMMA_REFUSED, "a temporary queue cannot be durable");
    return 0;
}

int subscribe_frame(struct session *session, const struct frame *frame, struct error *error) {
    struct wish wish = {0};
    int rc = read_wish(session, frame, &wish, error);
    if (rc == 0) rc = subscribe(session, &wish, false, error);
    buffer_free(&wish.durable);
    return rc;
}

/* The topic of the durable subscription that an UNSUBSCRIBE removes, for the caller to free. */
static int topic_to_leave(struct session *session, const struct frame *frame,
                          const struct subscription *subscription, char **topic, struct error *error) {
    struct address destination;
    struct bytes text = FRAME_GET(frame, "destination");
    *topic = subscription && subscription->topic ? bytes_copy(bytes_of(subscription->topic)) : NULL;
    if (subscription || !text.data) return 0;
    int rc = session_require(frame, "destination", &text, error);
    if (rc || (rc = address_open(session, text, &destination, error))) return rc;
    if (destination.kind == ADDRESS_TOPIC) *topic = bytes_copy(destination.path);
    return 0;
}

int unsubscribe_frame(struct session *session, const struct frame *frame, struct error *error) {
    struct buffer name = {0};
    struct bytes id;
    char *topic = NULL;
    if (read_id(session, frame, &id, error)) return (int)error->code;
    struct subscription *subscription = find(session, id);
    int rc = durable_read(session, frame, id, true, &name, error);
    if (rc == 0 && name.size) rc = topic_to_leave(session, frame, subscription, &topic, error);
    if (rc == 0 && !subscription && !topic)
        rc = error_set(error, STEMMA_NOT_FOUND, "there is no subscription %s%s", quote_text(id).text,
                       name.size ? "; to remove a durable one, give its topic as the destination" : "");
    if (rc == 0 && subscription) g_hash_table_remove(session->subscriptions, subscription->id);
    if (rc == 0 && topic) {
        char *path = path_of_durable(bytes_of(topic), buffer_bytes(&name));
        session->barrier = errand_plain(session, ASK_TERMINATE, path, NO_BYTES);
        free(path);
    }
    free(topic);
    buffer_free(&name);
    return rc;
}
