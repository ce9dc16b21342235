/* A C program with a node inside it. Each run lets two more people pass, and ./stemma-data remembers them.
 *   cc host.c $(pkg-config --cflags --libs stemma) -o host && ./host */
#include <stdio.h>
#include <stdlib.h>
#include <stemma.h>

static void show(const char *what, struct stemma_value value) {
    char *json = stemma_to_json(value.data, value.size);
    printf("%s: %s\n", what, json);
    free(json);
    free(value.data);
}

static struct stemma_value from_json(const char *json) {
    struct stemma_value value;
    if (stemma_from_json(json, &value)) return value;
    show(json, value);
    exit(EXIT_FAILURE);
}

static bool operate(struct stemma *node, const char *operation, const char *json) {
    struct stemma_value arguments = from_json(json), answer;
    bool ok = stemma_operate(node, operation, arguments.data, arguments.size, &answer);
    show(ok ? operation : "error", answer);
    free(arguments.data);
    return ok;
}

int main(void) {
    struct stemma_value settings = from_json("{\"data\": \"stemma-data\", \"workers\": 2}"), error;
    struct stemma *node = stemma_open(stemma_lua(), settings.data, settings.size, &error);
    free(settings.data);
    if (!node) {
        show("error", error);
        return EXIT_FAILURE;
    }
    bool ok = operate(node, "deploy", "{\"files\": \"turnstile.lua\"}") &&
              /* With a key this happens once, however often the program runs. */
              operate(node, "send",
                      "{\"path\": \"/turnstile:north\", \"name\": \"pass\", \"payload\": 1,"
                      " \"idempotency_key\": \"the guard\"}") &&
              operate(node, "call", "{\"path\": \"/turnstile:north\", \"name\": \"pass\", \"payload\": 2}");
    stemma_close(node);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
