/* Which servers a client believes over HTTPS. */
#ifndef STEMMA_EFFECTS_HTTP_TRUST_H
#define STEMMA_EFFECTS_HTTP_TRUST_H

#include <curl/curl.h>

/* Those that the system's authorities vouch for, or those in the PEM file, if one is given. */
static inline void trust_apply(CURL *handle, const char *ca_file) {
    curl_easy_setopt(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (ca_file) curl_easy_setopt(handle, CURLOPT_CAINFO, ca_file);
}

#endif
