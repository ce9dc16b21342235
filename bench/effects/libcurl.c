/* What libcurl alone reaches, with 64 requests at once and their answers thrown away:
 * libcurl URL SECONDS [HEADER...]. Prints requests a second. */
#include <curl/curl.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { AT_ONCE = 64, LONGEST_WAIT_MS = 100 };

static size_t discard(char *data, size_t one, size_t size, void *context) { /* NOLINT: libcurl's signature. */
    (void)data, (void)one, (void)context;
    return size;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Gives how many have been answered. */
static long repeat_finished(CURLM *multi) {
    long count = 0;
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(multi, &left)); count++) {
        CURL *handle = message->easy_handle;
        if (message->data.result) errx(1, "%s", curl_easy_strerror(message->data.result));
        curl_multi_remove_handle(multi, handle);
        curl_multi_add_handle(multi, handle);
    }
    return count;
}

int main(int count, char **words) {
    if (count < 3) errx(2, "usage: libcurl URL SECONDS [HEADER...]");
    CURLM *multi = curl_multi_init();
    struct curl_slist *headers = NULL;
    for (int i = 3; i < count; i++) headers = curl_slist_append(headers, words[i]);
    for (int i = 0; i < AT_ONCE; i++) {
        CURL *handle = curl_easy_init();
        curl_easy_setopt(handle, CURLOPT_URL, words[1]);
        curl_easy_setopt(handle, CURLOPT_PROXY, "");
        curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
        curl_easy_setopt(handle, CURLOPT_FAILONERROR, 1L);
        curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
        curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, discard);
        curl_multi_add_handle(multi, handle);
    }
    double began = now(), until = began + strtod(words[2], NULL);
    long answered = 0;
    while (now() < until) {
        curl_multi_perform(multi, &(int){0});
        long more = repeat_finished(multi);
        if (more == 0) curl_multi_poll(multi, NULL, 0, LONGEST_WAIT_MS, NULL);
        answered += more;
    }
    printf("%.0f\n", (double)answered / (now() - began));
    return 0;
}
