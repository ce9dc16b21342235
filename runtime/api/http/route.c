#include "api/http/route.h"

#include <glib.h>
#include <microhttpd.h>

#include "api/answer.h"
#include "api/bridges.h"
#include "base/json.h"
#include "base/quote.h"

static void add_decoded(struct buffer *out, struct bytes text) {
    char *copy = memcpy(buffer_reserve(out, text.size + 1), text.data, text.size);
    copy[text.size] = '\0';
    out->size += MHD_http_unescape(copy);
}

static void close_string(struct buffer *out, size_t mark) {
    pack_close(out, mark, 0xdb, (uint32_t)(out->size - mark));
}

static void pack_decoded(struct buffer *out, struct bytes text) {
    size_t mark = pack_open(out);
    add_decoded(out, text);
    close_string(out, mark);
}

/* Returns the parameter, or NULL for a name that operation_begin will refuse. */
static const struct parameter *add_name(struct route *route, struct bytes name) {
    pack_string(&route->arguments, name);
    route->count++;
    for (size_t i = operation_parameter_count(route->operation); i--;) {
        if (!bytes_equal(name, bytes_of(route->operation->parameters[i].name))) continue;
        route->named |= 1U << i;
        return &route->operation->parameters[i];
    }
    return NULL;
}

int route_begin(struct route *route, struct bytes target, struct error *error) {
    struct bytes name = bytes_cut(&target, '/');
    if (target.size && target.data[target.size - 1] == '/') target.size--;
    *route = (struct route){.operation = operation_find(name), .rest = target, .arguments = route->arguments};
    if (!route->operation && bytes_equal(name, bytes_of(bridges_exchange.name)))
        route->operation = &bridges_exchange;
    route->arguments.size = 0;
    pack_open(&route->arguments);
    if (route->operation) return 0;
    return error_set(error, STEMMA_NOT_FOUND,
                     "there is no operation %s; " ROUTE_PREFIX "openapi.json lists them",
                     quote_text(name).text);
}

int route_add_query(struct route *route, struct bytes name, struct bytes value, const struct limits *limits,
                    struct error *error) {
    if (name.size == 0) return 0; /* As after a stray "&". */
    struct buffer text = {0};
    add_decoded(&text, name);
    g_strdelimit(text.data, "-", '_');
    const struct parameter *parameter = add_name(route, buffer_bytes(&text));
    int rc = 0;
    if (!value.data || (value.size == 0 && parameter && parameter->type == ARG_FLAG)) {
        pack_true(&route->arguments);
    } else if (parameter && route_is_json(parameter)) {
        text.size = 0;
        add_decoded(&text, value);
        if (json_to_packed(buffer_bytes(&text), limits->message_levels, &route->arguments, error))
            rc = error_prefix(error, "%s", parameter->name);
    } else {
        pack_decoded(&route->arguments, value);
    }
    buffer_free(&text);
    return rc;
}

static int add_body(struct buffer *out, struct bytes body, bool is_msgpack, unsigned levels,
                    struct error *error) {
    if (!is_msgpack) return json_to_packed(body, levels, out, error);
    /* By itself, or what it lacks would be taken from the arguments that follow it. */
    int rc = packed_check(body, levels, error);
    if (rc == 0) buffer_add(out, body);
    return rc;
}

/* A file's name ends in ".lua", so a map with the key "files" can only be one of arguments. */
static int add_pairs(struct route *route, struct bytes packed, const struct parameter *files,
                     struct error *error) {
    msgpack_object_type type = packed_peek(packed).type;
    if (files && !packed_has(packed, files->name)) {
        add_name(route, bytes_of(files->name));
        buffer_add(&route->arguments, packed);
        return 0;
    }
    if (type != MSGPACK_OBJECT_MAP && type != MSGPACK_OBJECT_NIL)
        return error_set(error, STEMMA_BAD_VALUE, "%s takes no payload, only a map of arguments by name",
                         route->operation->name);
    msgpack_object_kv pair;
    for (struct packed_pairs pairs = packed_pairs(packed); packed_next_pair(&pairs, &pair);) {
        add_name(route, tree_text(&pair.key));
        packed_put(&route->arguments, &pair.val);
    }
    return 0;
}

static int place_body(struct route *route, struct bytes body, bool is_msgpack, const struct limits *limits,
                      struct error *error) {
    const struct parameter *parameter = route_body(route->operation);
    if (parameter && parameter->type == ARG_VALUE) {
        add_name(route, bytes_of(parameter->name));
        return add_body(&route->arguments, body, is_msgpack, limits->message_levels, error);
    }
    struct buffer packed = {0};
    int rc = add_body(&packed, body, is_msgpack, LIMITS_MAX_LEVELS, error);
    if (rc == 0) rc = add_pairs(route, buffer_bytes(&packed), parameter, error);
    buffer_free(&packed);
    return rc;
}

/* An id keeps its escapes, which a path has too. But many clients escape the colon before it. */
static void add_segment(struct buffer *out, struct bytes segment) {
    const char *escape = memchr(segment.data, '%', segment.size);
    size_t before = escape ? (size_t)(escape - segment.data) : 0;
    if (escape && segment.size - before >= 3 && !memchr(segment.data, ':', before) &&
        g_ascii_strncasecmp(escape, "%3a", 3) == 0) {
        buffer_append(out, segment.data, before);
        buffer_add(out, BYTES(":"));
        segment = (struct bytes){escape + 3, segment.size - before - 3};
    }
    buffer_add(out, segment);
}

static void pack_path(struct buffer *out, struct bytes segments, enum argument_type type) {
    size_t mark = pack_open(out);
    /* Without its slash, a lone process asks for a fresh id. */
    bool bare = type == ARG_ROOT && !memchr(segments.data, '/', segments.size);
    if (segments.size && segments.data[0] == '/') bytes_cut(&segments, '/');
    do {
        if (!bare) buffer_add(out, BYTES("/"));
        add_segment(out, bytes_cut(&segments, '/'));
    } while (segments.size);
    close_string(out, mark);
}

static bool is_left_for_path(const struct route *route, size_t index) {
    return index < operation_parameter_count(route->operation) &&
           route_in_path(&route->operation->parameters[index]) && !(route->named >> index & 1);
}

/* A path takes all segments, but the last if another argument follows it. */
static struct bytes take_path(struct route *route, bool followed) {
    struct bytes *rest = &route->rest, path = *rest;
    const char *slash = followed ? memrchr(rest->data, '/', rest->size) : NULL;
    if (slash) path.size = (size_t)(slash - rest->data);
    *rest = slash ? (struct bytes){slash + 1, rest->size - path.size - 1} : NO_BYTES;
    return path;
}

static int place_segments(struct route *route, struct error *error) {
    for (size_t i = 0; route->rest.size && i < OPERATION_MAX_PARAMETERS; i++) {
        if (!is_left_for_path(route, i)) continue;
        const struct parameter *parameter = &route->operation->parameters[i];
        pack_text(&route->arguments, parameter->name);
        route->count++;
        if (route_is_path(parameter))
            pack_path(&route->arguments, take_path(route, is_left_for_path(route, i + 1)), parameter->type);
        else
            pack_decoded(&route->arguments, bytes_cut(&route->rest, '/'));
    }
    if (route->rest.size == 0) return 0;
    return error_set(error, STEMMA_BAD_VALUE, "%s has no argument left for %s in the URL",
                     route->operation->name, quote_text(route->rest).text);
}

int route_end(struct route *route, struct bytes body, bool is_msgpack, const struct limits *limits,
              struct error *error) {
    if (body.size && place_body(route, body, is_msgpack, limits, error))
        return error_prefix(error, "the body");
    int rc = place_segments(route, error);
    pack_close_map(&route->arguments, 5, route->count);
    return rc;
}

const struct parameter *route_body(const struct operation *operation) {
    for (size_t i = operation_parameter_count(operation); i--;)
        if (route_in_body(&operation->parameters[i])) return &operation->parameters[i];
    return NULL;
}
