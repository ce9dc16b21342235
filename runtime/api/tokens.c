#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "api/tokens_parts.h"
#include "base/pack.h"
#include "base/record.h"

#define NOTE_KIND "token"
#define ROOT_ID "root"

struct tokens {
    pthread_mutex_t lock; /* Never held over a write to the store, which every request would wait for. */
    GHashTable *by_digest, *by_id;
};

static void spell(const unsigned char *bytes, char *digits) {
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++) {
        *digits++ = "0123456789abcdef"[bytes[i] >> 4];
        *digits++ = "0123456789abcdef"[bytes[i] & 15];
    }
    *digits = '\0';
}

struct digest tokens_digest_of(struct bytes secret) {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
    struct digest digest;
    spell(SHA256((const unsigned char *)secret.data, secret.size, bytes), digest.digits);
    return digest;
}

static void token_free(void *pointer) {
    struct token *token = pointer;
    free(token->prefix);
    free(token->label);
    free(token->maker);
    free(token);
}

static void pack_note(struct buffer *out, const struct token *token, struct bytes prefix,
                      struct bytes label) {
    pack_array(out, 7);
    pack_uint64(out, token->revoked);
    pack_uint64(out, token->grant.role);
    pack_uint64(out, (uint64_t)token->created_ms);
    pack_string(out, prefix);
    pack_string(out, label);
    pack_text(out, token->maker);
    pack_flag(out, token->of_node);
}

/* Of a token that is known already, only its revocation can be news. */
static void take_note(void *context, struct bytes name, struct bytes value) {
    struct tokens *tokens = context;
    struct record record;
    if (!record_read(&record, &value)) return;
    struct token *token = memory_zeroed(sizeof *token);
    snprintf(token->digest.digits, sizeof token->digest.digits, "%.*s", BYTES_ARGS(name));
    memcpy(token->id, token->digest.digits, ID_DIGITS);
    uint64_t revoked = record_number(&record);
    token->revoked = (enum revocation)MIN(revoked, REVOKED_WITH_OFFSPRING);
    uint64_t role = record_number(&record);
    token->created_ms = (int64_t)record_number(&record);
    token->prefix = bytes_copy(record_bytes(&record));
    token->label = bytes_copy(record_bytes(&record));
    token->maker = bytes_copy(record_bytes(&record));
    token->of_node = record_number(&record);
    /* So that all nodes' own tokens have the same idempotency keys. */
    token->grant = (struct grant){token->of_node ? ROOT_ID : token->id,
                                  role <= ROLE_ADMIN ? (enum role)role : ROLE_READ, bytes_of(token->prefix)};

    pthread_mutex_lock(&tokens->lock);
    struct token *known = g_hash_table_lookup(tokens->by_digest, token->digest.digits);
    if (known) {
        known->revoked = MAX(known->revoked, token->revoked);
    } else {
        g_hash_table_insert(tokens->by_digest, token->digest.digits, token);
        g_hash_table_insert(tokens->by_id, token->id, token);
    }
    pthread_mutex_unlock(&tokens->lock);
    if (known) token_free(token);
}

int tokens_open(struct store *store, struct tokens **opened, struct error *error) {
    struct tokens *tokens = *opened = memory_alloc(sizeof *tokens);
    *tokens = (struct tokens){PTHREAD_MUTEX_INITIALIZER,
                              g_hash_table_new_full(g_str_hash, g_str_equal, NULL, token_free),
                              g_hash_table_new(g_str_hash, g_str_equal)};
    return tokens_refresh(tokens, store, error);
}

int tokens_refresh(struct tokens *tokens, struct store *store, struct error *error) {
    return store->notes(store, NOTE_KIND, take_note, tokens, error);
}

void tokens_close(struct tokens *tokens) {
    if (!tokens) return;
    g_hash_table_unref(tokens->by_id);
    g_hash_table_unref(tokens->by_digest);
    pthread_mutex_destroy(&tokens->lock);
    free(tokens);
}

/* Under the lock. Asking its makers each time lets one write revoke them all, also one that is being made. */
static bool is_revoked(const struct tokens *tokens, const struct token *token) {
    if (token->revoked) return true;
    while ((token = g_hash_table_lookup(tokens->by_id, token->maker)))
        if (token->revoked == REVOKED_WITH_OFFSPRING) return true;
    return false;
}

const struct token *tokens_look_up(struct tokens *tokens, const struct digest *digest, bool *revoked) {
    pthread_mutex_lock(&tokens->lock);
    const struct token *token = g_hash_table_lookup(tokens->by_digest, digest->digits);
    *revoked = token && is_revoked(tokens, token);
    pthread_mutex_unlock(&tokens->lock);
    return token;
}

const struct grant *tokens_admit(struct tokens *tokens, struct bytes root, struct bytes secret) {
    static const struct grant every_right = {ROOT_ID, ROLE_ADMIN, {"", 0}};
    if (root.size && secret.size == root.size && CRYPTO_memcmp(secret.data, root.data, root.size) == 0)
        return &every_right;
    struct digest digest = tokens_digest_of(secret);
    bool revoked;
    const struct token *token = tokens_look_up(tokens, &digest, &revoked);
    return token && !revoked ? &token->grant : NULL;
}

static void spell_secret(const unsigned char *bytes, struct token_secret *secret) {
    _Static_assert(sizeof secret->text >= sizeof TOKENS_PREFIX + (size_t)2 * SHA256_DIGEST_LENGTH, "it fits");
    spell(bytes, stpcpy(secret->text, TOKENS_PREFIX));
}

int tokens_random_secret(struct token_secret *secret, struct error *error) {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
    if (RAND_bytes(bytes, sizeof bytes) != 1)
        return error_set(error, STEMMA_UNAVAILABLE, "the system has no random numbers to make a token from");
    spell_secret(bytes, secret);
    return 0;
}

/* A repeat must give the same secret, which is kept nowhere: so it follows from the caller's own. */
int tokens_make_secret(const struct arguments *arguments, struct token_secret *secret, struct error *error) {
    struct bytes own = arguments->caller->secret;
    if (!arguments->has_key || own.size == 0) return tokens_random_secret(secret, error);
    unsigned char request[sizeof arguments->key + sizeof arguments->fingerprint], bytes[SHA256_DIGEST_LENGTH];
    memcpy(request, arguments->key, sizeof arguments->key);
    memcpy(request + sizeof arguments->key, arguments->fingerprint, sizeof arguments->fingerprint);
    spell_secret(
        memory_checked(HMAC(EVP_sha256(), own.data, (int)own.size, request, sizeof request, bytes, NULL)),
        secret);
    return 0;
}

int tokens_save(struct node *node, const struct token *token, struct bytes prefix, struct bytes label,
                struct error *error) {
    struct buffer note = {0};
    struct bytes name = bytes_of(token->digest.digits);
    pack_note(&note, token, prefix, label);
    int rc = node->store->set_note(node->store, NOTE_KIND, name, buffer_bytes(&note), error);
    if (rc == 0) take_note(node->tokens, name, buffer_bytes(&note));
    if (rc == 0) rc = engine_hail(node->engine, NO_BYTES, NO_BYTES, NULL, NULL, error);
    buffer_free(&note);
    return rc;
}

bool tokens_has_revoked(struct tokens *tokens, struct bytes secret) {
    struct digest digest = tokens_digest_of(secret);
    bool revoked;
    tokens_look_up(tokens, &digest, &revoked);
    return revoked;
}

int tokens_enrol(struct node *node, struct bytes secret, struct error *error) {
    struct token token = {.grant.role = ROLE_ADMIN,
                          .digest = tokens_digest_of(secret),
                          .maker = "",
                          .created_ms = engine_now_ms(node->engine),
                          .of_node = true};
    bool revoked;
    if (tokens_look_up(node->tokens, &token.digest, &revoked)) return 0;
    char *label = g_strconcat("node ", engine_name(node->engine), NULL);
    int rc = tokens_save(node, &token, NO_BYTES, bytes_of(label), error);
    g_free(label);
    return rc;
}

static int compare_ages(const void *left, const void *right) {
    const struct token *a = *(struct token *const *)left, *b = *(struct token *const *)right;
    return a->created_ms == b->created_ms ? strcmp(a->id, b->id) : a->created_ms < b->created_ms ? -1 : 1;
}

GPtrArray *tokens_gather(struct tokens *tokens, struct bytes top, bool also_revoked) {
    GPtrArray *found = g_ptr_array_new();
    GHashTableIter each;
    pthread_mutex_lock(&tokens->lock);
    g_hash_table_iter_init(&each, tokens->by_digest);
    for (struct token *token; g_hash_table_iter_next(&each, NULL, (void **)&token);)
        if ((also_revoked || !is_revoked(tokens, token)) &&
            grant_covers(&(struct grant){.prefix = top}, token->grant.prefix))
            g_ptr_array_add(found, token);
    pthread_mutex_unlock(&tokens->lock);
    g_ptr_array_sort(found, compare_ages);
    return found;
}
