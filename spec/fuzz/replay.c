/* Stands in for libFuzzer, with any compiler: runs each file that it is given, its prefixes, and the file
 * with one bit changed in each byte in turn. */
#include <glib.h>
#include <stdio.h>

#include "fuzz.h"

/* On a copy of just that size, so that a sanitizer sees a read past the end. */
static void run(const char *data, size_t size) {
    uint8_t *copy = memcpy(memory_alloc(size), data, size);
    LLVMFuzzerTestOneInput(copy, size);
    free(copy);
}

int main(int count, char **words) {
    size_t runs = 0;
    for (int i = 1; i < count; i++) {
        char *data;
        size_t size;
        if (!g_file_get_contents(words[i], &data, &size, NULL)) {
            fprintf(stderr, "cannot read %s\n", words[i]);
            return 1;
        }
        for (size_t at = 0; at < size; at++, runs += 2) {
            run(data, at + 1);
            data[at] = (char)(data[at] ^ 1 << at % 8);
            run(data, size);
            data[at] = (char)(data[at] ^ 1 << at % 8);
        }
        g_free(data);
    }
    fprintf(stderr, "stat::number_of_executed_units: %zu\n", runs);
    return runs == 0;
}
