/* A config file: Lua that sets globals, or returns a table. It can call `os.getenv` and `tonumber` and
 * nothing else, and has little time and memory. */
#ifndef STEMMA_CLI_SERVE_FILE_H
#define STEMMA_CLI_SERVE_FILE_H

#include "base/error.h"

/* Appends its values, packed. `bad_value`, with file and line. */
int serve_file_evaluate(const char *name, struct buffer *out, struct error *error);

#endif
