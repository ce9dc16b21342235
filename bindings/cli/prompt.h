/* The Lua state of the REPL: the operations as functions, `help`, completion and the printing of values. */
#ifndef STEMMA_CLI_PROMPT_H
#define STEMMA_CLI_PROMPT_H

#include "cli/editor.h"
#include "host/handle.h"

struct prompt {
    lua_State *L;
    struct handle *handle;
    const char *program; /* What `deploy()` deploys, or NULL. */
    bool follows;        /* Whether a `logs` or `watch` that is printed goes on. */

    /* The last operation, and where Lua's registry has its answer. That is printed in the operation's way. */
    const struct operation *performed;
    int answer;
    struct buffer shown;
};

/* A state with Lua's libraries and Stemma's modules. */
void prompt_open(struct prompt *prompt);
/* Makes the methods of the handle on top of the stack global functions, and pops it. */
void prompt_adopt(struct prompt *prompt);
/* Closes the handle too. */
void prompt_close(struct prompt *prompt);

enum prompt_outcome { PROMPT_DONE, PROMPT_FAILED, PROMPT_UNFINISHED, PROMPT_LEAVE };
/* Runs an expression or statements, and prints the values or the error. Unless the text is `final`, one that
 * more lines could finish is left alone. */
enum prompt_outcome prompt_evaluate(struct prompt *prompt, struct bytes text, bool final);

completer prompt_complete;     /* Its context is the prompt. */
int prompt_help(lua_State *L); /* help(topic) */

#endif
