#include "effects/http/lines.h"

enum { DEFAULT_PER_HOST = 64 };

struct host {
    char *name;
    unsigned taken;
    struct link *line;
};

/* It has an errand, which takes much less memory than an exchange. */
struct waiter {
    struct link link, **ring; /* In none while it has a place and waits for FETCH_GO. */
    struct errand *errand;
    struct host *host;
    bool needs_leave;
};

static void free_host(void *host) {
    g_free(((struct host *)host)->name);
    free(host);
}

static void free_waiter(void *waiter) {
    free(((struct waiter *)waiter)->errand);
    free(waiter);
}

void lines_open(struct lines *lines, const struct effects *effects) {
    *lines = (struct lines){.effects = effects,
                            .hosts = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_host),
                            .waiters = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_waiter)};
}

void lines_close(struct lines *lines) {
    g_hash_table_unref(lines->waiters);
    g_hash_table_unref(lines->hosts);
}

static void move(struct waiter *waiter, struct link **ring) { ring_move(&waiter->ring, ring, &waiter->link); }

static void tell(const struct lines *lines, const struct waiter *waiter, uint32_t flags, uint64_t news) {
    errand_answer(lines->effects, waiter->errand,
                  &(struct envelope){.kind = MESSAGE_FETCHED, .flags = flags, .number = news}, false);
}

static struct host *find_host(const struct lines *lines, const char *name, const char *port) {
    char *whole = g_strjoin(":", name ? name : "", port, NULL);
    struct host *host = g_hash_table_lookup(lines->hosts, whole);
    if (host) {
        g_free(whole);
        return host;
    }
    host = memory_zeroed(sizeof *host);
    g_hash_table_insert(lines->hosts, host->name = whole, host);
    return host;
}

struct host *lines_enter(struct lines *lines, struct errand *errand, const char *name, const char *port) {
    struct host *host = find_host(lines, name, port);
    unsigned per_host = lines->effects->config->per_host;
    bool has_place = host->taken < (per_host ? per_host : DEFAULT_PER_HOST);
    bool needs_leave = errand->envelope.flags & MESSAGE_NEEDS_LEAVE;
    host->taken += has_place;
    if (has_place && !(needs_leave && lines->holds)) return host;
    struct waiter *waiter = memory_alloc(sizeof *waiter);
    *waiter = (struct waiter){.errand = errand, .host = host, .needs_leave = needs_leave};
    g_hash_table_insert(lines->waiters, (char *)errand->envelope.name.data, waiter);
    move(waiter, has_place ? NULL : &host->line);
    if (waiter->needs_leave) tell(lines, waiter, MESSAGE_INTERIM, FETCH_WAITS);
    return NULL;
}

void lines_leave(struct lines *lines, struct host *host) {
    if (host->line) {
        struct waiter *next = CONTAINER_OF(host->line, struct waiter, link);
        move(next, next->needs_leave ? NULL : &lines->cleared);
        if (next->needs_leave && !lines->holds) tell(lines, next, MESSAGE_INTERIM, FETCH_HAS_PLACE);
    } else if (--host->taken == 0) {
        g_hash_table_remove(lines->hosts, host->name);
    }
}

void lines_obey(struct lines *lines, const struct envelope *order) {
    lines->holds |= order->number == FETCH_HOLD;
    struct waiter *waiter = g_hash_table_lookup(lines->waiters, order->name.data);
    if (!waiter) return;
    if (order->number == FETCH_GO) {
        waiter->needs_leave = false;
        if (!waiter->ring) move(waiter, &lines->cleared);
        return;
    }
    if (waiter->ring != &waiter->host->line) lines_leave(lines, waiter->host);
    move(waiter, NULL);
    tell(lines, waiter, 0, 0);
    g_hash_table_remove(lines->waiters, order->name.data);
}

struct errand *lines_next(struct lines *lines, struct host **host) {
    if (!lines->cleared) return NULL;
    struct waiter *waiter = CONTAINER_OF(ring_shift(&lines->cleared), struct waiter, link);
    struct errand *errand = g_steal_pointer(&waiter->errand);
    *host = waiter->host;
    g_hash_table_remove(lines->waiters, errand->envelope.name.data);
    return errand;
}
