/* Reads MessagePack with msgpack-c's template, which is quick, owns no memory, and so may be jumped over.
 * A C file defines UNPACK_BUILDER and UNPACK_OBJECT, includes this, and defines the `build_` functions. */
#ifndef STEMMA_BASE_UNPACK_H
#define STEMMA_BASE_UNPACK_H

#include "base/buffer.h"
#include "base/limits.h"
#include "base/packed.h"

#define MSGPACK_EMBED_STACK_SIZE (LIMITS_MAX_LEVELS + 16)
#include <msgpack.h>
#include <msgpack/unpack_define.h>

/* Each returns an unpack_status. An extension's bytes start with its type, and may be none. */
static inline int build_nil(UNPACK_BUILDER *builder, UNPACK_OBJECT *made);
static inline int build_flag(UNPACK_BUILDER *builder, bool flag, UNPACK_OBJECT *made);
static inline int build_integer(UNPACK_BUILDER *builder, int64_t integer, UNPACK_OBJECT *made);
static inline int build_float(UNPACK_BUILDER *builder, double number, UNPACK_OBJECT *made);
static inline int build_string(UNPACK_BUILDER *builder, struct bytes string, UNPACK_OBJECT *made);
static inline int build_extension(UNPACK_BUILDER *builder, struct bytes extension, UNPACK_OBJECT *made);
static inline int build_array(UNPACK_BUILDER *builder, uint32_t count, UNPACK_OBJECT *made);
static inline int build_item(UNPACK_BUILDER *builder, UNPACK_OBJECT *array, UNPACK_OBJECT item);
static inline int build_map(UNPACK_BUILDER *builder, uint32_t count, UNPACK_OBJECT *made);
static inline int build_pair(UNPACK_BUILDER *builder, UNPACK_OBJECT *map, UNPACK_OBJECT key,
                             UNPACK_OBJECT item);

struct unpack_user {
    UNPACK_BUILDER *builder;
    size_t budget; /* Every value takes a byte, so all declared counts must fit in the input's size. */
};

static inline bool unpack_afford(struct unpack_user *user, size_t values) {
    if (values > user->budget) return false;
    user->budget -= values;
    return true;
}

#define msgpack_unpack_struct(name) struct unpack##name
#define msgpack_unpack_func(type, name) static inline type unpack##name
#define msgpack_unpack_callback(name) unpack_on##name
#define msgpack_unpack_object UNPACK_OBJECT
#define msgpack_unpack_user struct unpack_user

#define unpack_on_root(user) ((UNPACK_OBJECT){0})
#define unpack_on_nil(user, made) build_nil((user)->builder, made)
#define unpack_on_false(user, made) build_flag((user)->builder, false, made)
#define unpack_on_true(user, made) build_flag((user)->builder, true, made)
#define unpack_on_int64(user, integer, made) build_integer((user)->builder, integer, made)
#define unpack_on_int32 unpack_on_int64
#define unpack_on_int16 unpack_on_int64
#define unpack_on_int8 unpack_on_int64
#define unpack_on_uint32 unpack_on_int64
#define unpack_on_uint16 unpack_on_int64
#define unpack_on_uint8 unpack_on_int64
#define unpack_on_uint64(user, integer, made)                                                                \
    ((integer) > INT64_MAX ? UNPACK_BIG_INTEGER : unpack_on_int64(user, (int64_t)(integer), made))
#define unpack_on_double(user, number, made) build_float((user)->builder, number, made)
#define unpack_on_float unpack_on_double
#define unpack_on_str(user, base, at, size, made)                                                            \
    build_string((user)->builder, (struct bytes){(size) ? (at) : (base), size}, made)
#define unpack_on_bin unpack_on_str
#define unpack_on_ext(user, base, at, size, made)                                                            \
    build_extension((user)->builder, (struct bytes){at, size}, made)
#define unpack_on_array(user, count, made)                                                                   \
    (unpack_afford(user, count) ? build_array((user)->builder, count, made) : UNPACK_CUT_SHORT)
#define unpack_on_array_item(user, array, item) build_item((user)->builder, array, item)
#define unpack_on_map(user, count, made)                                                                     \
    (unpack_afford(user, 2 * (size_t)(count)) ? build_map((user)->builder, count, made) : UNPACK_CUT_SHORT)
#define unpack_on_map_item(user, map, key, item) build_pair((user)->builder, map, key, item)

#include <msgpack/unpack_template.h>

/* Takes one value off the front of `input`. */
static inline enum unpack_status unpack_next(UNPACK_BUILDER *builder, struct bytes *input,
                                             UNPACK_OBJECT *made) {
    if (input->size == 0) return UNPACK_CUT_SHORT;
    struct unpack_context context;
    size_t used = 0;
    context.user = (struct unpack_user){builder, input->size};
    unpack_init(&context);
    int status = unpack_execute(&context, input->data, input->size, &used);
    if (status != 1) return status == 0 ? UNPACK_CUT_SHORT : (enum unpack_status)status;
    *made = unpack_data(&context);
    input->data += used;
    input->size -= used;
    return UNPACK_OK;
}

#endif
