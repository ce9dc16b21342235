#include "host/local.h"

#include "api/answer.h"
#include "base/check.h"
#include "behaviour/behaviour.h"
#include "stemma.h"

const struct behaviour *stemma_lua(void) { return &behaviour_lua; }

int64_t local_now_ms(const struct local *local) {
    return local->node->engine ? engine_now_ms(local->node->engine) : local->node->settings.now_ms;
}

int local_run_until(struct local *local, int64_t time_ms, struct error *error) {
    bool interrupted = false, idle;
    if (local->node->engine) return node_wait(local->node, &interrupted, time_ms, &idle, error);
    return local_set_clock(local, time_ms, error);
}

static int settle(struct local *local, struct error *error) {
    if (!local->node->engine || !local->settles) return 0;
    return local_run_until(local, local_now_ms(local), error);
}

int local_start_settling(struct local *local, struct error *error) {
    local->settles = local->node->settings.virtual_time;
    node_start(local->node);
    return settle(local, error);
}

static int check_virtual(const struct local *local, struct error *error) {
    if (local->node->settings.virtual_time) return 0;
    return error_set(error, STEMMA_REFUSED, "only virtual time can be set");
}

int local_set_clock(struct local *local, int64_t time_ms, struct error *error) {
    int rc = check_virtual(local, error);
    if (rc) return rc;
    if (local->node->engine)
        engine_set_clock(local->node->engine, time_ms);
    else
        local->node->settings.now_ms = time_ms;
    return settle(local, error);
}

static int read_restart(const struct local *local, const msgpack_object *options, struct settings *settings,
                        int64_t *downtime_ms, struct error *error) {
    static const char *const names[] = {"downtime", "workers", "verify_replay", "limits"};
    if (options->type == MSGPACK_OBJECT_NIL) return 0;
    if (options->type != MSGPACK_OBJECT_MAP) return check_refuse(options, "a table of options", error);
    for (uint32_t i = 0; i < options->via.map.size; i++) {
        const msgpack_object_kv *pair = &options->via.map.ptr[i];
        size_t index;
        int rc = CHECK_CHOICE(&pair->key, "option", names, &index, error);
        if (rc) return rc;
        if (index ? settings_set(settings, bytes_of(names[index]), &pair->val, error)
                  : check_virtual(local, error) || check_duration(&pair->val, downtime_ms, error))
            return error_prefix(error, "%s", names[index]);
    }
    return 0;
}

int local_restart(struct local *local, const msgpack_object *options, struct error *error) {
    struct node *node = local->node;
    struct settings wanted = node->settings;
    int64_t downtime_ms = 0;
    if (read_restart(local, options, &wanted, &downtime_ms, error)) return error_prefix(error, "restart");
    node_crash(node);
    node->settings.now_ms += downtime_ms;
    node->settings.workers = wanted.workers;
    node->settings.verify_replay = wanted.verify_replay;
    node->settings.limits = wanted.limits;
    int rc = node_recover(node, error);
    return rc ? rc : settle(local, error);
}

static bool perform(struct endpoint *endpoint, const struct operation *operation, struct bytes arguments,
                    struct buffer *out) {
    struct local *local = CONTAINER_OF(endpoint, struct local, endpoint);
    bool ok =
        key_perform(local->node, operation, (struct caller){.local = true, .sole = true}, arguments, out);
    struct error later; /* The answer stands, and the next operation meets this error itself. */
    settle(local, &later);
    return ok;
}

static void close_node(struct endpoint *endpoint) {
    node_close(CONTAINER_OF(endpoint, struct local, endpoint)->node);
}

int local_open(struct local *local, const struct settings *settings, struct listener listener,
               struct error *error) {
    *local = (struct local){.endpoint = {.perform = perform, .close = close_node}};
    return node_open(settings, stemma_lua(), listener, &local->node, error);
}
