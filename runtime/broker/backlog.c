/* The backlog is a row of sheets: each a page of letters with consecutive ids, and an item that says which of
 * them are gone. */
#include "base/pack.h"
#include "broker/queue.h"

enum { SHEET_LETTERS = 1024, SHEET_BYTES = 240 << 10, READ_AHEAD = 8 };
/* Looking for what has expired reads a whole sheet, so it is put off by a millisecond for this many. */
enum { SWEEP_LETTERS_A_MS = 8 };

struct sheet {
    struct page page; /* Its number is the first id. */
    struct link changed;
    uint32_t count, live, slot;
    int64_t bytes, sent_ms;
    int64_t sweep_ms;
    uint8_t gone[SHEET_LETTERS / 8];
};

static struct sheet *sheet_at(const struct queue *queue, guint index) { return queue->sheets->pdata[index]; }
static bool is_gone(const struct sheet *sheet, size_t at) { return sheet->gone[at / 8] >> at % 8 & 1; }

/* The first that has this id or later ones. */
static guint locate(const struct queue *queue, uint64_t id) {
    guint low = 0, high = queue->sheets->len;
    while (low < high) {
        guint middle = low ? low + (high - low) / 2 : 0; /* Most often it is the first. */
        const struct sheet *sheet = sheet_at(queue, middle);
        if (sheet->page.number + sheet->count <= id) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void note_change(struct queue *queue, struct sheet *sheet) {
    if (sheet->changed.next || !instance_is_durable(queue->at.instance)) return;
    ring_append(&queue->changed_sheets, &sheet->changed);
    ledger_touch(queue->at.core, queue->at.instance);
}

static void set_sweep(struct queue *queue, struct sheet *sheet, int64_t sweep_ms) {
    sheet->sweep_ms = sweep_ms;
    if (sweep_ms == NEVER_MS) heap_remove(&queue->expiries, &sheet->slot);
    if (sweep_ms != NEVER_MS) heap_put(&queue->expiries, &sheet->slot, sweep_ms, sheet->page.number);
}

static struct sheet *add_sheet(struct queue *queue, uint64_t first, bool stored) {
    struct sheet *sheet = memory_zeroed(sizeof *sheet);
    page_open(queue->at.core, &sheet->page, queue->at.instance, first, stored);
    sheet->sweep_ms = NEVER_MS;
    g_ptr_array_add(queue->sheets, sheet);
    return sheet;
}

static void free_sheet(struct queue *queue, struct sheet *sheet) {
    if (sheet->changed.next) ring_remove(&queue->changed_sheets, &sheet->changed);
    heap_remove(&queue->expiries, &sheet->slot);
    holding_drop(queue->at.core, queue->at.instance, HOLDING_SHEET, sheet->page.number);
    page_delete(queue->at.core, &sheet->page);
    free(sheet);
}

void backlog_seal(struct queue *queue) {
    struct buffer *out = &queue->at.scratch;
    for (struct link *link; (link = ring_shift(&queue->changed_sheets));) {
        const struct sheet *sheet = CONTAINER_OF(link, struct sheet, changed);
        buffer_recycle(out);
        pack_array(out, 7);
        pack_uint64(out, sheet->page.number);
        pack_uint32(out, sheet->count);
        pack_uint32(out, sheet->live);
        pack_int64(out, sheet->bytes);
        pack_int64(out, sheet->sent_ms);
        pack_int64(out, sheet->sweep_ms == NEVER_MS ? 0 : sheet->sweep_ms);
        pack_blob(out, (struct bytes){(const char *)sheet->gone,
                                      sheet->live == sheet->count ? 0 : (sheet->count + 7) / 8});
        holding_put(queue->at.core, queue->at.instance, HOLDING_SHEET, sheet->page.number, buffer_bytes(out));
    }
}

static void restore_sheet(struct queue *queue, struct bytes packed) {
    struct record record;
    record_read(&record, &packed);
    struct sheet *sheet = add_sheet(queue, record_number(&record), true);
    sheet->count = (uint32_t)record_number(&record);
    sheet->live = (uint32_t)record_number(&record);
    sheet->bytes = (int64_t)record_number(&record);
    sheet->sent_ms = (int64_t)record_number(&record);
    int64_t sweep_ms = (int64_t)record_number(&record);
    if (sweep_ms) set_sweep(queue, sheet, sweep_ms);
    struct bytes gone = record_bytes(&record);
    memcpy(sheet->gone, gone.data, MIN(gone.size, sizeof sheet->gone));
    queue->backlog += sheet->live;
    queue->depth += sheet->live;
    queue->bytes += sheet->bytes;
}

static int compare_sheets(const void *left, const void *right) {
    return compare_numbers((*(struct sheet *const *)left)->page.number,
                           (*(struct sheet *const *)right)->page.number);
}

void backlog_restore(struct queue *queue) {
    EACH_ITEM(struct message, kept, queue->at.instance, LIST_KEPT)
    if (holding_is(kept, HOLDING_SHEET)) restore_sheet(queue, message_payload(kept));
    g_ptr_array_sort(queue->sheets, compare_sheets);
}

void backlog_close(struct queue *queue) {
    heap_free(&queue->expiries);
    for (guint i = 0; i < queue->sheets->len; i++) {
        page_close(queue->at.core, &sheet_at(queue, i)->page);
        free(sheet_at(queue, i));
    }
}

void backlog_append(struct queue *queue, struct letter *letter) {
    struct sheet *sheet = queue->sheets->len ? sheet_at(queue, queue->sheets->len - 1) : NULL;
    letter->id = ++queue->at.instance->next_id;
    if (!sheet || sheet->page.state != PAGE_HERE || sheet->page.number + sheet->count != letter->id ||
        sheet->count == SHEET_LETTERS || sheet->page.body.size >= SHEET_BYTES) {
        sheet = add_sheet(queue, letter->id, false);
        sheet->sent_ms = letter->sent_ms;
    }
    buffer_recycle(&queue->at.scratch);
    letter_pack(&queue->at.scratch, letter);
    page_append(queue->at.core, &sheet->page, buffer_bytes(&queue->at.scratch));
    sheet->count++;
    sheet->live++;
    sheet->bytes += letter_bytes(letter);
    queue->backlog++;
    if (letter->expire_ms < sheet->sweep_ms) set_sweep(queue, sheet, letter->expire_ms);
    note_change(queue, sheet);
}

/* Whether its letters can be read in this turn. */
static bool open_sheet(struct queue *queue, struct sheet *sheet) {
    bool open = page_fetch(queue->at.core, &sheet->page) && queue->budget > 0;
    queue->later |= !open;
    return open;
}

static struct letter read_letter(struct queue *queue, struct sheet *sheet, size_t at) {
    struct letter letter = letter_read(page_record(queue->at.core, &sheet->page, at));
    queue->budget -= 1 + (int)(letter.packed.size >> 12);
    return letter;
}

/* Loads take turns with commits, so a fast consumer needs several pages for each. */
static void read_ahead(struct queue *queue, guint index) {
    int64_t bytes = 0;
    for (guint ahead = index + 1; ahead <= index + READ_AHEAD && ahead < queue->sheets->len; ahead++) {
        if ((bytes += sheet_at(queue, ahead)->bytes) > (int64_t)READ_AHEAD * SHEET_BYTES) return;
        page_fetch(queue->at.core, &sheet_at(queue, ahead)->page);
    }
}

enum found backlog_seek(struct queue *queue, uint64_t *cursor, const struct selector *selector, uint64_t node,
                        struct letter *letter) {
    for (guint index = locate(queue, *cursor); index < queue->sheets->len; index++) {
        struct sheet *sheet = sheet_at(queue, index);
        bool open = open_sheet(queue, sheet);
        uint64_t first = sheet->page.number;
        if (!open || *cursor <= first) read_ahead(queue, index);
        if (!open) return FOUND_LATER;
        for (*cursor = MAX(*cursor, first); *cursor < first + sheet->count; ++*cursor) {
            if (is_gone(sheet, *cursor - first)) continue;
            *letter = read_letter(queue, sheet, *cursor - first);
            if (selector_match(selector, letter->headers) && locality_allows(queue->at.core, letter, node))
                return FOUND;
        }
    }
    return FOUND_NONE;
}

void backlog_remove(struct queue *queue, const struct letter *letter) {
    guint index = locate(queue, letter->id);
    struct sheet *sheet = sheet_at(queue, index);
    size_t at = letter->id - sheet->page.number;
    sheet->gone[at / 8] |= (uint8_t)(1 << at % 8);
    sheet->bytes -= letter_bytes(letter);
    queue->backlog--;
    if (--sheet->live) {
        note_change(queue, sheet);
    } else {
        free_sheet(queue, g_ptr_array_remove_index(queue->sheets, index));
    }
}

static void sweep(struct queue *queue, struct sheet *sheet) {
    int64_t now_ms = queue->at.core->now_ms, next_ms = NEVER_MS;
    for (size_t at = 0; at < sheet->count; at++) {
        if (is_gone(sheet, at)) continue;
        struct letter letter = read_letter(queue, sheet, at);
        if (letter.expire_ms > now_ms) {
            next_ms = MIN(next_ms, letter.expire_ms);
            continue;
        }
        bool last = sheet->live == 1;
        intake_bury(queue, &letter, REASON_EXPIRED, NO_BYTES);
        backlog_remove(queue, &letter);
        if (last) return;
    }
    set_sweep(queue, sheet, MAX(next_ms, now_ms + sheet->live / SWEEP_LETTERS_A_MS));
    note_change(queue, sheet);
}

void backlog_expire(struct queue *queue) {
    while (heap_next_ms(&queue->expiries) <= queue->at.core->now_ms) {
        struct sheet *sheet = CONTAINER_OF(queue->expiries.entries[0].slot, struct sheet, slot);
        if (!open_sheet(queue, sheet)) return;
        sweep(queue, sheet);
    }
}

void backlog_purge(struct queue *queue) {
    for (guint i = 0; i < queue->sheets->len; i++) {
        queue->bytes -= sheet_at(queue, i)->bytes;
        free_sheet(queue, sheet_at(queue, i));
    }
    g_ptr_array_set_size(queue->sheets, 0);
    queue->depth -= queue->backlog;
    queue->backlog = 0;
}

int64_t backlog_oldest_ms(struct queue *queue) {
    if (queue->sheets->len == 0) return NEVER_MS;
    struct sheet *sheet = sheet_at(queue, 0);
    if (sheet->page.state != PAGE_HERE) return sheet->sent_ms;
    size_t at = 0;
    while (is_gone(sheet, at)) at++;
    return read_letter(queue, sheet, at).sent_ms;
}
