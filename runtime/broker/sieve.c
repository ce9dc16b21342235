/* Consumers with the same selector share a sieve, and the latest few outlast theirs, so that neither a take
 * nor a restart reads the backlog again. */
#include "base/hash.h"
#include "broker/queue.h"

enum { MOST_SPARE = 64, UNSTORED_LETTERS = 4096 };

void sieve_forget_nodes(struct sieve *sieve) { g_clear_pointer(&sieve->local_cursors, g_hash_table_destroy); }

void sieve_free(void *pointer) {
    struct sieve *sieve = pointer;
    sieve_forget_nodes(sieve);
    selector_free(sieve->selector);
    buffer_free(&sieve->text);
    free(sieve);
}

int sieve_hold(struct queue *queue, struct bytes text, struct sieve **held, struct error *error) {
    uint64_t key = hash_bytes(text);
    struct sieve *sieve = text.size ? g_hash_table_lookup(queue->sieves, &key) : &queue->everything;
    if (!sieve) {
        struct selector *selector;
        if (selector_compile(text, &selector, error)) return (int)error->code;
        sieve = memory_alloc(sizeof *sieve);
        *sieve = (struct sieve){.key = key, .selector = selector};
        buffer_add(&sieve->text, text);
        g_hash_table_insert(queue->sieves, &sieve->key, sieve);
    }
    if (sieve->spare.next) {
        ring_remove(&queue->spare_sieves, &sieve->spare);
        queue->spare_count--;
    }
    sieve->users++;
    *held = sieve;
    return 0;
}

static void make_spare(struct queue *queue, struct sieve *sieve) {
    ring_append(&queue->spare_sieves, &sieve->spare);
    queue->spare_count++;
}

void sieve_release(struct queue *queue, struct sieve *sieve) {
    if (--sieve->users || sieve == &queue->everything) return;
    make_spare(queue, sieve);
    for (; queue->spare_count > MOST_SPARE; queue->spare_count--) {
        uint64_t key = CONTAINER_OF(ring_shift(&queue->spare_sieves), struct sieve, spare)->key;
        holding_drop(queue->at.core, queue->at.instance, HOLDING_SIEVE, key);
        g_hash_table_remove(queue->sieves, &key);
    }
}

void sieve_restore(struct queue *queue, const struct message *kept) {
    struct sieve *sieve;
    struct error unused; /* It has compiled before. */
    if (sieve_hold(queue, message_payload(kept), &sieve, &unused)) return;
    sieve->cursor = sieve->stored_cursor = kept->number;
    if (--sieve->users == 0) make_spare(queue, sieve);
}

enum found sieve_seek(struct queue *queue, struct sieve *sieve, struct letter *letter) {
    enum found found = backlog_seek(queue, &sieve->cursor, sieve->selector, ANY_NODE, letter);
    if (sieve == &queue->everything || queue->backlog < UNSTORED_LETTERS ||
        sieve->cursor - sieve->stored_cursor < UNSTORED_LETTERS)
        return found;
    struct core *core = queue->at.core;
    holding_drop(core, queue->at.instance, HOLDING_SIEVE, sieve->key);
    holding_add(core, queue->at.instance, HOLDING_SIEVE, sieve->key, buffer_bytes(&sieve->text))->number =
        sieve->stored_cursor = sieve->cursor;
    return found;
}

enum found sieve_seek_local(struct queue *queue, struct sieve *sieve, uint64_t node, struct letter *letter) {
    if (node == ANY_NODE) return sieve_seek(queue, sieve, letter);
    if (sieve->layout != queue->layout) sieve_forget_nodes(sieve);
    sieve->layout = queue->layout;
    if (!sieve->local_cursors)
        sieve->local_cursors = g_hash_table_new_full(g_int64_hash, g_int64_equal, free, NULL);
    struct local {
        uint64_t node, cursor;
    } *local = g_hash_table_lookup(sieve->local_cursors, &node);
    if (!local) {
        local = memory_alloc(sizeof *local);
        *local = (struct local){node, sieve->cursor};
        g_hash_table_add(sieve->local_cursors, local);
    }
    return backlog_seek(queue, &local->cursor, sieve->selector, node, letter);
}
