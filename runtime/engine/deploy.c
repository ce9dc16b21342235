/* A version is on disk before any instance can take it. */
#include <inttypes.h>

#include "base/hash.h"
#include "base/pack.h"
#include "engine/parts.h"

static struct bytes digest_of(const struct version *version) {
    return (struct bytes){version->digest, sizeof version->digest};
}

static void publish(void *context, const struct version_row *row) {
    struct catalog *catalog = context;
    struct process *process = catalog_process(catalog, row->process);
    struct version *version = process ? process->newest : NULL;
    while (version && version->number > row->number) version = version->older;
    if (!version || version->number != row->number) {
        struct record record;
        struct bytes traits = row->traits;
        record_read(&record, &traits);
        struct version model = {.number = row->number, .deployed_ms = row->deployed_ms};
        model.traits = (uint32_t)record_number(&record);
        model.keep_ms = (int64_t)record_number(&record);
        model.file = bytes_copy(record_bytes(&record));
        model.store = bytes_copy(record_bytes(&record));
        if (row->digest.size == sizeof model.digest)
            memcpy(model.digest, row->digest.data, sizeof model.digest);
        version = catalog_add(catalog, row->process, &model);
        free(model.file);
        free(model.store);
    }
    if (row->current) version->process->current = version;
}

/* Workers wait while the catalog changes, so that does not begin before the store has answered. */
static void publish_stored(void *context, const struct version_row *row) {
    struct catalog *catalog = context;
    if (!(catalog->changes & 1)) catalog_begin(catalog);
    publish(catalog, row);
}

int deploy_refresh(struct engine *engine, struct error *error) {
    pthread_mutex_lock(&engine->publishing);
    int rc = engine->options.store->versions(engine->options.store, publish_stored, &engine->catalog, error);
    if (engine->catalog.changes & 1) catalog_end(&engine->catalog);
    pthread_mutex_unlock(&engine->publishing);
    return rc;
}

int deploy_recover(struct engine *engine, struct error *error) {
    for (const struct built_in *const *each = engine->options.built_ins; *each; each++)
        catalog_add_built_in(&engine->catalog, *each);
    return deploy_refresh(engine, error);
}

int deploy_read_source(void *engine, const struct version *version, struct buffer *out, struct error *error) {
    struct store *store = ((struct engine *)engine)->options.store;
    return store->source(store, digest_of(version), out, error);
}

int engine_catch_up(struct engine *engine, struct error *error) {
    pthread_mutex_lock(&engine->lock);
    if (engine->started) cut_force(engine);
    pthread_mutex_unlock(&engine->lock);
    return engine_hail(engine, NO_BYTES, NO_BYTES, NULL, NULL, error);
}

/* `exists` if another node has just taken one of the numbers. */
static int make_current_everywhere(struct engine *engine, const struct version_row *rows, size_t count,
                                   struct error *error) {
    int rc = count ? engine->options.store->deploy(engine->options.store, rows, count, error) : 0;
    if (rc == 0) rc = deploy_refresh(engine, error);
    if (rc == 0) rc = engine_hail(engine, NO_BYTES, NO_BYTES, NULL, NULL, error);
    return rc == STEMMA_LOST ? (int)(error->code = STEMMA_UNAVAILABLE) : rc;
}

static int make_current(struct engine *engine, const struct version_row *rows, size_t count,
                        struct error *error) {
    if (engine->membership) return make_current_everywhere(engine, rows, count, error);
    if (count && engine->options.store->deploy(engine->options.store, rows, count, error)) {
        pthread_mutex_lock(&engine->lock);
        keeper_fail(engine, error);
        pthread_mutex_unlock(&engine->lock);
        return (int)error->code;
    }
    catalog_begin(&engine->catalog);
    for (size_t i = 0; i < count; i++) publish(&engine->catalog, &rows[i]);
    catalog_end(&engine->catalog);
    /* Or an upgrade that follows would not find those that have only just started on an old version. */
    return count ? engine_catch_up(engine, error) : 0;
}

struct deploy {
    struct engine *engine;
    struct buffer rows; /* Of struct version_row, which own their bytes. */
    struct buffer answer;
    size_t count;
    struct error refusal;
};

static void add_row(struct deploy *deploy, const struct definition *definition, uint32_t number,
                    struct bytes digest) {
    struct buffer traits = {0};
    pack_array(&traits, 3 + (definition->store.size > 0));
    pack_uint32(&traits, definition->traits);
    pack_int64(&traits, definition->keep_ms);
    pack_string(&traits, definition->file);
    if (definition->store.size) pack_string(&traits, definition->store);
    struct version_row row = {.process = bytes_own(definition->process),
                              .number = number,
                              .current = true,
                              .deployed_ms = engine_now_ms(deploy->engine),
                              .traits = buffer_bytes(&traits),
                              .digest = bytes_own(digest),
                              .source = bytes_own(definition->source)};
    buffer_append(&deploy->rows, &row, sizeof row);
}

static void consider(void *context, const struct definition *definition) {
    struct deploy *deploy = context;
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(definition->source.data, definition->source.size));
    struct bytes digest = {(const char *)hash.digest, sizeof hash.digest};
    const struct version *current = catalog_version(&deploy->engine->catalog, definition->process, 0);
    if (current && current->built_in)
        error_set(&deploy->refusal, STEMMA_BAD_SCRIPT, "the process '%s' is built in; choose another name",
                  current->built_in->name);
    bool changed = !current || !bytes_equal(digest_of(current), digest);
    uint32_t number = !current ? 1 : changed ? current->process->newest->number + 1 : current->number;
    if (definition->store.size && !deploy->refusal.code &&
        engine_find_store(deploy->engine, definition->store, &(uint8_t){0}, &deploy->refusal)) {
        error_prefix(&deploy->refusal, "%.*s: the process '%.*s'", BYTES_ARGS(definition->file),
                     BYTES_ARGS(definition->process));
        deploy->refusal.code = STEMMA_BAD_SCRIPT;
    }
    if (changed) add_row(deploy, definition, number, digest);
    struct buffer *out = &deploy->answer;
    deploy->count++;
    pack_map(out, 4 + (definition->warnings.size > 0));
    pack_text(out, "process");
    pack_string(out, definition->process);
    pack_text(out, "version");
    pack_uint32(out, number);
    pack_text(out, "file");
    pack_string(out, definition->file);
    pack_text(out, "changed");
    pack_flag(out, changed);
    if (definition->warnings.size) pack_text(out, "warnings");
    buffer_add(out, definition->warnings);
}

static int try_deploy(struct engine *engine, const struct files *files, struct buffer *out,
                      struct error *error) {
    struct deploy deploy = {.engine = engine};
    pthread_mutex_lock(&engine->deploying);
    int rc = engine->membership ? deploy_refresh(engine, error) : 0;
    if (rc == 0)
        rc = engine->options.behaviour->examine(files, &engine->options.limits, consider, &deploy, error);
    if (rc == 0 && deploy.refusal.code) rc = (int)(*error = deploy.refusal).code;
    struct version_row *rows = (struct version_row *)(void *)deploy.rows.data;
    size_t count = deploy.rows.size / sizeof *rows;
    if (rc == 0) rc = make_current(engine, rows, count, error);
    pthread_mutex_unlock(&engine->deploying);
    if (rc == 0) pack_array(out, deploy.count);
    if (rc == 0) buffer_add(out, buffer_bytes(&deploy.answer));
    for (size_t i = 0; i < count; i++) {
        const struct bytes owned[] = {rows[i].process, rows[i].traits, rows[i].digest, rows[i].source};
        for (size_t j = 0; j < COUNT_OF(owned); j++) free((char *)owned[j].data);
    }
    buffer_free(&deploy.rows);
    buffer_free(&deploy.answer);
    return rc;
}

int engine_deploy(struct engine *engine, const struct files *files, struct buffer *out, struct error *error) {
    int rc;
    while ((rc = try_deploy(engine, files, out, error)) == STEMMA_EXISTS && engine->membership) continue;
    return rc;
}

static int refuse_built_in(const struct version *version, struct error *error) {
    if (!version || !version->built_in) return 0;
    return error_set(error, STEMMA_REFUSED, "'%s' is built in, and has no source or other versions",
                     version->built_in->name);
}

int engine_rollback(struct engine *engine, struct bytes process, uint32_t number, struct error *error) {
    if (refuse_built_in(catalog_version(&engine->catalog, process, 0), error)) return (int)error->code;
    pthread_mutex_lock(&engine->deploying);
    const struct version *version = catalog_version(&engine->catalog, process, number);
    char name[64]; /* Of this rollback among all. */
    snprintf(name, sizeof name, "%" PRIx64 "-%" PRIu64 "-%" PRId64, engine->run, ++engine->rollbacks,
             engine_now_ms(engine));
    struct version_row row = {.process = process,
                              .number = number,
                              .current = true,
                              .traits = NO_BYTES,
                              .source = NO_BYTES,
                              .rollback = bytes_of(name)};
    if (version) row.digest = digest_of(version);
    int rc = version
                 ? make_current(engine, &row, 1, error)
                 : catalog_missing(process, catalog_process(&engine->catalog, process) ? number : 0, error);
    pthread_mutex_unlock(&engine->deploying);
    return rc;
}

int engine_source(struct engine *engine, struct bytes process, uint32_t number, struct buffer *out,
                  struct error *error) {
    const struct version *version = catalog_version(&engine->catalog, process, number);
    if (refuse_built_in(version, error)) return (int)error->code;
    return version ? deploy_read_source(engine, version, out, error)
                   : catalog_missing(process, number, error);
}
