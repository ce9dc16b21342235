/* Reads one argument or setting. Numbers and flags may come as text, as they do from a command line or a
 * URL. Errors are `bad_value`; the caller puts the name in front. */
#ifndef STEMMA_BASE_CHECK_H
#define STEMMA_BASE_CHECK_H

#include "base/tree.h"

/* Says what was expected instead of this value. */
int check_refuse(const msgpack_object *value, const char *expected, struct error *error);

int check_text(const msgpack_object *value, struct bytes *text, struct error *error);
int check_flag(const msgpack_object *value, bool *flag, struct error *error);
int check_integer(const msgpack_object *value, int64_t least, int64_t most, int64_t *number,
                  struct error *error);
/* Bytes, or text such as "16MiB". */
int check_size(const msgpack_object *value, int64_t least, int64_t most, int64_t *size, struct error *error);
int check_duration(const msgpack_object *value, int64_t *duration_ms, struct error *error);
int check_time(const msgpack_object *value, int64_t *time_ms, struct error *error);

/* Finds the row that `name` names, among rows that each begin with their name. `kind` is for the error,
 * which lists them all. */
int check_choice(const msgpack_object *name, const char *kind, const void *rows, size_t count,
                 size_t row_size, size_t *index, struct error *error);
#define CHECK_CHOICE(name, kind, rows, index, error)                                                         \
    check_choice(name, kind, rows, COUNT_OF(rows), sizeof((rows)[0]), index, error)

#endif
