#include "cli/present.h"

#include "api/answer.h"
#include "base/check.h"
#include "base/json.h"
#include "cli/interrupt.h"
#include "cli/manual.h"
#include "cli/output.h"

enum { FOLLOW_PAUSE_MS = 100 };

bool present_has_pages(const struct operation *operation) {
    const struct parameter *after = operation_parameter(operation, "after");
    return after && after->type == ARG_PATH && operation->method == HTTP_GET;
}

bool present_is_value(const struct operation *operation, struct bytes arguments) {
    if (operation->render) return false;
    if (!operation_parameter(operation, "wait")) return operation->waits || operation->method == HTTP_GET;
    return packed_has(arguments, "wait") && !bytes_equal(packed_text(arguments, "wait"), BYTES("false"));
}

/* The path to go on from, or NULL if the page is not full. Its limit counts paths, not rows. */
static const msgpack_object *end_of_full_page(const struct presentation *presentation,
                                              const msgpack_object *page) {
    struct tree arguments = answer_parse(buffer_bytes(presentation->arguments));
    const msgpack_object *limit = tree_get(&arguments.root, "limit"), *last = NULL;
    int64_t left = operation_parameter(presentation->operation, "limit")->fallback;
    struct error checked_already;
    if (limit) check_integer(limit, 1, INT64_MAX, &left, &checked_already);
    tree_free(&arguments);
    msgpack_object_array rows = answer_list(page);
    for (uint32_t i = 0; i < rows.size; i++) {
        const msgpack_object *path = tree_get(&rows.ptr[i], "path");
        left -= !bytes_equal(tree_text(path), tree_text(last));
        last = path;
    }
    return left <= 0 ? last : NULL;
}

static int print_answer(const struct presentation *presentation, struct bytes answer) {
    const struct operation *operation = presentation->operation;
    if (present_is_value(operation, buffer_bytes(presentation->arguments)))
        return output_json(answer, JSON_EXACT);
    if (presentation->json) return output_json(answer, JSON_LENIENT);
    return output_rendered(operation->render ? operation->render : render_plain, answer);
}

static int print_page(const struct presentation *presentation, struct bytes answer) {
    int status = print_answer(presentation, answer);
    if (!presentation->json && packed_has(buffer_bytes(presentation->arguments), "dry_run"))
        fputs("That was a dry run: nothing has changed.\n", stderr);
    if (status || !present_has_pages(presentation->operation)) return status;
    struct tree page = answer_parse(answer);
    const msgpack_object *last = end_of_full_page(presentation, &page.root);
    if (last) {
        struct buffer text = {0};
        buffer_printf(&text, "There may be more. Use --all, or go on with --after ");
        manual_add_word(&text, tree_text(last));
        buffer_printf(&text, "\n");
        output_aside(&text);
    }
    tree_free(&page);
    return status;
}

/* Replaces the answer, or prints the error. */
static bool perform(const struct presentation *presentation, struct buffer *answer) {
    struct endpoint *endpoint = presentation->endpoint;
    answer->size = 0;
    bool ok =
        endpoint->perform(endpoint, presentation->operation, buffer_bytes(presentation->arguments), answer);
    if (!ok && !interrupt_is_pending()) output_packed_error(buffer_bytes(answer));
    return ok;
}

int present_once(const struct presentation *presentation) {
    struct buffer answer = {0};
    int status =
        perform(presentation, &answer) ? print_page(presentation, buffer_bytes(&answer)) : EXIT_FAILURE;
    buffer_free(&answer);
    return status;
}

int present_all_pages(const struct presentation *presentation) {
    struct buffer all = {0}, answer = {0};
    size_t mark = pack_open(&all), count = 0;
    bool ok = true;
    for (bool more = true; more && (ok = perform(presentation, &answer));) {
        struct tree page = answer_parse(buffer_bytes(&answer));
        msgpack_object_array rows = answer_list(&page.root);
        for (uint32_t i = 0; i < rows.size; i++, count++) tree_pack(&all, &rows.ptr[i]);
        const msgpack_object *last = end_of_full_page(presentation, &page.root);
        more = last != NULL;
        answer_set(presentation->arguments, "after", last);
        tree_free(&page);
    }
    pack_close_array(&all, mark, count);
    int status = ok ? print_answer(presentation, buffer_bytes(&all)) : EXIT_FAILURE;
    buffer_free(&all);
    buffer_free(&answer);
    return status;
}

static int print_entries(const struct presentation *presentation, const msgpack_object *entries) {
    struct buffer text = {0};
    msgpack_object_array list = answer_list(entries);
    if (!presentation->json) {
        if (list.size) presentation->operation->render(&text, entries);
        return output_answer(&text);
    }
    int status = EXIT_SUCCESS;
    for (uint32_t i = 0; i < list.size && !status; i++) {
        text.size = 0;
        tree_pack(&text, &list.ptr[i]);
        status = output_json(buffer_bytes(&text), JSON_LENIENT);
    }
    buffer_free(&text);
    return status;
}

int present_following(const struct presentation *presentation) {
    struct buffer answer = {0};
    int status = EXIT_SUCCESS;
    for (bool more = true; more && !status;) {
        if (!perform(presentation, &answer)) {
            status = interrupt_is_pending() ? EXIT_SUCCESS : EXIT_FAILURE;
            break;
        }
        struct tree entries = answer_parse(buffer_bytes(&answer));
        msgpack_object_array list = answer_list(&entries.root);
        const msgpack_object *last = list.size ? &list.ptr[list.size - 1] : NULL;
        if (last) answer_set(presentation->arguments, "after", tree_get(last, "sequence"));
        status = print_entries(presentation, &entries.root);
        more = !tree_get(last, "last") && interrupt_sleep(last ? 0 : FOLLOW_PAUSE_MS);
        tree_free(&entries);
    }
    buffer_free(&answer);
    return status;
}
