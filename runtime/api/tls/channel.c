#include "api/tls/channel.h"

#include <errno.h>
#include <glib.h>

struct channel {
    gnutls_session_t session;
    struct identity *identity;
    enum channel_state state;
    bool has_heard, may_send;
    struct bytes incoming;
    struct buffer outgoing;
};

static ssize_t pull(void *context, void *room, size_t size) {
    struct channel *channel = context;
    struct bytes *incoming = &channel->incoming;
    if (incoming->size == 0) {
        gnutls_transport_set_errno(channel->session, EAGAIN);
        return -1;
    }
    size = MIN(size, incoming->size);
    memcpy(room, incoming->data, size);
    *incoming = (struct bytes){incoming->data + size, incoming->size - size};
    return (ssize_t)size;
}

static ssize_t push(void *context, const void *data, size_t size) {
    buffer_append(&((struct channel *)context)->outgoing, data, size);
    return (ssize_t)size;
}

struct channel *channel_new(struct identity *identity) {
    struct channel *channel = memory_zeroed(sizeof *channel);
    if (gnutls_init(&channel->session, GNUTLS_SERVER | GNUTLS_NONBLOCK)) memory_exhausted();
    channel->identity = identity_present(identity, channel->session);
    gnutls_handshake_set_timeout(channel->session, 0); /* The caller has a deadline. */
    gnutls_transport_set_ptr(channel->session, channel);
    gnutls_transport_set_pull_function(channel->session, pull);
    gnutls_transport_set_push_function(channel->session, push);
    return channel;
}

void channel_free(struct channel *channel) {
    if (!channel) return;
    gnutls_deinit(channel->session);
    identity_release(channel->identity);
    buffer_free(&channel->outgoing);
    free(channel);
}

/* Gives a code of GnuTLS's, or more than 0 after any progress. */
static ssize_t advance(struct channel *channel, struct buffer *plain) {
    if (!channel->may_send) {
        int rc = gnutls_handshake(channel->session);
        channel->may_send = rc == 0;
        return rc ? rc : 1;
    }
    char record[16 << 10];
    ssize_t size = gnutls_record_recv(channel->session, record, sizeof record);
    if (size > 0) buffer_append(plain, record, (size_t)size);
    return size;
}

enum channel_state channel_receive(struct channel *channel, struct bytes sealed, struct buffer *plain) {
    if (sealed.size && !channel->has_heard && !identity_is_asked_for(*sealed.data))
        channel->state = CHANNEL_PLAIN;
    channel->has_heard |= sealed.size > 0;
    channel->incoming = sealed;
    while (channel->state == CHANNEL_OPEN) {
        ssize_t rc = advance(channel, plain);
        /* It also asks for more after a record that held no data, such as a new key. */
        if (rc == GNUTLS_E_AGAIN && channel->incoming.size == 0) break;
        if (rc > 0 || rc == GNUTLS_E_AGAIN) continue;
        channel->state = CHANNEL_ENDED;
        if (rc == 0) break;
        gnutls_alert_send_appropriate(channel->session, (int)rc);
        channel->may_send = false;
    }
    channel->incoming = NO_BYTES;
    return channel->state;
}

void channel_seal(struct channel *channel, struct buffer *bytes, bool last) {
    if (channel->state == CHANNEL_PLAIN) return;
    ssize_t taken = 1;
    for (size_t at = 0; channel->may_send && at < bytes->size && taken > 0; at += (size_t)taken)
        taken = gnutls_record_send(channel->session, bytes->data + at, bytes->size - at);
    if (channel->may_send && last) {
        gnutls_bye(channel->session, GNUTLS_SHUT_WR);
        channel->may_send = false;
        channel->state = CHANNEL_ENDED;
    }
    bytes->size = 0;
    buffer_add(bytes, buffer_bytes(&channel->outgoing));
    buffer_free(&channel->outgoing);
}
