/* A STOMP load for any broker on loopback: load PORT LOGIN PASSCODE QUEUES MESSAGES WINDOW BYTES
 * Each queue has one producer, with at most WINDOW persistent messages that await their receipts, and one
 * consumer, which acknowledges each. Prints messages a second, then the share of a core that it used itself.
 * It fails unless every message arrives once, whole and in order. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BUFFER_BYTES = 4 << 20, MOST_QUEUES = 64, MOST_BODY_BYTES = 1 << 20, SILENCE_MS = 60000 };

struct peer {
    int socket, queue;
    bool consumes;
    long sent, receipts, messages;
    size_t in_size, out_size;
    char in[BUFFER_BYTES + 1], out[BUFFER_BYTES];
};

static long message_count, window, body_bytes;
static char filler[MOST_BODY_BYTES];

__attribute__((format(printf, 2, 3))) static void put(struct peer *peer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t room = BUFFER_BYTES - peer->out_size;
    size_t size = (size_t)vsnprintf(peer->out + peer->out_size, room, format, arguments) + 1;
    va_end(arguments);
    if (size > room) errx(1, "the broker does not read");
    peer->out_size += size; /* With the NUL, which ends a frame. */
}

static void produce(struct peer *peer) {
    while (peer->sent < message_count && peer->sent - peer->receipts < window &&
           peer->out_size < BUFFER_BYTES / 2) {
        put(peer,
            "SEND\ndestination:/queue/"
            "load-%d-%d\npersistent:true\nreceipt:%ld\ncontent-length:%ld\n\n#%09ld%s",
            getpid(), peer->queue, peer->sent, body_bytes, peer->sent, filler);
        peer->sent++;
    }
}

static void consume(struct peer *peer, const char *frame) {
    const char *ack = strstr(frame, "\nack:"), *body = strstr(frame, "\n\n#");
    if (!ack || !body || strtol(body + 3, NULL, 10) != peer->messages ||
        strlen(body + 2) != (size_t)body_bytes)
        errx(1, "expected message %ld, got: %.400s", peer->messages, frame);
    ack += strlen("\nack:");
    put(peer, "ACK\nid:%.*s\n%s\n", (int)strcspn(ack, "\n"), ack,
        ++peer->messages == message_count ? "receipt:last\n" : "");
}

static void receive(struct peer *peer) {
    ssize_t got = recv(peer->socket, peer->in + peer->in_size, BUFFER_BYTES - peer->in_size, 0);
    if (got <= 0) errx(1, "the broker closed a connection");
    char *at = peer->in, *end = at + peer->in_size + got;
    for (char *stop; (stop = memchr(at, 0, (size_t)(end - at))); at = stop + 1) {
        at += strspn(at, "\n");
        if (*at == 'M')
            consume(peer, at);
        else if (*at == 'R')
            peer->receipts++;
        else if (*at != 'C')
            errx(1, "%s", at);
    }
    peer->in_size = (size_t)(end - at);
    memmove(peer->in, at, peer->in_size);
}

static void flush(struct peer *peer) {
    if (peer->out_size == 0) return;
    ssize_t sent = send(peer->socket, peer->out, peer->out_size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) err(1, "send");
    if (sent > 0) memmove(peer->out, peer->out + sent, peer->out_size -= (size_t)sent);
}

static void join(struct peer *peer, int port, const char *login, const char *passcode) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    peer->socket = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(peer->socket, (struct sockaddr *)&address, sizeof address)) err(1, "port %d", port);
    setsockopt(peer->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    put(peer, "CONNECT\naccept-version:1.2\nhost:/\nlogin:%s\npasscode:%s\n\n", login, passcode);
    flush(peer);
    receive(peer);
    if (!peer->consumes) return;
    put(peer,
        "SUBSCRIBE\nid:1\ndestination:/queue/"
        "load-%d-%d\nack:client-individual\nprefetch-count:%ld\nreceipt:in\n\n",
        getpid(), peer->queue, window);
    flush(peer);
    while (!peer->receipts) receive(peer);
    peer->receipts = 0;
}

/* False once all is done. */
static bool turn(struct peer *peers, int count) {
    struct pollfd polls[2 * MOST_QUEUES];
    bool busy = false;
    for (int i = 0; i < count; i++) {
        struct peer *peer = &peers[i];
        if (!peer->consumes) produce(peer);
        flush(peer);
        polls[i] = (struct pollfd){peer->socket, POLLIN | (peer->out_size ? POLLOUT : 0), 0};
        busy |= peer->receipts < (peer->consumes ? 1 : message_count);
    }
    if (busy && poll(polls, (nfds_t)count, SILENCE_MS) <= 0) errx(1, "the broker has gone silent");
    for (int i = 0; i < count; i++)
        if (polls[i].revents & ~POLLOUT) receive(&peers[i]);
    return busy;
}

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static long number(const char *text, long least, long most) {
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < least || value > most) errx(2, "%s is not from %ld to %ld", text, least, most);
    return value;
}

int main(int argc, char **argv) {
    if (argc != 8) errx(2, "usage: load PORT LOGIN PASSCODE QUEUES MESSAGES WINDOW BYTES");
    int port = (int)number(argv[1], 1, 65535), queues = (int)number(argv[4], 1, MOST_QUEUES);
    message_count = number(argv[5], queues, 999999999) / queues;
    window = number(argv[6], 1, 10000);
    body_bytes = number(argv[7], 10, MOST_BODY_BYTES);
    memset(filler, 'x', (size_t)body_bytes - 10);
    static struct peer peers[2 * MOST_QUEUES];
    for (int i = 0; i < 2 * queues; i++) {
        peers[i].queue = i / 2;
        peers[i].consumes = i % 2 == 0;
        join(&peers[i], port, argv[2], argv[3]);
    }
    double began = seconds(CLOCK_MONOTONIC), used = seconds(CLOCK_PROCESS_CPUTIME_ID);
    while (turn(peers, 2 * queues)) continue;
    double taken = seconds(CLOCK_MONOTONIC) - began;
    printf("%.0f %.2f\n", (double)(message_count * queues) / taken,
           (seconds(CLOCK_PROCESS_CPUTIME_ID) - used) / taken);
    return 0;
}
