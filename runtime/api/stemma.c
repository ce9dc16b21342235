/* The embedding API. A `struct stemma` is a node, under a name that cannot clash with its host's. */
#include "stemma.h"

#include "base/check.h"
#include "api/operation.h"

static struct stemma_value value_of_error(const struct error *error) {
    struct buffer packed = {0};
    error_pack(&packed, error, 0);
    return (struct stemma_value){packed.data, packed.size};
}

struct stemma *stemma_open(const struct behaviour *language, const void *settings, size_t size,
                           struct stemma_value *error) {
    struct settings chosen = SETTINGS_DEFAULT;
    struct node *node;
    struct error failure;
    if (settings_read(&chosen, (struct bytes){settings, size}, &failure) ||
        node_open(&chosen, language, (struct listener){0}, &node, &failure)) {
        *error = value_of_error(&failure);
        return NULL;
    }
    node_start(node);
    return (struct stemma *)node;
}

bool stemma_operate(struct stemma *stemma, const char *name, const void *arguments, size_t size,
                    struct stemma_value *answer) {
    struct node *node = (struct node *)stemma;
    msgpack_object wanted = check_text_object(bytes_of(name));
    struct error error;
    size_t index;
    if (check_choice(&wanted, "operation", operations, operation_count, sizeof *operations, &index, &error)) {
        *answer = value_of_error(&error);
        return false;
    }
    struct caller caller = {.local = true, .sole = node->settings.virtual_time};
    struct buffer out = {0};
    bool ok = operation_perform(node, &operations[index], &caller, (struct bytes){arguments, size}, &out);
    *answer = (struct stemma_value){out.data, out.size};
    return ok;
}

void stemma_close(struct stemma *node) { node_close((struct node *)node); }
