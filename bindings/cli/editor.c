#include "cli/editor.h"

#include <errno.h>
#include <glib.h>
#include <histedit.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/interrupt.h"
#include "cli/output.h"

enum { HISTORY_ENTRIES = 1000, MOST_CHOICES = 100, MOST_COLUMNS = 6 };

static struct {
    EditLine *line;
    History *history;
    char *history_path;
    const char *prompt;
    completer *complete;
    void *context;

    pthread_mutex_t lock; /* Over the rest. */
    bool editing;
    struct buffer waiting; /* Interjections. */
    int news;              /* Readable while there are some, or the screen is `disturbed`. */
    atomic_bool disturbed;
} editor = {.lock = PTHREAD_MUTEX_INITIALIZER};

void editor_interject(struct buffer *text) {
    pthread_mutex_lock(&editor.lock);
    if (editor.editing) {
        buffer_add(&editor.waiting, buffer_bytes(text));
        buffer_free(text);
        eventfd_write(editor.news, 1);
    } else {
        output_aside(text);
    }
    pthread_mutex_unlock(&editor.lock);
}

/* Also prints what is waiting. */
static void set_editing(bool editing) {
    eventfd_t count;
    pthread_mutex_lock(&editor.lock);
    editor.editing = editing;
    eventfd_read(editor.news, &count);
    output_aside(&editor.waiting);
    pthread_mutex_unlock(&editor.lock);
}

static void on_disturbance(int number) { /* The window has a new size, or the shell has had the terminal. */
    (void)number;
    editor.disturbed = true;
    ssize_t written = write(editor.news, &(eventfd_t){1}, sizeof(eventfd_t));
    (void)written; /* It fails only if it is readable already. */
}

static void interject_now(void) {
    if (atomic_exchange(&editor.disturbed, false)) {
        el_set(editor.line, EL_PREP_TERM, 0);
        el_set(editor.line, EL_PREP_TERM, 1);
        el_resize(editor.line);
    }
    fputs("\r\033[J", stdout);
    fflush(stdout);
    set_editing(true);
    el_set(editor.line, EL_REFRESH);
}

static int read_character(EditLine *line, wchar_t *character) {
    (void)line;
    struct pollfd sources[] = {
        {interrupt_descriptor(), POLLIN, 0}, {editor.news, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    for (mbstate_t state = {0}; !interrupt_is_pending();) {
        if (poll(sources, COUNT_OF(sources), -1) < 0 || sources[0].revents) continue;
        if (sources[1].revents) interject_now();
        if (!sources[2].revents) continue;
        char byte;
        if (read(STDIN_FILENO, &byte, 1) != 1) return 0;
        size_t size = mbrtowc(character, &byte, 1, &state);
        if (size <= 1) return 1;
        if (size == (size_t)-1) state = (mbstate_t){0};
    }
    errno = EINTR;
    return -1;
}

static const char *give_prompt(EditLine *line) {
    (void)line;
    return editor.prompt;
}

static void show_choices(char **words, size_t count) {
    struct winsize window = {.ws_col = 80};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    size_t shown = MIN(count, MOST_CHOICES), widest = 0;
    for (size_t i = 0; i < shown; i++) widest = MAX(widest, strlen(words[i]));
    size_t columns = CLAMP(window.ws_col / (widest + 2), 1, MOST_COLUMNS);
    struct buffer cells = {0}, text = {0};
    buffer_add(&cells, BYTES("\n"));
    for (size_t i = 0; i < shown; i++) {
        text_safe(&cells, bytes_of(words[i]));
        buffer_add(&cells, (i + 1) % columns && i + 1 < shown ? BYTES("\t") : BYTES("\n"));
    }
    if (shown < count) buffer_add(&cells, BYTES("… and more\n"));
    text_columns(&text, buffer_bytes(&cells));
    output_answer(&text);
    buffer_free(&cells);
}

/* The size of what all the words begin with, in whole characters. */
static size_t shared_size(char **words, size_t count) {
    size_t size = strlen(words[0]);
    for (size_t i = 1; i < count; i++)
        while (strncmp(words[0], words[i], size) != 0) size--;
    while (size && (words[0][size] & 0xc0) == 0x80) size--;
    return size;
}

static unsigned char on_tab(EditLine *line, int key) {
    (void)key;
    const LineInfo *info = el_line(line);
    struct buffer found = {0};
    size_t typed = editor.complete(
        editor.context, (struct bytes){info->buffer, (size_t)(info->cursor - info->buffer)}, &found);
    if (found.size == 0) return CC_REFRESH_BEEP;
    found.data[found.size - 1] = '\0';
    char **words = g_strsplit(found.data, "\n", -1);
    size_t count = g_strv_length(words), shared = shared_size(words, count);
    if (shared > typed) {
        words[0][shared] = '\0';
        el_insertstr(line, words[0] + typed);
    } else if (count > 1) {
        show_choices(words, count);
    }
    g_strfreev(words);
    buffer_free(&found);
    return shared <= typed && count > 1 ? CC_REDISPLAY : CC_REFRESH;
}

static void open_history(void) {
    HistEvent event;
    char *folder = g_build_filename(g_get_user_state_dir(), "stemma", NULL);
    g_mkdir_with_parents(folder, 0700); /* Without it there is only no history next time. */
    editor.history_path = g_build_filename(folder, "history", NULL);
    g_free(folder);
    editor.history = history_init();
    history(editor.history, &event, H_SETSIZE, HISTORY_ENTRIES);
    history(editor.history, &event, H_SETUNIQUE, 1);
    history(editor.history, &event, H_LOAD, editor.history_path);
}

void editor_open(completer *complete, void *context) {
    /* libedit drops all that is not ASCII unless the locale is UTF-8. */
    setlocale(LC_CTYPE, "C.UTF-8");
    editor.complete = complete;
    editor.context = context;
    editor.news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    signal(SIGCONT, on_disturbance);
    signal(SIGWINCH, on_disturbance);
    open_history();
    EditLine *line = editor.line = el_init("stemma", stdin, stdout, stderr);
    el_set(line, EL_EDITOR, "emacs");
    el_set(line, EL_PROMPT, give_prompt);
    el_set(line, EL_HIST, history, editor.history);
    el_set(line, EL_GETCFN, read_character);
    el_wset(line, EL_ADDFN, L"complete", L"Complete a name or a path",
            on_tab); /* el_set would leak copies. */
    el_set(line, EL_BIND, "^I", "complete", NULL);
    el_set(line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_source(line, NULL);
}

void editor_close(void) {
    signal(SIGCONT, SIG_DFL);
    signal(SIGWINCH, SIG_DFL);
    el_end(editor.line);
    history_end(editor.history);
    g_free(editor.history_path);
    close(editor.news);
}

enum editor_outcome editor_read(const char *prompt, struct buffer *line) {
    int count;
    editor.prompt = prompt;
    el_resize(editor.line);
    el_set(editor.line, EL_PREP_TERM, 1); /* Before the prompt shows, or a quick Ctrl-D would be lost. */
    set_editing(true);
    const char *text = el_gets(editor.line, &count);
    if (!text && !interrupt_is_pending()) puts("");
    set_editing(false);
    if (!text) return interrupt_is_pending() ? EDITOR_INTERRUPTED : EDITOR_END;
    buffer_add(line, bytes_of(text));
    return EDITOR_LINE;
}

void editor_remember(struct bytes text) {
    HistEvent event;
    char *entry = bytes_copy(text);
    if (*g_strstrip(entry)) {
        history(editor.history, &event, H_ENTER, entry);
        history(editor.history, &event, H_SAVE, editor.history_path);
    }
    free(entry);
}
