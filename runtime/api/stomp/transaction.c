/* A client's transactions are the broker's, under ids that nobody can guess. */
#include <inttypes.h>
#include <stdio.h>

#include "api/stomp/parts.h"
#include "base/quote.h"

void transaction_join(const struct session *session, const struct stomp_transaction *transaction,
                      struct broker_request *request) {
    if (!transaction) return;
    request->tx = bytes_of(transaction->id);
    request->prefix = session->grant->prefix;
}

static struct errand *request(struct session *session, const struct stomp_transaction *transaction,
                              enum broker_verb verb) {
    struct broker_request request = {.verb = verb, .wait_ms = verb == BROKER_BEGIN ? NEVER_MS : 0};
    transaction_join(session, transaction, &request);
    return errand_request(session, &request);
}

int transaction_of_frame(struct session *session, const struct frame *frame, struct stomp_transaction **found,
                         struct error *error) {
    struct bytes name = FRAME_GET(frame, "transaction");
    *found = name.data ? g_hash_table_lookup(session->transactions, session_key(session, name)) : NULL;
    if (*found || !name.data) return 0;
    return error_set(error, STEMMA_NOT_FOUND, "no transaction %s is open", quote_text(name).text);
}

int begin_frame(struct session *session, const struct frame *frame, struct error *error) {
    struct bytes name;
    if (grant_check_role(session->grant, ROLE_MESSAGE, error) ||
        session_require(frame, "transaction", &name, error))
        return (int)error->code;
    if (g_hash_table_contains(session->transactions, session_key(session, name)))
        return error_set(error, STEMMA_EXISTS, "the transaction %s is open already", quote_text(name).text);
    if (g_hash_table_size(session->transactions) == STOMP_MOST_OPEN)
        return error_set(error, STEMMA_LIMIT, "a connection has at most %d open transactions",
                         STOMP_MOST_OPEN);
    struct stomp_transaction *transaction = memory_zeroed(sizeof *transaction);
    snprintf(transaction->id, sizeof transaction->id, "%s%" PRIu64, session->transaction_prefix,
             ++session->stomp->last_number);
    g_hash_table_insert(session->transactions, bytes_copy(name), transaction);
    request(session, transaction, BROKER_BEGIN);
    return 0;
}

static int conclude(struct session *session, const struct frame *frame, enum broker_verb verb,
                    struct error *error) {
    struct stomp_transaction *transaction;
    struct bytes name;
    if (session_require(frame, "transaction", &name, error) ||
        transaction_of_frame(session, frame, &transaction, error))
        return (int)error->code;
    /* Or a later frame, which goes straight to its queue, could overtake it. */
    session->barrier = request(session, transaction, verb);
    held_settle(session, transaction, verb == BROKER_COMMIT);
    g_hash_table_remove(session->transactions, session_key(session, name));
    return 0;
}

int commit_frame(struct session *session, const struct frame *frame, struct error *error) {
    return conclude(session, frame, BROKER_COMMIT, error);
}

int abort_frame(struct session *session, const struct frame *frame, struct error *error) {
    return conclude(session, frame, BROKER_ABORT, error);
}

void transaction_abort_all(struct session *session) {
    GHashTableIter all;
    g_hash_table_iter_init(&all, session->transactions);
    for (void *transaction; g_hash_table_iter_next(&all, NULL, &transaction);)
        request(session, transaction, BROKER_ABORT)->harmless = STEMMA_NOT_FOUND;
}
