#include "base/check.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "base/calendar.h"

enum { QUOTED_COLUMNS = 60 };

int check_refuse(const msgpack_object *value, const char *expected, struct error *error) {
    struct buffer shown = {0};
    text_value_line(&shown, value, QUOTED_COLUMNS);
    error_set(error, STEMMA_BAD_VALUE, "expected %s, got %.*s", expected, BYTES_ARGS(shown));
    buffer_free(&shown);
    return STEMMA_BAD_VALUE;
}

int check_text(const msgpack_object *value, struct bytes *text, struct error *error) {
    *text = tree_text(value);
    return value->type == MSGPACK_OBJECT_STR ? 0 : check_refuse(value, "text", error);
}

int check_flag(const msgpack_object *value, bool *flag, struct error *error) {
    *flag = tree_flag(value) || bytes_equal(tree_text(value), BYTES("true"));
    if (*flag || value->type == MSGPACK_OBJECT_BOOLEAN || bytes_equal(tree_text(value), BYTES("false")))
        return 0;
    return check_refuse(value, "true or false", error);
}

static bool read_integer(const msgpack_object *value, int64_t *number) {
    if (value->type == MSGPACK_OBJECT_STR) {
        char *digits = bytes_copy(tree_text(value));
        gint64 parsed = 0;
        bool whole = strlen(digits) == value->via.str.size &&
                     g_ascii_string_to_signed(digits, 10, INT64_MIN, INT64_MAX, &parsed, NULL);
        free(digits);
        *number = parsed;
        return whole;
    }
    if (text_is_float(value)) { /* Lua's 1e3 and 2^10 are floats. */
        if (!(fabs(value->via.f64) < 0x1p63)) return false;
        *number = (int64_t)value->via.f64;
        return (double)*number == value->via.f64;
    }
    *number = tree_integer(value, 0);
    return text_is_number(value);
}

int check_integer(const msgpack_object *value, int64_t least, int64_t most, int64_t *number,
                  struct error *error) {
    if (read_integer(value, number) && *number >= least && *number <= most) return 0;
    char expected[96] = "a whole number";
    if (most < INT64_MAX)
        snprintf(expected, sizeof expected, "a whole number from %" PRId64 " to %" PRId64, least, most);
    else if (least > INT64_MIN)
        snprintf(expected, sizeof expected, "a whole number, at least %" PRId64, least);
    return check_refuse(value, expected, error);
}

int check_size(const msgpack_object *value, int64_t least, int64_t most, int64_t *size, struct error *error) {
    static const char *const units[] = {"KiB", "MiB", "GiB"};
    struct bytes text = tree_text(value);
    msgpack_object count = *value;
    int64_t unit = 1;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (text.size < 3 || memcmp(text.data + text.size - 3, units[i], 3) != 0) continue;
        count.via.str.size -= 3;
        unit = INT64_C(1024) << (10 * i);
    }
    if (read_integer(&count, size) && !__builtin_mul_overflow(*size, unit, size) && *size >= least &&
        *size <= most)
        return 0;
    char expected[128];
    snprintf(expected, sizeof expected, "a size such as 16MiB, from %" PRId64 " to %" PRId64 " bytes", least,
             most);
    return check_refuse(value, expected, error);
}

int check_duration(const msgpack_object *value, int64_t *duration_ms, struct error *error) {
    if (value->type == MSGPACK_OBJECT_STR) return duration_parse(tree_text(value), duration_ms, error);
    if (text_is_number(value)) return duration_from_seconds(text_number(value), duration_ms, error);
    return check_refuse(value, "seconds, or a duration such as \"15m\"", error);
}

int check_time(const msgpack_object *value, int64_t *time_ms, struct error *error) {
    if (value->type == MSGPACK_OBJECT_STR) return calendar_parse(tree_text(value), time_ms, error);
    if (text_is_number(value)) return calendar_from_seconds(text_number(value), time_ms, error);
    return check_refuse(value, "Unix seconds or ISO 8601 text", error);
}

static const char *row_name(const void *rows, size_t row_size, size_t index) {
    return *(const char *const *)(const void *)((const char *)rows + index * row_size);
}

int check_choice(const msgpack_object *name, const char *kind, const void *rows, size_t count,
                 size_t row_size, size_t *index, struct error *error) {
    struct bytes wanted = tree_text(name);
    for (*index = 0; *index < count; ++*index)
        if (bytes_equal(wanted, bytes_of(row_name(rows, row_size, *index)))) return 0;

    struct buffer message = {0};
    text_value_line(&message, name, QUOTED_COLUMNS);
    for (size_t i = 0; i < count; i++) {
        const char *before = i == 0 ? "; expected " : i + 1 == count ? " or " : ", ";
        buffer_printf(&message, "%s%s", before, row_name(rows, row_size, i));
    }
    error_set(error, STEMMA_BAD_VALUE, "unknown %s %.*s", kind, BYTES_ARGS(message));
    buffer_free(&message);
    return STEMMA_BAD_VALUE;
}
