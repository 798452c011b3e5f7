// Runs the shim against the quirks of releases that Debian does not have. Like PMIx 2, this
// library makes short values, here at the edge of a page that cannot be read. Like 5.0.11
// and 6.1, it hands a long string back as a compressed one.
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define free(value) // no value here is malloc's
#include "../shim.h"

enum { SHORT_VALUE = 24, COMPRESSED_STRING = 42, COMPRESS_OVER = 4096 };

static VALUE stored;
static char *edge;

static int commit(void) { return WEFT_SUCCESS; }

static int store(uint8_t scope, const char *key, VALUE *value) {
	stored = *value;
	if (value->type == WEFT_STRING && strlen(value->data.string) > COMPRESS_OVER) stored.type = COMPRESSED_STRING;
	return WEFT_SUCCESS;
}

static int fetch(const PROC *owner, const char *key, const INFO *info, size_t count, VALUE **value) {
	*value = memcpy(edge - SHORT_VALUE, &stored, SHORT_VALUE);
	return WEFT_SUCCESS;
}

int main(void) {
	long page = sysconf(_SC_PAGESIZE);
	edge = (char *)mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + page;
	assert(mprotect(edge, page, PROT_NONE) == 0);
	pmix.Put = store, pmix.Commit = commit, pmix.Get = fetch;

	static char address[6000];
	size_t size = sizeof address - 1;
	struct weft_byte_object found;
	assert(weft_pmix_put("key", memset(address, 'a', size), size) == WEFT_SUCCESS);
	assert(weft_pmix_get(0, "key", &found) == WEFT_SUCCESS);
	assert(found.size == size && memcmp(found.bytes, address, size) == 0);
}
