/* An exchange with a test's function in place of a server. */
#include "base/json.h"
#include "base/pack.h"
#include "effects/http/exchange.h"

static void pack_request(const struct exchange *exchange, struct buffer *out) {
    size_t mark = pack_open(out);
    char *url = NULL;
    curl_url_get(exchange->url, CURLUPART_URL, &url, 0);
    pack_text(out, "method");
    pack_text(out, exchange->method);
    pack_text(out, "url");
    pack_text(out, memory_checked(url));
    curl_free(url);
    pack_text(out, "headers");
    pack_map(out, exchange->headers->len);
    for (guint i = 0; i < exchange->headers->len; i++) {
        const struct header *header = &g_array_index(exchange->headers, struct header, i);
        char *name = g_ascii_strdown(header->name, -1);
        pack_text(out, name);
        pack_text(out, header->value);
        g_free(name);
    }
    pack_close_map(
        out, mark,
        3 + exchange_pack_content(exchange, exchange->headers, buffer_bytes(&exchange->body), out));
}

static void read_response(struct exchange *exchange, const msgpack_object *response) {
    const msgpack_object *headers = tree_get(response, "headers"), *json = tree_get(response, "json"),
                         *status = tree_get(response, "status");
    struct buffer text = {0}, packed = {0};
    exchange->status = status ? tree_integer(status, 0) : 200;
    if (response->type != MSGPACK_OBJECT_MAP || exchange->status < 200 || exchange->status > 599)
        error_set(&exchange->error, STEMMA_BAD_VALUE,
                  "answer_http must return nil, or a table with a status from 200 to 599");
    for (uint32_t i = 0; headers && headers->type == MSGPACK_OBJECT_MAP && i < headers->via.map.size; i++) {
        const msgpack_object_kv *pair = &headers->via.map.ptr[i];
        if (tree_is_integer(&pair->val)) buffer_printf(&text, "%lld", (long long)pair->val.via.i64);
        exchange_add_field(exchange, tree_text(&pair->key),
                           text.size ? buffer_bytes(&text) : tree_text(&pair->val));
        text.size = 0;
    }
    if (json && !exchange_find(exchange->fields, "content-type"))
        exchange_add_field(exchange, BYTES("content-type"), BYTES("application/json"));
    if (json) tree_pack(&packed, json);
    if (json) json_from_packed(buffer_bytes(&packed), JSON_EXACT, &text, &exchange->error);
    exchange_add_content(exchange, json ? buffer_bytes(&text) : tree_text(tree_get(response, "body")));
    buffer_free(&text);
    buffer_free(&packed);
}

static void ask(struct exchange *exchange) {
    const struct stand_in *stand_in = exchange->effects->stand_in;
    struct buffer request = {0}, response = {0};
    struct tree tree;
    pack_request(exchange, &request);
    exchange->sent = true;
    if (!stand_in->answer(stand_in->context, buffer_bytes(&request), &response, &exchange->error) &&
        !tree_parse(&tree, buffer_bytes(&response), LIMITS_MAX_LEVELS, &exchange->error)) {
        if (tree.root.type == MSGPACK_OBJECT_NIL) {
            exchange_lose(exchange, STEMMA_UNAVAILABLE, "the connection was dropped");
        } else {
            read_response(exchange, &tree.root);
        }
        tree_free(&tree);
    }
    buffer_free(&request);
    buffer_free(&response);
}

void exchange_pretend(struct exchange *exchange) {
    if (exchange->error.code) return;
    do ask(exchange);
    while (exchange_redirect(exchange));
}
