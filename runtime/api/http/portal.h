/* The portal's files, which the build compiles in from runtime/api/portal. They hold no data, and so need no
 * token. */
#ifndef STEMMA_API_HTTP_PORTAL_H
#define STEMMA_API_HTTP_PORTAL_H

#include "api/http/page.h"

/* For "/", and all under "/portal/". */
page_writer portal_write;

#endif
