/* The server's side of TLS on bytes that the caller carries. Threads: one. */
#ifndef STEMMA_API_TLS_CHANNEL_H
#define STEMMA_API_TLS_CHANNEL_H

#include "api/tls/identity.h"

struct channel;

enum channel_state {
    CHANNEL_OPEN,
    CHANNEL_ENDED, /* The client has said that it sends no more, or has broken the protocol. */
    CHANNEL_PLAIN, /* It does not speak TLS at all. From now on bytes go out as they are. */
};

struct channel *channel_new(struct identity *identity);
/* Or NULL. */
void channel_free(struct channel *channel);

/* Takes all that has come, and appends what it says. */
enum channel_state channel_receive(struct channel *channel, struct bytes sealed, struct buffer *plain);
/* Replaces the bytes with all that is to be sent now: the handshake's, themselves, and if they are the `last`
 * the notice of that. Before the handshake is over, they are lost. */
void channel_seal(struct channel *channel, struct buffer *bytes, bool last);

#endif
