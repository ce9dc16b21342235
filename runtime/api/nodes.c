#include "api/nodes.h"

#include <inttypes.h>
#include <unistd.h>

#include "api/answer.h"
#include "api/composite.h"
#include "api/tokens.h"

/* A value or a journal that one node has taken, each must be able to take over. */
void nodes_write_terms(const struct node *node, struct buffer *out) {
    const struct settings *settings = &node->settings;
    buffer_printf(out, "the limit message_bytes = %zu\n", (size_t)settings->limits.message_bytes);
    buffer_printf(out, "the limit message_levels = %zu\n", (size_t)settings->limits.message_levels);
    buffer_printf(out, "the limit path_segments = %zu\n", (size_t)settings->limits.path_segments);
    for (struct config_entry each = {0}; config_next(&settings->effects, CONFIG_DATABASE, &each);)
        buffer_printf(out, "the database '%s'\n", each.name);
    for (size_t i = 0; i < node->store->name_count; i++)
        buffer_printf(out, ENGINE_STORE_TERM "\n", node->store->names[i]);
    if (settings->virtual_time)
        buffer_printf(out, "the virtual clock of process %d, %" PRIxPTR "\n", getpid(),
                      (uintptr_t)node->first);
    if (!settings->virtual_time) buffer_printf(out, "a real clock\n");
}

int nodes_on_news(void *context, struct error *error) {
    struct node *node = context;
    return tokens_refresh(node->tokens, node->store, error);
}

/* It may have been in the middle of an automatic upgrade. */
void nodes_on_loss(void *context) {
    struct node *node = context;
    if (node == node->first && !node->settings.virtual_time) upgrader_run(node, UPGRADER_UNFINISHED, false);
}

int nodes_on_hail(void *context, struct bytes name, struct bytes question, struct buffer *out,
                  struct error *error) {
    bool of_changes = bytes_equal(name, BYTES(HAIL_CHANGES));
    if (!of_changes && !bytes_equal(name, BYTES(HAIL_LOGS)))
        return error_set(error, STEMMA_NOT_FOUND, "it does not know of '%.*s'", BYTES_ARGS(name));
    chronicle_answer(context, of_changes, question, out);
    return 0;
}

int nodes_list(struct node *node, const struct arguments *arguments, struct buffer *out,
               struct error *error) {
    (void)arguments;
    return engine_nodes(node->engine, out, error);
}

int nodes_drain(struct node *node, const struct arguments *arguments, struct buffer *out,
                struct error *error) {
    int rc = engine_drain(node->engine, arguments->name.text, &node->stopping, error);
    pack_nil(out);
    return rc;
}
