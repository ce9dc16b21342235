/* Reads lines from a terminal, with editing, history and completion. There is one editor. */
#ifndef STEMMA_CLI_EDITOR_H
#define STEMMA_CLI_EDITOR_H

#include "base/buffer.h"

/* Given the line up to the cursor, appends whole words, one a line, and returns the size of the part of a
 * word that is typed already. Each begins with that part. */
typedef size_t completer(void *context, struct bytes line, struct buffer *words);

enum editor_outcome { EDITOR_LINE, EDITOR_INTERRUPTED, EDITOR_END };

void editor_open(completer *complete, void *context);
void editor_close(void);
/* Appends the line, with its end. */
enum editor_outcome editor_read(const char *prompt, struct buffer *line);
/* Adds to the history, which outlasts the process. */
void editor_remember(struct bytes text);
/* Takes whole lines for stderr, and keeps them clear of a line that is being edited. Threads: any. */
void editor_interject(struct buffer *text);

#endif
