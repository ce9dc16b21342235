/* A packed value to JSON text. jansson spells the strings, but cannot lay the text out: it has one precision
 * for all the floats of a document, so that 0.1 beside 1/3 would come out as 0.10000000000000001. */
#include "base/json.h"

#include <float.h>
#include <glib.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "base/limits.h"
#include "base/quote.h"
#include "base/tree.h"

enum { MAX_LEVELS = LIMITS_MAX_LEVELS + 16, INDENT_SPACES = 2, FEW_MEMBERS = 8 };

struct writer {
    struct buffer *out;
    struct error *error;
    bool lenient, indented;
    struct bytes whole, rest;
    const uint32_t *sizes; /* See packed_measure. */
    json_t *string;        /* Made for the first string that is not plain, and reused. */
    unsigned levels;
    msgpack_object *way; /* The keys that lead to the value in hand. */
};

struct member {
    const char *name;
    uint32_t name_size;
    uint32_t offset; /* Of its key. */
};

/* Takes it off the front of the writer's rest. */
static int write_value(struct writer *writer);

static int refuse(const struct writer *writer, const char *fault) {
    return error_set(writer->error, STEMMA_BAD_VALUE, "%s %s, which JSON cannot hold",
                     quote_key_path("value", writer->way, writer->levels).text, fault);
}

static void write_integer(struct buffer *out, int64_t integer) {
    if (integer < 0) buffer_add(out, BYTES("-"));
    buffer_add_decimal(out, integer < 0 ? -(uint64_t)integer : (uint64_t)integer);
}

/* Between these, %.15g writes no exponent. */
static const double DECIMAL_START = 1e-4, DECIMAL_END = 1e15;

/* Most floats are decimals of a few digits, which need no printf. False if it needs more than DBL_DIG. */
static bool write_decimal(struct buffer *out, double number) {
    double size = fabs(number), scale = 1;
    int places = 0;
    for (; size * scale < DECIMAL_END / 10; places++) scale *= 10;
    uint64_t digits = (uint64_t)(size * scale + 0.5);
    if ((double)digits / scale != size) return false; /* Both are exact, so this rounds as reading does. */
    for (; places && digits % 10 == 0; places--) digits /= 10;
    char text[32], *end = text + sizeof text, *at = end;
    if (!places) *--at = '0';
    for (; places; places--, digits /= 10) *--at = (char)('0' + digits % 10);
    *--at = '.';
    do *--at = (char)('0' + digits % 10);
    while (digits /= 10);
    if (number < 0) *--at = '-';
    buffer_append(out, at, (size_t)(end - at));
    return true;
}

/* The fewest digits that read back, and never what would read back as an integer. */
static void write_finite(struct buffer *out, double number) {
    bool is_decimal = fabs(number) >= DECIMAL_START && fabs(number) < DECIMAL_END;
    if (is_decimal && write_decimal(out, number)) return;
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    /* %g drops trailing zeros, so 15 digits stand for any fewer, except where a float has fewer than 15. */
    for (int digits = isnormal(number) ? DBL_DIG + is_decimal : 1; digits <= DBL_DECIMAL_DIG; digits++) {
        char format[] = {'%', '.', (char)('0' + digits / 10), (char)('0' + digits % 10), 'g', '\0'};
        g_ascii_formatd(text, sizeof text, format, number);
        if (digits == DBL_DECIMAL_DIG || g_ascii_strtod(text, NULL) == number) break;
    }
    size_t size = strcspn(text, "e");
    buffer_append(out, text, size);
    if (text[size]) {
        buffer_add(out, BYTES("e"));
        write_integer(out, g_ascii_strtoll(text + size + 1, NULL, 10)); /* Not "e+07". */
    } else if (!strchr(text, '.')) {
        buffer_add(out, BYTES(".0"));
    }
}

static const char *name_infinite(double number) {
    return isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
}

static int write_float(struct writer *writer, double number) {
    if (isfinite(number)) {
        write_finite(writer->out, number);
    } else if (writer->lenient) {
        buffer_printf(writer->out, "\"%s\"", name_infinite(number));
    } else {
        return refuse(writer, isnan(number) ? "is NaN" : "is infinite");
    }
    return 0;
}

static int append(const char *data, size_t size, void *out) {
    buffer_append(out, data, size);
    return 0;
}

/* False if it is not UTF-8. */
static bool write_utf8(struct writer *writer, struct bytes text) {
    if (json_is_plain(text)) {
        buffer_add(writer->out, BYTES("\""));
        buffer_add(writer->out, text);
        buffer_add(writer->out, BYTES("\""));
        return true;
    }
    if (!writer->string) writer->string = memory_checked(json_string(""));
    if (json_string_setn(writer->string, text.data, text.size) != 0) return false;
    if (json_dump_callback(writer->string, append, writer->out, JSON_ENCODE_ANY) != 0) memory_exhausted();
    return true;
}

/* Spells each byte that is not UTF-8 as \xNN. */
static void write_binary(struct writer *writer, struct bytes string) {
    static const char digits[] = "0123456789ABCDEF";
    struct buffer text = {0};
    for (const char *at = string.data, *end = at + string.size, *stop; at < end; at = stop + (stop < end)) {
        bool whole = g_utf8_validate_len(at, (gsize)(end - at), &stop);
        buffer_append(&text, at, (size_t)(stop - at));
        if (whole) continue;
        unsigned char byte = (unsigned char)*stop;
        buffer_append(&text, (char[]){'\\', 'x', digits[byte >> 4], digits[byte & 15]}, 4);
    }
    if (!write_utf8(writer, buffer_bytes(&text))) memory_exhausted();
    buffer_free(&text);
}

static int write_string(struct writer *writer, struct bytes string, const char *fault) {
    if (write_utf8(writer, string)) return 0;
    if (!writer->lenient) return refuse(writer, fault);
    write_binary(writer, string);
    return 0;
}

static void write_break(const struct writer *writer, unsigned levels) {
    if (writer->indented) buffer_printf(writer->out, "\n%*s", (int)levels * INDENT_SPACES, "");
}

static void begin_entry(const struct writer *writer, size_t position) {
    if (position) buffer_add(writer->out, BYTES(","));
    write_break(writer, writer->levels + 1);
}

static int write_entry(struct writer *writer, msgpack_object key) {
    writer->way[writer->levels++] = key;
    int rc = write_value(writer);
    writer->levels--;
    return rc;
}

static int write_array(struct writer *writer, msgpack_object_array array) {
    buffer_add(writer->out, BYTES("["));
    for (uint32_t i = 0; i < array.size; i++) {
        begin_entry(writer, i);
        int rc = write_entry(writer, tree_of_integer((int64_t)i + 1));
        if (rc) return rc;
    }
    if (array.size) write_break(writer, writer->levels);
    buffer_add(writer->out, BYTES("]"));
    return 0;
}

static struct bytes name_of(const struct member *member) {
    return (struct bytes){member->name, member->name_size};
}

/* Goes to the member's value. */
static msgpack_object take_key(struct writer *writer, const struct member *member) {
    writer->rest = (struct bytes){writer->whole.data + member->offset, writer->whole.size - member->offset};
    return packed_head(&writer->rest);
}

/* For a key that is no string. Brackets tell 1 from "1". */
static void add_name(struct buffer *names, const msgpack_object *key, bool bracketed) {
    if (bracketed) buffer_add(names, BYTES("["));
    if (tree_is_integer(key)) {
        write_integer(names, key->via.i64);
    } else if (key->type == MSGPACK_OBJECT_BOOLEAN) {
        buffer_add(names, bytes_of(key->via.boolean ? "true" : "false"));
    } else if (isfinite(key->via.f64)) {
        write_finite(names, key->via.f64);
    } else {
        buffer_add(names, bytes_of(name_infinite(key->via.f64)));
    }
    if (bracketed) buffer_add(names, BYTES("]"));
}

static int members_by_name(const void *a, const void *b) { return bytes_compare(name_of(a), name_of(b)); }

/* Lists the pairs that the rest begins with, and passes them. */
static void list_members(struct writer *writer, struct member *members, size_t count, struct buffer *names,
                         bool bracketed) {
    struct bytes rest = writer->rest;
    names->size = 0;
    for (size_t i = 0; i < count; i++) {
        size_t offset = (size_t)(rest.data - writer->whole.data), named = names->size;
        msgpack_object key = packed_head(&rest);
        if (key.type == MSGPACK_OBJECT_STR) {
            members[i] = (struct member){key.via.str.ptr, key.via.str.size, (uint32_t)offset};
        } else {
            add_name(names, &key, bracketed);
            members[i] = (struct member){NULL, (uint32_t)(names->size - named), (uint32_t)offset};
        }
        struct bytes value = rest;
        msgpack_object head = packed_head(&rest);
        if (packed_count(&head) == 0) continue;
        size_t size = writer->sizes[value.data - writer->whole.data];
        rest = (struct bytes){value.data + size, value.size - size};
    }
    writer->rest = rest;
    for (size_t i = 0, named = 0; named < names->size; i++) { /* Now that they move no more. */
        if (members[i].name) continue;
        members[i].name = names->data + named;
        named += members[i].name_size;
    }
}

/* Returns the first of two members with one name, or NULL. */
static const struct member *sort_members(struct member *members, size_t count) {
    qsort(members, count, sizeof *members, members_by_name);
    for (size_t i = 1; i < count; i++)
        if (bytes_equal(name_of(&members[i - 1]), name_of(&members[i]))) return &members[i - 1];
    return NULL;
}

static int write_members(struct writer *writer, struct member *members, size_t count, struct buffer *names) {
    struct bytes pairs = writer->rest;
    list_members(writer, members, count, names, false);
    struct bytes after = writer->rest;
    const struct member *clash = sort_members(members, count);
    if (clash && !writer->lenient) {
        char fault[sizeof(struct quote) + 32];
        snprintf(fault, sizeof fault, "has two keys that read %s", quote_text(name_of(clash)).text);
        return refuse(writer, fault);
    }
    if (clash) {
        writer->rest = pairs;
        list_members(writer, members, count, names, true);
        sort_members(members, count);
    }
    buffer_add(writer->out, BYTES("{"));
    for (size_t i = 0; i < count; i++) {
        msgpack_object key = take_key(writer, &members[i]);
        if (!writer->lenient && key.type == MSGPACK_OBJECT_BOOLEAN)
            return refuse(writer, "has a key that is a boolean");
        if (!writer->lenient && key.type == MSGPACK_OBJECT_FLOAT64)
            return refuse(writer, "has a key that is a float");
        begin_entry(writer, i);
        int rc = write_string(writer, name_of(&members[i]), "has a key that is not UTF-8");
        if (rc) return rc;
        buffer_add(writer->out, writer->indented ? BYTES(": ") : BYTES(":"));
        rc = write_entry(writer, key);
        if (rc) return rc;
    }
    if (count) write_break(writer, writer->levels);
    buffer_add(writer->out, BYTES("}"));
    writer->rest = after;
    return 0;
}

static int write_object(struct writer *writer, msgpack_object_map map) {
    struct member few[FEW_MEMBERS];
    struct member *members = map.size > FEW_MEMBERS ? memory_alloc(map.size * sizeof *members) : few;
    struct buffer names = {0};
    int rc = write_members(writer, members, map.size, &names);
    if (names.data) buffer_free(&names);
    if (members != few) free(members);
    return rc;
}

static int write_value(struct writer *writer) {
    const msgpack_object head = packed_head(&writer->rest), *value = &head;
    switch (value->type) {
    case MSGPACK_OBJECT_MAP: return write_object(writer, value->via.map);
    case MSGPACK_OBJECT_ARRAY: return write_array(writer, value->via.array);
    case MSGPACK_OBJECT_STR: return write_string(writer, tree_text(value), "is a string that is not UTF-8");
    case MSGPACK_OBJECT_FLOAT64: return write_float(writer, value->via.f64);
    case MSGPACK_OBJECT_BOOLEAN:
        buffer_add(writer->out, bytes_of(value->via.boolean ? "true" : "false"));
        return 0;
    case MSGPACK_OBJECT_NIL: buffer_add(writer->out, BYTES("null")); return 0;
    default: write_integer(writer->out, value->via.i64); return 0;
    }
}

int json_from_packed(struct bytes packed, unsigned style, struct buffer *out, struct error *error) {
    /* Only the pages that are written to take memory. */
    uint32_t *sizes = memory_alloc(packed.size * sizeof *sizes);
    msgpack_object way[MAX_LEVELS];
    struct writer writer = {.out = out,
                            .error = error,
                            .lenient = style & JSON_LENIENT,
                            .indented = style & JSON_INDENTED,
                            .whole = packed,
                            .rest = packed,
                            .sizes = sizes,
                            .way = way};
    size_t start = out->size;
    int rc = packed_measure(packed, MAX_LEVELS, sizes, error);
    if (rc == 0) rc = write_value(&writer);
    if (rc) out->size = start;
    json_decref(writer.string);
    free(sizes);
    return rc;
}
