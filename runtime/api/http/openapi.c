#include "api/http/openapi.h"

#include <jansson.h>

#include "api/grant.h"
#include "api/http/route.h"

static json_t *in_both_formats(json_t *schema) {
    return json_pack("{s{sO} s{so}}", "application/json", "schema", schema, "application/msgpack", "schema",
                     schema);
}

static json_t *schema_of(const struct parameter *parameter) {
    switch (parameter->type) {
    case ARG_VALUE: return json_pack("{sb}", "nullable", true);
    case ARG_FILES:
        return json_pack("{ss s{ss}}", "type", "object", "additionalProperties", "type", "string");
    case ARG_FLAG: return json_pack("{ss}", "type", "boolean");
    case ARG_INTEGER:
        return json_pack("{ss ss sI sI}", "type", "integer", "format", "int64", "minimum",
                         (json_int_t)parameter->least, "maximum", (json_int_t)parameter->most);
    case ARG_DURATION:
    case ARG_WAIT: return json_pack("{ss ss}", "type", "string", "example", "30s");
    default: return json_pack("{ss}", "type", "string");
    }
}

static json_t *describe_parameter(const struct parameter *parameter, bool in_path) {
    const char *note =
        in_path && route_is_path(parameter) ? " Without its first slash; the others stay unescaped." : "";
    return json_pack("{ss ss sb ss+ so}", "name", parameter->name, "in", in_path ? "path" : "query",
                     "required", in_path, "description", parameter->help, note, "schema",
                     schema_of(parameter));
}

/* OpenAPI has no optional segments, so those arguments show in the query, where they work too. */
static json_t *describe_parameters(const struct operation *operation, struct buffer *url) {
    json_t *list = json_array();
    for (size_t i = 0; i < operation_parameter_count(operation); i++) {
        const struct parameter *parameter = &operation->parameters[i];
        if (route_in_body(parameter)) continue;
        bool in_path = parameter->place == PLACE_REQUIRED;
        if (in_path) buffer_printf(url, "/{%s}", parameter->name);
        json_array_append_new(list, describe_parameter(parameter, in_path));
    }
    if (operation->method == HTTP_POST)
        json_array_append_new(list, json_pack("{ss}", "$ref", "#/components/parameters/IdempotencyKey"));
    return list;
}

static void add_operation(json_t *paths, const struct operation *operation) {
    struct buffer url = {0};
    buffer_printf(&url, ROUTE_PREFIX "%s", operation->name);
    json_t *described =
        json_pack("{ss ss ss++ so s{s{ss so} s{ss}}}", "operationId", operation->name, "summary",
                  operation->help, "description", "Needs the role ", grant_role_names[operation->role], ".",
                  "parameters", describe_parameters(operation, &url), "responses", "200", "description",
                  "The bare answer.", "content", in_both_formats(json_pack("{sb}", "nullable", true)),
                  "default", "$ref", "#/components/responses/Error");
    const struct parameter *body = route_body(operation);
    if (body && operation->method == HTTP_POST)
        json_object_set_new(described, "requestBody",
                            json_pack("{ss sb so}", "description", body->help, "required",
                                      body->place == PLACE_REQUIRED, "content",
                                      in_both_formats(schema_of(body))));
    else if (body) /* OpenAPI lets no GET have a body. */
        json_array_append_new(json_object_get(described, "parameters"),
                              json_pack("{ss ss ss s{s{so}}}", "name", body->name, "in", "query",
                                        "description", body->help, "content", "application/json", "schema",
                                        schema_of(body)));
    json_object_set_new(paths, url.data,
                        json_pack("{so}", operation->method == HTTP_GET ? "get" : "post", described));
    buffer_free(&url);
}

static json_t *describe_components(void) {
    json_t *error = json_pack("{ss s[ss] s{s{ss} s{ss} s{ss}}}", "type", "object", "required", "code",
                              "message", "properties", "code", "type", "string", "message", "type", "string",
                              "source", "type", "string");
    json_t *wrapped =
        json_pack("{ss s[s] s{so}}", "type", "object", "required", "error", "properties", "error", error);
    json_t *key = json_pack("{ss ss ss s{ss}}", "name", "Idempotency-Key", "in", "header", "description",
                            "Makes the request safe to repeat for 7 days.", "schema", "type", "string");
    return json_pack("{s{s{ss ss}} s{so} s{s{ss so}}}", "securitySchemes", "token", "type", "http", "scheme",
                     "bearer", "parameters", "IdempotencyKey", key, "responses", "Error", "description",
                     "An error.", "content", in_both_formats(wrapped));
}

void openapi_write(struct node *node, struct bytes path, struct reply *reply) {
    (void)node;
    (void)path;
    json_t *paths =
        json_pack("{s{s{ss ss s[] s{s{ss}}}}}", "/healthz", "get", "operationId", "health", "summary",
                  "Say whether the server is up.", "security", "responses", "200", "description", "It is.");
    for (size_t i = 0; i < operation_count; i++) add_operation(paths, &operations[i]);
    json_t *document = memory_checked(
        json_pack("{ss s{ss ss} s[{s[]}] so so}", "openapi", "3.0.3", "info", "title", "Stemma", "version",
                  STEMMA_VERSION, "security", "token", "paths", paths, "components", describe_components()));
    char *text = memory_checked(json_dumps(document, JSON_COMPACT));
    reply->type = "application/json";
    buffer_add(&reply->body, bytes_of(text));
    free(text);
    json_decref(document);
}
