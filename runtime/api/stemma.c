/* The embedding API. A `struct stemma` is a node, under a name that cannot clash with its host's. */
#include "stemma.h"

#include "api/answer.h"
#include "api/key.h"
#include "base/check.h"
#include "base/json.h"

const char *stemma_version(void) { return STEMMA_VERSION; }

/* Takes the buffer. */
static struct stemma_value value_of(struct buffer *buffer) {
    *buffer_reserve(buffer, 1) = '\0';
    return (struct stemma_value){buffer->data, buffer->size};
}

static struct stemma_value value_of_error(const struct error *error) {
    struct buffer packed = {0};
    error_pack(&packed, error, 0);
    return value_of(&packed);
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
    msgpack_object wanted = tree_of_text(bytes_of(name));
    struct error error;
    size_t index;
    if (check_choice(&wanted, "operation", operations, operation_count, sizeof *operations, &index, &error)) {
        *answer = value_of_error(&error);
        return false;
    }
    struct caller caller = {.local = true, .sole = node->settings.virtual_time};
    struct buffer out = {0};
    bool ok = key_perform(node, &operations[index], caller, (struct bytes){arguments, size}, &out);
    *answer = value_of(&out);
    return ok;
}

bool stemma_from_json(const char *text, struct stemma_value *value) {
    struct buffer out = {0};
    struct error error;
    int rc = json_to_packed(bytes_of(text), ANSWER_LEVELS, &out, &error);
    if (rc) error_pack(&out, &error, 0);
    *value = value_of(&out);
    return rc == 0;
}

char *stemma_to_json(const void *data, size_t size) {
    struct buffer out = {0};
    struct error error;
    if (json_from_packed((struct bytes){data, size}, JSON_LENIENT, &out, &error) == 0)
        return value_of(&out).data;
    buffer_free(&out);
    return NULL;
}

void stemma_close(struct stemma *node) {
    if (node) node_close((struct node *)node);
}
