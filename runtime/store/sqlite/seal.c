#include "store/sqlite/seal.h"

#include <glib.h>
#include <pthread.h>

#include "base/hash.h"
#include "store/sqlite/gather.h"

/* Only a database with this page size, and this much reserved in each page, is sealed. */
#define SEAL_PAGE_BYTES 8192
enum { SEAL_BYTES = 8 };
/* Of SQLite's header, at the start of the file. */
enum { HEADER_BYTES = 100, HEADER_PAGE_SIZE = 16, HEADER_RESERVED = 20 };
/* The first byte of a page of a b-tree. */
enum { INDEX_INTERIOR = 2, TABLE_INTERIOR = 5, INDEX_LEAF = 10, TABLE_LEAF = 13 };
enum { SEAL_AT = SEAL_PAGE_BYTES - SEAL_BYTES };

/* Lies behind the default VFS's own file. */
struct sealed_file {
    struct gather gather;
    bool sealed;
};

static sqlite3_vfs *plain_vfs, sealing_vfs;

static struct sealed_file *sealed_file_of(sqlite3_file *file) {
    return CONTAINER_OF(file->pMethods, struct sealed_file, gather.methods);
}

/* Learns from the header, as it passes, whether the file has room for seals. */
static bool is_sealed_page(struct sealed_file *self, const unsigned char *data, int size, int64_t offset) {
    if (offset == 0 && size >= HEADER_BYTES)
        self->sealed = data[HEADER_PAGE_SIZE] << 8 == SEAL_PAGE_BYTES && data[HEADER_RESERVED] == SEAL_BYTES;
    return self->sealed && size == SEAL_PAGE_BYTES;
}

/* Leaves the header out, so that a newer format's number is read as such. */
static uint64_t seal_of(const char *page, int64_t offset) {
    size_t skipped = offset == 0 ? HEADER_BYTES : 0;
    uint64_t hash = hash_mix(hash_bytes((struct bytes){page + skipped, SEAL_AT - skipped}), (uint64_t)offset);
    return GUINT64_TO_BE(hash);
}

/* A torn write can leave zeros for the seal and the cells before it. SQLite would take those for rows that
 * sort first, and a search would pass them by. No cell begins with four zeros. */
static bool has_blank_cell(const unsigned char *page, int64_t offset) {
    const unsigned char *head = page + (offset == 0 ? HEADER_BYTES : 0);
    bool is_leaf = head[0] == INDEX_LEAF || head[0] == TABLE_LEAF;
    if (!is_leaf && head[0] != INDEX_INTERIOR && head[0] != TABLE_INTERIOR) return false;
    const unsigned char *pointer = head + (is_leaf ? 8 : 12);
    for (int left = head[3] << 8 | head[4]; left && pointer < page + SEAL_AT; left--, pointer += 2) {
        int at = pointer[0] << 8 | pointer[1];
        if (at < SEAL_AT && memcmp(page + at, "\0\0\0", 4) == 0) return true;
    }
    return false;
}

/* Pages in the cache and the WAL have zeros for a seal. Those pass, since the sqlite3 shell, just by opening
 * a store that was killed, copies its WAL into the file. */
static int sealed_read(sqlite3_file *file, void *data, int size, sqlite3_int64 offset) {
    struct sealed_file *self = sealed_file_of(file);
    int rc = gather_read(file, data, size, offset);
    if (rc != SQLITE_OK && rc != SQLITE_IOERR_SHORT_READ) return rc;
    if (!is_sealed_page(self, data, size, offset)) return rc;
    char *page = data;
    uint64_t seal;
    memcpy(&seal, page + SEAL_AT, SEAL_BYTES);
    memset(page + SEAL_AT, 0, SEAL_BYTES);
    bool is_sound = seal ? seal == seal_of(page, offset) : !has_blank_cell(data, offset);
    return rc == SQLITE_OK && is_sound ? SQLITE_OK : SQLITE_CORRUPT;
}

static int sealed_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset) {
    struct sealed_file *self = sealed_file_of(file);
    if (!is_sealed_page(self, data, size, offset)) return gather_write(file, data, size, offset);
    char page[SEAL_PAGE_BYTES];
    uint64_t seal = seal_of(data, offset);
    memcpy(page, data, SEAL_AT);
    memcpy(page + SEAL_AT, &seal, SEAL_BYTES);
    return gather_write(file, page, size, offset);
}

static int sealed_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *out_flags) {
    (void)vfs;
    int rc = plain_vfs->xOpen(plain_vfs, name, file, flags, out_flags);
    if (rc != SQLITE_OK || !(flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL))) return rc;
    struct sealed_file *self = (struct sealed_file *)((char *)file + plain_vfs->szOsFile);
    self->sealed = false;
    gather_install(&self->gather, file);
    if (flags & SQLITE_OPEN_WAL) return SQLITE_OK;
    self->gather.methods.xRead = sealed_read;
    self->gather.methods.xWrite = sealed_write;
    return SQLITE_OK;
}

static void register_vfs(void) {
    plain_vfs = memory_checked(sqlite3_vfs_find(NULL));
    sealing_vfs = *plain_vfs;
    sealing_vfs.zName = "stemma";
    sealing_vfs.szOsFile += sizeof(struct sealed_file);
    sealing_vfs.xOpen = sealed_open;
    sqlite3_vfs_register(&sealing_vfs, 0);
}

const char *seal_vfs(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_vfs);
    return sealing_vfs.zName;
}

int seal_lay_out(sqlite3 *connection) {
    int rc = sqlite3_exec(connection, "PRAGMA page_size = " G_STRINGIFY(SEAL_PAGE_BYTES), NULL, NULL, NULL);
    return rc ? rc : sqlite3_file_control(connection, "main", SQLITE_FCNTL_RESERVE_BYTES, &(int){SEAL_BYTES});
}
