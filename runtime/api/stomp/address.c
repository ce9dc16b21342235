/* STOMP's destinations, and the paths that they stand for. A path itself, such as /queue:letters, is one too.
 */
#include "api/stomp/parts.h"
#include "base/path.h"
#include "base/quote.h"

#define CALLER "/reply/"
#define TEMPORARY "/temp-queue/"
#define OWNED_PATH "/queue:" BROKER_OWNED

static const struct {
    const char *destination, *path;
} forms[] = {{"/reply-queue/", OWNED_PATH}, {"/queue/", "/queue:"}, {"/topic/", "/topic:"}};

/* Only if something is left after it. */
static bool skip_prefix(struct bytes *text, const char *prefix) {
    return text->size > strlen(prefix) && frame_take(text, prefix);
}

static bool skip_number(struct bytes *text, uint64_t *number) {
    return frame_take_number(text, number) && frame_take(text, "-");
}

void address_of_caller(const char *path, struct broker_receipt receipt, struct buffer *out) {
    buffer_add(out, BYTES(CALLER));
    const uint64_t numbers[] = {receipt.life, receipt.id, receipt.attempt};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        frame_add_number(out, numbers[i]);
        buffer_add(out, BYTES("-"));
    }
    buffer_add(out, bytes_of(path));
}

static bool skip_caller(struct bytes *text, struct broker_receipt *receipt) {
    uint64_t attempt = 0;
    bool found = skip_prefix(text, CALLER) && skip_number(text, &receipt->life) &&
                 skip_number(text, &receipt->id) && skip_number(text, &attempt);
    receipt->attempt = (uint32_t)attempt;
    return found;
}

void address_of_path(struct bytes path, struct buffer *out) {
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct bytes id = path;
        if (!skip_prefix(&id, forms[i].path) || memchr(id.data, '/', id.size)) continue;
        size_t start = out->size;
        buffer_add(out, bytes_of(forms[i].destination));
        if (path_parse(path, 1, out, &(struct error){0})) { /* Only a true path can be unescaped. */
            out->size = start;
            break;
        }
        out->size = start + strlen(forms[i].destination);
        path_unescape(id, out);
        return;
    }
    buffer_add(out, path);
}

/* Appends the path, if the text has one of STOMP's own forms. */
static bool translate(const struct session *session, struct bytes text, struct buffer *path) {
    bool known = skip_prefix(&text, TEMPORARY);
    if (known) buffer_printf(path, OWNED_PATH "%s.", session->name);
    for (size_t i = 0; !known && i < COUNT_OF(forms); i++)
        if ((known = skip_prefix(&text, forms[i].destination))) buffer_add(path, bytes_of(forms[i].path));
    if (known) path_escape(text, path);
    return known;
}

static bool classify(const struct session *session, struct bytes path, enum address_kind *kind) {
    struct bytes process = path_process(path), id = path_id(path);
    bool is_topic = bytes_equal(process, BYTES("topic"));
    *kind = is_topic ? ADDRESS_TOPIC : ADDRESS_QUEUE;
    /* Only a random name earns a temporary queue's freedom from the token's prefix. */
    if (skip_prefix(&path, OWNED_PATH) && strspn(path.data, "0123456789abcdef") == sizeof session->name - 1)
        *kind = skip_prefix(&path, session->name) ? ADDRESS_TEMPORARY : ADDRESS_FOREIGN;
    return id.size && (is_topic || bytes_equal(process, BYTES("queue")));
}

int address_read(struct session *session, struct bytes text, struct address *destination,
                 struct error *error) {
    struct stomp *stomp = session->stomp;
    struct buffer *path = &stomp->path;
    struct bytes rest = text;
    path->size = 0;
    bool to_caller = skip_caller(&rest, &destination->receipt);
    bool valid =
        (!to_caller && translate(session, text, path)) ||
        path_parse(to_caller ? rest : text, stomp->node->settings.limits.path_segments, path, error) == 0;
    *buffer_reserve(path, 1) = '\0';
    destination->path = buffer_bytes(path);
    if (!valid || !classify(session, destination->path, &destination->kind))
        return error_set(error, STEMMA_BAD_VALUE,
                         "%s is no destination; write /queue/NAME, /topic/NAME or /temp-queue/NAME",
                         quote_text(text).text);
    if (to_caller) destination->kind = ADDRESS_CALLER;
    return 0;
}

int address_open(struct session *session, struct bytes text, struct address *destination,
                 struct error *error) {
    if (grant_check_role(session->grant, ROLE_MESSAGE, error) ||
        address_read(session, text, destination, error))
        return (int)error->code;
    /* Knowing a temporary queue's name is the right to reply to it. */
    if (destination->kind == ADDRESS_TEMPORARY || destination->kind == ADDRESS_FOREIGN) return 0;
    return grant_check_path(session->grant, destination->path, error);
}

int address_make(struct session *session, const struct address *destination, struct error *error) {
    if (g_hash_table_contains(session->temporaries, destination->path.data)) return 0;
    if (g_hash_table_size(session->temporaries) == STOMP_MOST_OPEN)
        return error_set(error, STEMMA_LIMIT, "a connection has at most %d temporary queues",
                         STOMP_MOST_OPEN);
    g_hash_table_add(session->temporaries, bytes_copy(destination->path));
    subscription_start_queue(session, destination->path.data, NO_BYTES, true);
    return 0;
}
