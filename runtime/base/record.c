#include "base/record.h"

#define MSGPACK_EMBED_STACK_SIZE 2
#include <msgpack.h>
#include <msgpack/unpack_define.h>

#define msgpack_unpack_struct(name) struct reader##name
#define msgpack_unpack_func(type, name) static type reader##name
#define msgpack_unpack_callback(name) on##name
#define msgpack_unpack_object char
#define msgpack_unpack_user struct record *

struct reader_context;
typedef struct reader_context reader_context;

/* NOLINTBEGIN(readability-non-const-parameter): the template fixes these signatures. */
static inline int put(struct record *record, const char *data, uint64_t number) {
    if (record->count == RECORD_MAX_FIELDS) return -1;
    record->fields[record->count].data = data;
    record->fields[record->count++].number = number;
    return 0;
}

#define ON_NUMBER(name, type)                                                                                \
    static inline int on_##name(struct record **record, type number, char *object) {                         \
        *object = 0;                                                                                         \
        return put(*record, NULL, (uint64_t)(int64_t)number);                                                \
    }
#define ON_CONSTANT(name, number)                                                                            \
    static inline int on_##name(struct record **record, char *object) {                                      \
        *object = 0;                                                                                         \
        return put(*record, NULL, number);                                                                   \
    }
#define ON_BYTES(name)                                                                                       \
    static inline int on_##name(struct record **record, const char *base, const char *data, unsigned size,   \
                                char *object) {                                                              \
        *object = 0;                                                                                         \
        return put(*record, size ? data : base, size);                                                       \
    }
ON_NUMBER(uint8, uint8_t)
ON_NUMBER(uint16, uint16_t)
ON_NUMBER(uint32, uint32_t)
ON_NUMBER(uint64, uint64_t)
ON_NUMBER(int8, int8_t)
ON_NUMBER(int16, int16_t)
ON_NUMBER(int32, int32_t)
ON_NUMBER(int64, int64_t)
ON_CONSTANT(nil, 0)
ON_CONSTANT(false, 0)
ON_CONSTANT(true, 1)
ON_BYTES(str)
ON_BYTES(bin)
#define on_root(record) 0
#define on_array(record, count, object) (*(object) = 1, 0)
#define on_array_item(record, array, item) ((item) ? -1 : 0)
#define on_float(...) (-1)
#define on_double(...) (-1)
#define on_ext(...) (-1)
#define on_map(record, count, object) (*(object) = 0, -1)
#define on_map_item(...) (-1)
/* NOLINTEND(readability-non-const-parameter) */

#include <msgpack/unpack_template.h>

bool record_read(struct record *record, struct bytes *input) {
    record->count = record->next = 0;
    if (input->size == 0) return false;
    struct reader_context reader;
    size_t used = 0;
    reader_init(&reader);
    reader.user = record;
    if (reader_execute(&reader, input->data, input->size, &used) != 1 || !reader_data(&reader)) return false;
    input->data += used;
    input->size -= used;
    return true;
}
