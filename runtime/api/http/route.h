/* How a row of the table of operations reads as an HTTP request; docs/http.md says the same for users.
 *
 *     METHOD /v1/OPERATION[/positional argument]...[?name=value&...]
 *
 * The body is the positional ARG_VALUE or ARG_FILES argument, or for a row with neither, a map of arguments.
 * The other positional arguments follow the operation in their order: a path as its segments, any other as
 * one segment. Every argument may be in the query instead, so a client needs no more than the query and the
 * body. Threads: any. */
#ifndef STEMMA_API_HTTP_ROUTE_H
#define STEMMA_API_HTTP_ROUTE_H

#include "api/operation.h"

#define ROUTE_PREFIX "/v1/"

/* In the query. */
static inline bool route_is_json(const struct parameter *parameter) {
    return parameter->type == ARG_VALUE || parameter->type == ARG_FILES;
}
static inline bool route_in_body(const struct parameter *parameter) {
    return route_is_json(parameter) && parameter->place != PLACE_OPTION;
}
static inline bool route_in_path(const struct parameter *parameter) {
    return parameter->place != PLACE_OPTION && !route_in_body(parameter);
}
static inline bool route_is_path(const struct parameter *parameter) { return parameter->type <= ARG_ROOT; }
/* NULL if the body is a map of arguments. */
const struct parameter *route_body(const struct operation *operation);

/* Gathers a request's arguments as the packed map that operation_begin takes. Call the functions in this
 * order. All text is still percent-encoded. */
struct route {
    const struct operation *operation;
    struct bytes rest;       /* Of the target, after the operation. Borrowed until route_end. */
    struct buffer arguments; /* Kept from one request to the next; its owner frees it. */
    size_t count;
    unsigned named; /* A bit for each parameter that the query or the body has named. */
};

/* `target` is what follows ROUTE_PREFIX, without the query. `not_found` if it names no operation. */
int route_begin(struct route *route, struct bytes target, struct error *error);
/* A NULL `value.data`, as in "?dry_run", is true. */
int route_add_query(struct route *route, struct bytes name, struct bytes value, const struct limits *limits,
                    struct error *error);
int route_end(struct route *route, struct bytes body, bool is_msgpack, const struct limits *limits,
              struct error *error);

#endif
