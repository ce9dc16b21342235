/* How clients ask for a durable subscription. ActiveMQ's and Artemis's give it a name, which belongs to their
 * client-id. RabbitMQ's say durable:true, and name it by x-queue-name or else by the subscription's id. */
#include "api/stomp/parts.h"
#include "base/quote.h"

/* The second is how ActiveMQ first spelt it. */
static const char *const name_headers[] = {"activemq.subscriptionName", "activemq.subcriptionName",
                                           "durable-subscription-name", "durable-subscriber-name"};

int durable_read(const struct session *session, const struct frame *frame, struct bytes id, bool on_topic,
                 struct buffer *name, struct error *error) {
    struct bytes given = {0}, queue_name = FRAME_GET(frame, "x-queue-name");
    bool durable = false, persistent = false, auto_delete = false;
    for (size_t i = 0; i < COUNT_OF(name_headers) && !given.data; i++)
        given = frame_find(frame, bytes_of(name_headers[i]));
    if (frame_flag(frame, "durable", &durable, error) ||
        frame_flag(frame, "persistent", &persistent, error) ||
        frame_flag(frame, "auto-delete", &auto_delete, error))
        return (int)error->code;
    if (!given.data && !durable && !persistent) return 0;
    if (auto_delete) return error_set(error, STEMMA_REFUSED, "what is durable cannot have auto-delete:true");
    if (given.data && !on_topic)
        return error_set(error, STEMMA_REFUSED, "only a topic has durable subscriptions by name");
    struct bytes own = given.data ? given : queue_name.data ? queue_name : id;
    if (own.size == 0 || own.size > LIMITS_NAME_BYTES || own.data[0] == BROKER_OWNED[0])
        return error_set(
            error, STEMMA_BAD_VALUE,
            "a durable subscription's name has 1 to %d bytes, and does not begin with %s; got %s",
            LIMITS_NAME_BYTES, BROKER_OWNED, quote_text(own).text);
    if (given.data && session->client_id) buffer_printf(name, "%s.", session->client_id);
    buffer_add(name, own);
    return 0;
}
