/* `peek` and `redeliver` go through the backlog, over as many turns as that takes. */
#include <inttypes.h>

#include "base/pack.h"
#include "broker/queue.h"

struct job {
    struct link link;
    struct message *ask;
    struct selector *selector;
    uint64_t cursor, last; /* The ids that are left. */
    uint64_t count, most;
    struct buffer answer;
};

static bool peeks(const struct job *job) { return job->ask->item.kind == MESSAGE_BROKER; }
static bool is_full(const struct job *job) {
    return job->count == job->most || job->answer.size >= QUEUE_ANSWER_BYTES;
}

/* True if the letter has left the queue. */
static bool visit(struct queue *queue, struct job *job, const struct letter *letter, uint32_t attempts) {
    if (peeks(job)) {
        dispatch_pack(queue, letter, attempts + 1, &job->answer);
        job->count++;
        return false;
    }
    if (!letter_revive(&queue->at, letter)) return false;
    job->count++;
    intake_finish(queue, letter, NO_BYTES);
    return true;
}

static void visit_loans(struct queue *queue, struct job *job) {
    for (GList *list = loan_list(queue, false); list; list = g_list_delete_link(list, list)) {
        struct loan *loan = list->data;
        struct letter letter = loan_letter(loan);
        if (is_full(job) || loan->id < job->cursor || loan->id > job->last) continue;
        if (selector_match(job->selector, letter.headers) && visit(queue, job, &letter, loan->attempt))
            loan_drop(queue, loan);
    }
}

void job_begin(struct queue *queue, struct message *ask) {
    struct broker_request request = broker_request_of(ask);
    struct job job = {.ask = ask, .last = queue->at.instance->next_id, .most = UINT64_MAX};
    struct error error;
    if (selector_compile(request.selector, &job.selector, &error)) {
        broker_refuse(queue->at.core, queue->at.instance, ask, &error);
        return;
    }
    if (peeks(&job)) job.most = MAX(request.count, 1);
    if (!peeks(&job) && ask->number) job.cursor = job.last = ask->number;
    visit_loans(queue, &job);
    struct job *kept = memory_alloc(sizeof *kept);
    *kept = job;
    ring_append(&queue->jobs, &kept->link);
    queue_keep_ask(queue, ask);
}

/* Gives its ask, which is still kept. */
static struct message *free_job(struct queue *queue, struct job *job) {
    struct message *ask = job->ask;
    ring_remove(&queue->jobs, &job->link);
    selector_free(job->selector);
    buffer_free(&job->answer);
    free(job);
    return ask;
}

/* False if it has to go on in another turn. */
static bool advance(struct queue *queue, struct job *job) {
    for (struct letter letter; !is_full(job) && job->cursor <= job->last; job->cursor++) {
        enum found found = backlog_seek(queue, &job->cursor, job->selector, ANY_NODE, &letter);
        if (found != FOUND || letter.id > job->last) return found != FOUND_LATER;
        if (!intake_is_stale(queue, &letter) && visit(queue, job, &letter, 0)) backlog_remove(queue, &letter);
    }
    return true;
}

static void conclude(struct queue *queue, struct job *job) {
    struct core *core = queue->at.core;
    struct instance *instance = queue->at.instance;
    bool missed = !peeks(job) && job->ask->number && !job->count;
    if (!peeks(job)) pack_uint64(&job->answer, job->count);
    if (!missed) post_reply(core, instance, job->ask, MESSAGE_OK, buffer_bytes(&job->answer));
    struct message *ask = queue_release_ask(queue, free_job(queue, job));
    if (missed)
        post_refusal(core, instance, ask, STEMMA_NOT_FOUND, "no dead letter %" PRIu64 " waits in %.*s",
                     ask->number, BYTES_ARGS(instance_path(instance)));
    if (!missed) message_free(&core->places, ask);
}

void job_run_all(struct queue *queue) {
    for (struct link *link = queue->jobs, *next; link; link = next) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        next = ring_after(queue->jobs, link);
        if (advance(queue, job)) conclude(queue, job);
    }
}

void job_close_all(struct queue *queue, bool ending) {
    while (queue->jobs) {
        struct message *ask = free_job(queue, CONTAINER_OF(queue->jobs, struct job, link));
        queue_abandon_ask(queue, ask, ending);
    }
}

void job_purge(struct queue *queue, struct message *ask) {
    static const char why[] = "the message was purged from its queue";
    struct core *core = queue->at.core;
    struct instance *instance = queue->at.instance;
    int64_t depth = queue->depth;
    for (GList *list = loan_list(queue, false); list; list = g_list_delete_link(list, list)) {
        struct letter letter = loan_letter(list->data);
        intake_forget(queue, &letter, why);
        loan_drop(queue, list->data);
    }
    backlog_purge(queue);
    EACH_ITEM(struct message, kept, instance, LIST_KEPT) {
        if (holding_is(kept, HOLDING_PRODUCER)) {
            item_drop(core, instance, &kept->item);
        } else if (kept->item.kind == MESSAGE_CALL && !loan_find(queue, kept->number)) {
            item_remove(core, instance, &kept->item);
            post_refusal(core, instance, kept, STEMMA_ENDED, "%s", why);
        }
    }
    queue->producers = 0;
    queue->at.totals[TOTAL_DISCARDED] += (uint64_t)(depth - queue->depth);
    destination_use(&queue->at);
    buffer_recycle(&queue->at.scratch);
    pack_int64(&queue->at.scratch, depth - queue->depth);
    broker_answer(core, instance, ask, buffer_bytes(&queue->at.scratch));
}
