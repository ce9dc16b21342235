/* Ctrl-C at the prompt of the REPL: it ends what is under way, and not the process. There is one catcher. */
#ifndef STEMMA_CLI_INTERRUPT_H
#define STEMMA_CLI_INTERRUPT_H

#include "api/node.h"

/* `node` may be NULL; otherwise its waits are interrupted, and it must outlast the catching. */
void interrupt_catch(struct node *node);
void interrupt_release(void);

bool interrupt_is_pending(void);
void interrupt_clear(void);
/* Readable while one is pending; -1 if none is being caught. */
int interrupt_descriptor(void);
/* False if it was cut short. */
bool interrupt_sleep(int duration_ms);

#endif
