/* Stands in for effects/http/fetcher.c: a server that logs each request, and whose answer is sometimes lost.
 */
#include "api/answer.h"
#include "effects/http/fetcher.h"
#include "server.h"

enum { MOST_DELAY_US = 300 * MS, LOST_ODDS = 5 };

/* Never freed, as its tries may outlast it. */
struct fetcher {
    const struct effects *effects;
    bool closed;
    unsigned answering;
};

struct attempt {
    struct fetcher *fetcher;
    struct errand *errand;
};

static void log_request(const struct envelope *request) {
    struct buffer entry = {0};
    pack_map(&entry, 3);
    answer_put_text(&entry, "path", request->to);
    answer_put_text(&entry, "key", request->name);
    pack_text(&entry, "request");
    buffer_add(&entry, request->payload);
    server_log(buffer_bytes(&entry));
    buffer_free(&entry);
}

static void *make_try(void *context) {
    struct attempt *attempt = context;
    struct fetcher *fetcher = attempt->fetcher;
    log_request(&attempt->errand->envelope);
    sim_sleep(sim_below(MOST_DELAY_US));
    if (fetcher->closed) return NULL;
    struct buffer value = {0};
    bool lost = sim_one_in(LOST_ODDS);
    if (lost) error_pack(&value, &(struct error){STEMMA_UNKNOWN_OUTCOME, "the answer is lost"}, 0);
    if (!lost) pack_map(&value, 0);
    struct envelope answer = {.kind = MESSAGE_FETCHED,
                              .flags = lost ? MESSAGE_TRY_AGAIN : MESSAGE_OK,
                              .number = lost ? 0 : 200,
                              .payload = buffer_bytes(&value)};
    fetcher->answering++;
    errand_answer(fetcher->effects, attempt->errand, &answer, false);
    fetcher->answering--;
    buffer_free(&value);
    return NULL;
}

bool fetcher_take(struct fetcher *fetcher, struct errand *errand) {
    if (errand->envelope.number != FETCH_SEND) {
        free(errand);
        return true;
    }
    struct attempt *attempt = memory_alloc(sizeof *attempt);
    *attempt = (struct attempt){fetcher, errand};
    sim_spawn(sim_host(), make_try, attempt);
    return true;
}

void fetcher_set_off(struct fetcher *fetcher) { (void)fetcher; }
void fetcher_attend(struct fetcher *fetcher) { (void)fetcher; }

struct fetcher *fetcher_open(const struct effects *effects) {
    struct fetcher *fetcher = memory_alloc(sizeof *fetcher);
    *fetcher = (struct fetcher){.effects = effects};
    return fetcher;
}

void fetcher_close(struct fetcher *fetcher) {
    for (fetcher->closed = true; fetcher->answering;) sim_sleep(MS);
}
