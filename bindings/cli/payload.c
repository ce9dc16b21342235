#include "cli/payload.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>

#include "base/json.h"

enum { MOST_BYTES = 512 << 20, CHUNK_BYTES = 1 << 16 }; /* No setting allows a larger message. */

static int read_all(FILE *file, const char *name, struct buffer *text, struct error *error) {
    while (file && !feof(file) && !ferror(file) && text->size <= MOST_BYTES)
        text->size += fread(buffer_reserve(text, CHUNK_BYTES), 1, CHUNK_BYTES, file);
    if (!file || ferror(file))
        return error_set(error, STEMMA_NOT_FOUND, "cannot read %s: %s", name, strerror(errno));
    if (text->size <= MOST_BYTES) return 0;
    return error_set(error, STEMMA_LIMIT, "%s has more than %d MiB", name, MOST_BYTES >> 20);
}

static int read_word(const char *word, unsigned max_levels, struct buffer *out, struct error *error) {
    int rc = json_to_packed(bytes_of(word), max_levels, out, error);
    if (rc != STEMMA_BAD_VALUE || !g_ascii_isalpha(word[0])) return rc;
    return error_prefix(error, "text needs quotes that the shell leaves, as in '\"text\"'");
}

int payload_read(const char *word, unsigned max_levels, struct buffer *out, struct error *error) {
    bool named = word[0] == '@';
    if (!named && strcmp(word, "-") != 0) return read_word(word, max_levels, out, error);
    FILE *file = named ? fopen(word + 1, "rbe") : stdin;
    struct buffer text = {0};
    int rc = read_all(file, named ? word + 1 : "standard input", &text, error);
    if (named && file) fclose(file);
    if (rc == 0) rc = json_to_packed(buffer_bytes(&text), max_levels, out, error);
    buffer_free(&text);
    return rc;
}
