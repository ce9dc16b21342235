/* What leaves for other nodes does so in the commit that holds its cause, and what has come from them is
 * struck off in the commit that holds its effect. So each message crosses exactly once. */
#include "engine/membership.h"

void traffic_send(struct engine *engine, const struct envelope *envelope) {
    envelope_pack(&engine->membership->next.envelopes, envelope);
    if (!cut_is_open(engine)) wake_signal(engine, &engine->keeper);
}

void traffic_seal(struct engine *engine) {
    struct membership *membership = engine->membership;
    struct traffic emptied = membership->sealed;
    membership->sealed = membership->next;
    membership->next = emptied;
    if (membership->sealed.envelopes.size > MOST_UNSEALED_BYTES)
        EACH_WORKER(worker, engine) worker_rouse(worker);
}

void traffic_commit(struct engine *engine, struct commit *commit, struct error *error) {
    struct membership *membership = engine->membership;
    struct traffic *traffic = &membership->sealed;
    struct packing packing = {.memos = &membership->told, .own_run = engine->run};
    struct mail mail = {.receipts = (const struct receipt *)(void *)traffic->receipts.data,
                        .receipt_count = traffic->receipts.size / sizeof(struct receipt)};
    packing_add(&packing, buffer_bytes(&traffic->ahead), true, &membership->roster);
    packing_add(&packing, buffer_bytes(&traffic->envelopes), false, &membership->roster);
    packing_finish(&packing, &mail);
    commit->mail = &mail;
    int rc = engine->options.store->commit(engine->options.store, commit, error);
    commit->mail = NULL;
    pthread_mutex_lock(&engine->lock);
    membership->messages += packing.messages;
    membership->payloads += packing.payloads;
    membership->bytes += packing.bytes;
    if (mail.parcel_count) courier_note_posting(engine);
    buffer_recycle(&traffic->envelopes);
    buffer_recycle(&traffic->ahead);
    if (rc == 0) buffer_recycle(&traffic->receipts);
    pthread_mutex_unlock(&engine->lock);
    packing_free(&packing);
    memos_trim(&membership->told);
    memos_sweep(&membership->told, &membership->roster);
}

void traffic_free(struct traffic *traffic) {
    buffer_free(&traffic->envelopes);
    buffer_free(&traffic->ahead);
    buffer_free(&traffic->receipts);
}
