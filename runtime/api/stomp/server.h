/* A node's queues and topics over STOMP, on a libuv loop. Threads: the loop's. */
#ifndef STEMMA_API_STOMP_SERVER_H
#define STEMMA_API_STOMP_SERVER_H

#include "api/http/server.h"

struct stomp;

/* Takes `socket`, which is listening. Of the options it uses the token, TLS, the number of connections,
 * the client timeout and the stop timeout. */
struct stomp *stomp_open(uv_loop_t *loop, struct node *node, int socket,
                         const struct server_options *options);
/* Ends every connection with an ERROR, after the receipts that come within the stop timeout. Then it leaves
 * the loop. Free it once that has run out and the node is closed, which answers its last asks. */
void stomp_stop(struct stomp *stomp);
void stomp_free(struct stomp *stomp);

#endif
