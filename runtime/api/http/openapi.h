/* The table of operations as an OpenAPI 3.0 document. */
#ifndef STEMMA_API_HTTP_OPENAPI_H
#define STEMMA_API_HTTP_OPENAPI_H

#include "api/http/page.h"

page_writer openapi_write;

#endif
