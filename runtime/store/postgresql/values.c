#include "store/postgresql/values.h"

_Static_assert(STORE_PARTITIONS == 256, "the SQL spells it out");

/* Dimensions, whether it has NULLs, the elements' type, their count, and the first index. */
enum { ARRAY_HEAD_BYTES = 5 * 4, BITS_HEAD_BYTES = 4 };

static void put_number(char *out, uint64_t number, size_t size) {
    for (; size--; number >>= 8) out[size] = (char)number;
}

static void put_set(char *out, const struct partitions *set) {
    memset(out, 0, PG_SET_BYTES);
    for (uint32_t i = 0; i < STORE_PARTITIONS; i++)
        ((unsigned char *)out)[i / 8] |= (unsigned char)(partitions_have(set, i) << (7 - i % 8));
}

struct pg_value pg_number(uint64_t number) {
    struct pg_value value = {.type = PG_INT8, .size = sizeof number};
    put_number(value.own, number, sizeof number);
    return value;
}

struct pg_value pg_bytes(struct bytes bytes) {
    return (struct pg_value){.type = PG_BYTEA, .size = bytes.size, .borrowed = bytes.data};
}

struct pg_value pg_text(const char *text) {
    return (struct pg_value){.type = PG_TEXT, .size = strlen(text), .borrowed = text};
}

struct pg_value pg_set(struct partitions set) {
    struct pg_value value = {.type = PG_VARBIT, .size = BITS_HEAD_BYTES + PG_SET_BYTES};
    put_number(value.own, STORE_PARTITIONS, BITS_HEAD_BYTES);
    put_set(value.own + BITS_HEAD_BYTES, &set);
    return value;
}

/* Room for `size` more bytes, behind that for the head. */
static char *extend(struct pg_array *array, size_t head_size, size_t size) {
    size_t skipped = array->data.size ? 0 : head_size;
    char *room = buffer_reserve(&array->data, skipped + size) + skipped;
    array->data.size += skipped + size;
    return room;
}

static char *add_element(struct pg_array *array, size_t size) {
    char *room = extend(array, ARRAY_HEAD_BYTES, 4 + size);
    put_number(room, size, 4);
    array->count++;
    return room + 4;
}

void pg_add_number(struct pg_array *array, uint64_t number) {
    put_number(add_element(array, sizeof number), number, sizeof number);
}

void pg_add_bytes(struct pg_array *array, struct bytes bytes) {
    char *room = add_element(array, bytes.size);
    if (bytes.size) memcpy(room, bytes.data, bytes.size);
}

void pg_add_set(struct pg_array *array, struct partitions set) {
    put_set(extend(array, BITS_HEAD_BYTES, PG_SET_BYTES), &set);
    array->count++;
}

static struct pg_value finish(struct pg_array *array, enum pg_type type, const uint32_t *head, size_t count) {
    extend(array, count * 4, 0);
    for (size_t i = 0; i < count; i++) put_number(array->data.data + i * 4, head[i], 4);
    return (struct pg_value){.type = type, .size = array->data.size, .borrowed = array->data.data};
}

struct pg_value pg_numbers(struct pg_array *array) {
    return finish(array, PG_INT8S, (uint32_t[]){1, 0, PG_INT8, array->count, 1}, ARRAY_HEAD_BYTES / 4);
}

struct pg_value pg_byteas(struct pg_array *array) {
    return finish(array, PG_BYTEAS, (uint32_t[]){1, 0, PG_BYTEA, array->count, 1}, ARRAY_HEAD_BYTES / 4);
}

struct pg_value pg_sets(struct pg_array *array) {
    return finish(array, PG_VARBIT, (uint32_t[]){array->count * STORE_PARTITIONS}, BITS_HEAD_BYTES / 4);
}

void pg_arrays_free(struct pg_array *arrays, size_t count) {
    for (size_t i = 0; i < count; i++) {
        buffer_free(&arrays[i].data);
        arrays[i].count = 0;
    }
}

bool pg_next(struct pg_rows *rows) {
    if (rows->taken >= PQntuples(rows->result)) return false;
    rows->taken++;
    rows->column = 0;
    return true;
}

struct bytes pg_take_bytes(struct pg_rows *rows) {
    int row = rows->taken - 1, column = rows->column++;
    return (struct bytes){PQgetvalue(rows->result, row, column),
                          (size_t)PQgetlength(rows->result, row, column)};
}

int64_t pg_take_number(struct pg_rows *rows) {
    struct bytes cell = pg_take_bytes(rows);
    uint64_t number = 0;
    for (size_t i = 0; i < cell.size; i++) number = number << 8 | (unsigned char)cell.data[i];
    return cell.size ? (int64_t)number : NEVER_MS;
}

struct partitions pg_take_set(struct pg_rows *rows) {
    struct bytes cell = pg_take_bytes(rows);
    struct partitions set = NO_PARTITIONS;
    for (uint32_t i = 0; i < STORE_PARTITIONS && BITS_HEAD_BYTES + i / 8 < cell.size; i++)
        if ((unsigned char)cell.data[BITS_HEAD_BYTES + i / 8] >> (7 - i % 8) & 1) partitions_add(&set, i);
    return set;
}

struct row pg_take_columns(struct pg_rows *rows) {
    struct row row = {.path = pg_take_bytes(rows), .body = NO_BYTES};
    row.scope = (uint32_t)pg_take_number(rows);
    row.partition = (uint32_t)pg_take_number(rows);
    row.incarnation = (uint64_t)pg_take_number(rows);
    row.version = (uint32_t)pg_take_number(rows);
    row.status = (enum status)pg_take_number(rows);
    row.faults = (uint32_t)pg_take_number(rows);
    row.wake_ms = pg_take_number(rows);
    row.expire_ms = pg_take_number(rows);
    return row;
}
