/* Whom an HTTP client of ours speaks to, and believes. */
#ifndef STEMMA_EFFECTS_HTTP_TRUST_H
#define STEMMA_EFFECTS_HTTP_TRUST_H

#include <curl/curl.h>
#include <stdbool.h>

/* The server alone, with no proxy, as it gets tokens and secrets. Over https, the system's authorities must
 * vouch for it, or those in the PEM file, if one is given. */
static inline void trust_apply(CURL *handle, const char *ca_file) {
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (ca_file) curl_easy_setopt(handle, CURLOPT_CAINFO, ca_file);
}

/* Trying again would not help. */
static inline bool trust_has_failed(CURLcode result) {
    return result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
}

#endif
