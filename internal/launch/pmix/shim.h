// Calls into libpmix, in plain types. An int result is a PMIx status, and any string
// or bytes given back are the caller's to free.
#include <stdlib.h>

#include "abi.h"

// weft_pmix_load writes a reason if it fails. No other function works until it has succeeded.
bool weft_pmix_load(const char *library, char *reason, size_t size);
const char *weft_pmix_explain(int status);

int weft_pmix_init(struct weft_proc *self, uint32_t *size);
int weft_pmix_finalize(void);

int weft_pmix_put(const char *key, char *bytes, size_t size);
int weft_pmix_fence(void);
int weft_pmix_get(uint32_t rank, const char *key, struct weft_byte_object *found);

int weft_pmix_publish(const char *name, char *text);
char *weft_pmix_lookup(const char *name);
int weft_pmix_unpublish(char *name);
