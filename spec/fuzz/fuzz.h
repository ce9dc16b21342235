/* What the fuzz targets share. Each defines fuzz_one, and asserts what must hold of any input. */
#ifndef STEMMA_FUZZ_H
#define STEMMA_FUZZ_H

#include <assert.h>

#include "base/tree.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void fuzz_one(struct bytes input);

/* Each takes its part off the front of the input. */
struct bytes fuzz_take_line(struct bytes *input);
uint64_t fuzz_take_number(struct bytes *input, size_t size);

/* Gives `rc`, having checked that a refusal is `bad_value` or `limit`, with one line of UTF-8. */
int fuzz_checked(int rc, const struct error *error);

/* Whether two values are the same, in whatever order their maps are. Neither may repeat a key. */
bool fuzz_same_value(struct bytes a, struct bytes b);

#endif
