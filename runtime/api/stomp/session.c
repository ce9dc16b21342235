/* A client's frames, from CONNECT to its end. */
#include <inttypes.h>

#include "api/stomp/parts.h"
#include "api/tokens.h"
#include "base/quote.h"

enum {
    LEAST_BEAT_MS = 100,
    MOST_BEAT_MS = 86400000,
    BEAT_MARGIN_MS = 1000,
    MOST_NAME_BYTES = 4096, /* Of what a session keeps: ids, and names of transactions. */
};

static const char *const version_names[] = {"1.0", "1.1", "1.2"};

int session_require(const struct frame *frame, const char *name, struct bytes *value, struct error *error) {
    *value = frame_find(frame, bytes_of(name));
    if (value->size > MOST_NAME_BYTES)
        return error_set(error, STEMMA_LIMIT, "the header %s is over %d bytes", name, MOST_NAME_BYTES);
    return value->data ? 0 : error_set(error, STEMMA_BAD_VALUE, "the header %s is missing", name);
}

const char *session_key(struct session *session, struct bytes name) {
    struct buffer *text = &session->stomp->text;
    text->size = 0;
    buffer_add(text, name);
    buffer_add(text, BYTES("\0"));
    return text->data;
}

void session_end(struct session *session, const struct error *error) {
    if (session->phase > PHASE_OPEN) return;
    session->phase = PHASE_ENDING;
    session->deadline_ms = uv_now(session->stomp->loop) + (uint64_t)session->stomp->options.client_timeout_ms;
    transaction_abort_all(session);
    g_hash_table_remove_all(session->subscriptions);
    GHashTableIter all;
    g_hash_table_iter_init(&all, session->temporaries);
    for (void *path; g_hash_table_iter_next(&all, &path, NULL);)
        errand_plain(session, ASK_TERMINATE, path, NO_BYTES)->harmless = STEMMA_NOT_FOUND;
    if (error) errand_mark(session, error);
    stomp_schedule(session);
}

static const struct grant *grant_of(const struct session *session) {
    const struct stomp *stomp = session->stomp;
    return tokens_admit(stomp->node->tokens, stomp->options.token, bytes_of(session->secret));
}

bool session_check_token(struct session *session) {
    if (!session->grant || grant_of(session)) return true;
    session_end(session, &(struct error){STEMMA_REFUSED, "the token was revoked"});
    return false;
}

static int agree_on_version(struct session *session, const struct frame *frame, struct error *error) {
    struct bytes list = FRAME_GET(frame, "accept-version");
    bool agreed = !list.data;
    while (list.size) {
        struct bytes item = frame_trim(bytes_cut(&list, ','));
        for (enum stomp_version version = session->version; version <= STOMP_1_2; version++) {
            if (!bytes_equal(item, bytes_of(version_names[version]))) continue;
            session->version = version;
            agreed = true;
        }
    }
    return agreed ? 0 : error_set(error, STEMMA_BAD_VALUE, "this server speaks STOMP 1.0, 1.1 and 1.2");
}

static uint64_t beat_period(int64_t asked_ms) {
    return asked_ms ? (uint64_t)CLAMP(asked_ms, LEAST_BEAT_MS, MOST_BEAT_MS) : 0;
}

static int agree_on_beats(struct session *session, const struct frame *frame, uint64_t *theirs_ms,
                          struct error *error) {
    struct bytes whole = FRAME_GET(frame, "heart-beat"), rest = whole;
    int64_t gives_ms = 0, wants_ms = 0;
    if (whole.data &&
        !(frame_number(frame_trim(bytes_cut(&rest, ',')), &gives_ms) && frame_number(rest, &wants_ms)))
        return error_set(error, STEMMA_BAD_VALUE, "heart-beat: expected two numbers of milliseconds, got %s",
                         quote_text(whole).text);
    if (session->version == STOMP_1_0) return 0;
    session->beat_ms = beat_period(wants_ms);
    *theirs_ms = beat_period(gives_ms);
    if (gives_ms) session->silence_ms = 2 * MAX((uint64_t)gives_ms, *theirs_ms) + BEAT_MARGIN_MS;
    return 0;
}

static int connect_frame(struct session *session, const struct frame *frame, struct error *error) {
    struct bytes secret = FRAME_GET(frame, "passcode"), client_id = FRAME_GET(frame, "client-id");
    struct token_secret random;
    uint64_t theirs_ms = 0;
    if (agree_on_version(session, frame, error) || agree_on_beats(session, frame, &theirs_ms, error) ||
        tokens_random_secret(&random, error))
        return (int)error->code;
    if (!secret.size) return error_set(error, STEMMA_REFUSED, "a token is missing; send it as the passcode");
    session->secret = bytes_copy(secret);
    session->grant = grant_of(session);
    if (!session->grant) return error_set(error, STEMMA_REFUSED, "the token is wrong, or was revoked");
    if (client_id.size) session->client_id = bytes_copy(client_id);
    const char *digits = random.text + strlen(TOKENS_PREFIX);
    g_strlcpy(session->name, digits, sizeof session->name);
    g_strlcpy(session->transaction_prefix, digits + strlen(session->name),
              sizeof session->transaction_prefix);
    session->phase = PHASE_OPEN;
    stomp_enlist(session, &session->stomp->known);
    wire_set_pace(session);
    buffer_printf(&session->out,
                  "CONNECTED\nversion:%s\nserver:Stemma/" STEMMA_VERSION "\nsession:%" PRIu64
                  "\nheart-beat:%" PRIu64 ",%" PRIu64 "\n",
                  version_names[session->version], session->number, session->beat_ms, theirs_ms);
    frame_finish(&session->out, NO_BYTES);
    return 0;
}

static int disconnect_frame(struct session *session, const struct frame *frame, struct error *error) {
    (void)frame, (void)error;
    session_end(session, NULL);
    return 0;
}

static int dispatch(struct session *session, const struct frame *frame, struct error *error) {
    static const struct {
        const char *name;
        frame_handler *run;
    } commands[] = {{"SEND", send_frame},
                    {"ACK", ack_frame},
                    {"NACK", nack_frame},
                    {"BEGIN", begin_frame},
                    {"COMMIT", commit_frame},
                    {"ABORT", abort_frame},
                    {"SUBSCRIBE", subscribe_frame},
                    {"UNSUBSCRIBE", unsubscribe_frame},
                    {"CONNECT", connect_frame},
                    {"STOMP", connect_frame},
                    {"DISCONNECT", disconnect_frame}};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        frame_handler *run = commands[i].run;
        if (!bytes_equal(frame->command, bytes_of(commands[i].name))) continue;
        int rc = 0;
        if ((run == connect_frame) != (session->phase == PHASE_GREETING))
            rc = error_set(error, STEMMA_BAD_VALUE, "CONNECT comes first, and only once");
        else if (frame->body.size && run != send_frame && frame->body.data[strspn(frame->body.data, "\r\n")])
            rc = error_set(error, STEMMA_BAD_VALUE, "only SEND has a body");
        return rc || run(session, frame, error) ? error_prefix(error, "%s", commands[i].name) : 0;
    }
    return error_set(error, STEMMA_BAD_VALUE, "%s is no command of STOMP", quote_text(frame->command).text);
}

void session_run(struct session *session, char *input) {
    struct frame frame;
    struct error error;
    bool greets = session->phase == PHASE_GREETING;
    session->latest = NULL;
    /* Until a version is agreed, that is 1.0, which has no escapes; nor does CONNECT. */
    int rc = frame_read(&frame, input, &session->progress, session->version, &error);
    if (rc || dispatch(session, &frame, &error))
        session_end(session, &error);
    else if (greets)
        return;
    struct bytes receipt = FRAME_GET(&frame, "receipt");
    if (!receipt.data) return;
    struct errand *errand = session->latest ? session->latest : errand_mark(session, NULL);
    errand->receipt = bytes_copy(receipt);
    errand_weigh(errand, receipt.size);
}
