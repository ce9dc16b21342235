#include "api/tls/identity.h"

#include <errno.h>
#include <glib.h>
#include <gnutls/x509.h>
#include <stdio.h>

#include "base/quote.h"

enum { MOST_FILE_BYTES = 1 << 20, MOST_CERTIFICATES = 16 };

#define PRIORITIES                                                                                           \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-AES-256-CBC:-AES-128-CBC:%SERVER_PRECEDENCE"

struct loading {
    gnutls_datum_t text; /* Of the file that was read last, and terminated. */
    gnutls_x509_crt_t chain[MOST_CERTIFICATES];
    unsigned count;
    gnutls_x509_privkey_t key;
};

static int read_file(const char *name, gnutls_datum_t *text, struct error *error) {
    FILE *file = fopen(name, "rbe");
    text->size = file ? (unsigned)fread(text->data, 1, MOST_FILE_BYTES, file) : 0;
    text->data[text->size] = '\0';
    bool is_read = file && !ferror(file);
    if (!is_read) error_set(error, STEMMA_BAD_VALUE, "it cannot be read: %s", strerror(errno));
    if (file) fclose(file);
    return is_read ? 0 : STEMMA_BAD_VALUE;
}

static void show_time(time_t time, char *text, size_t size) {
    strftime(text, size, "%FT%TZ", gmtime_r(&time, &(struct tm){0}));
}

static int read_chain(const char *name, struct loading *loading, struct identity *identity,
                      struct error *error) {
    if (read_file(name, &loading->text, error)) return (int)error->code;
    int count = gnutls_x509_crt_list_import(loading->chain, &(unsigned){MOST_CERTIFICATES}, &loading->text,
                                            GNUTLS_X509_FMT_PEM, 0);
    if (count <= 0) return error_set(error, STEMMA_BAD_VALUE, "it holds no certificate in the PEM format");
    loading->count = (unsigned)count;
    time_t from = gnutls_x509_crt_get_activation_time(loading->chain[0]),
           until = gnutls_x509_crt_get_expiration_time(loading->chain[0]), now = time(NULL);
    show_time(now < from ? from : until, identity->expires, sizeof identity->expires);
    if (from <= now && now <= until) return 0;
    return error_set(error, STEMMA_BAD_VALUE, "it %s %s", now < from ? "is not valid before" : "expired at",
                     identity->expires);
}

static int read_key(const char *name, struct loading *loading, const struct identity *identity,
                    struct error *error) {
    if (read_file(name, &loading->text, error)) return (int)error->code;
    const char *text = (const char *)loading->text.data;
    if (strstr(text, "BEGIN ENCRYPTED") || strstr(text, ",ENCRYPTED"))
        return error_set(error, STEMMA_BAD_VALUE,
                         "it is protected by a password; `openssl pkey -in FILE` prints it without");
    if (gnutls_x509_privkey_import2(loading->key, &loading->text, GNUTLS_X509_FMT_PEM, NULL, 0) < 0)
        return error_set(error, STEMMA_BAD_VALUE, "it holds no private key in the PEM format");
    int rc = gnutls_certificate_set_x509_key(identity->credentials, loading->chain, (int)loading->count,
                                             loading->key);
    if (rc >= 0) return 0;
    return error_set(error, STEMMA_BAD_VALUE, "%s",
                     rc == GNUTLS_E_CERTIFICATE_KEY_MISMATCH
                         ? "it does not match the first certificate in the certificate's file"
                         : gnutls_strerror(rc));
}

int identity_load(const struct identity_files *files, struct identity **loaded, struct error *error) {
    struct identity *identity = g_rc_box_new0(struct identity);
    struct loading loading = {.text.data = memory_zeroed(MOST_FILE_BYTES + 1)};
    if (gnutls_certificate_allocate_credentials(&identity->credentials) ||
        gnutls_priority_init(&identity->priorities, PRIORITIES, NULL) ||
        gnutls_x509_privkey_init(&loading.key))
        memory_exhausted();
    int rc = 0;
    if (read_chain(files->certificate, &loading, identity, error))
        rc = error_prefix(error, "the certificate %s", quote_text(bytes_of(files->certificate)).text);
    else if (read_key(files->key, &loading, identity, error))
        rc = error_prefix(error, "the key %s", quote_text(bytes_of(files->key)).text);
    explicit_bzero(loading.text.data, MOST_FILE_BYTES);
    free(loading.text.data);
    while (loading.count) gnutls_x509_crt_deinit(loading.chain[--loading.count]);
    gnutls_x509_privkey_deinit(loading.key);
    if (rc) identity_release(identity);
    if (!rc) *loaded = identity;
    return rc;
}

struct identity *identity_present(struct identity *identity, gnutls_session_t session) {
    if (gnutls_priority_set(session, identity->priorities) ||
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, identity->credentials))
        memory_exhausted();
    return g_rc_box_acquire(identity);
}

static void clear(void *last) {
    struct identity *identity = last;
    gnutls_certificate_free_credentials(identity->credentials);
    gnutls_priority_deinit(identity->priorities);
}

void identity_release(struct identity *identity) {
    if (identity) g_rc_box_release_full(identity, clear);
}
