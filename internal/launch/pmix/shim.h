// Calls into libpmix, in plain types, for shim.go alone. An int result is a PMIx status, and
// any string or bytes given back are the caller's to free.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "abi.h"

#define PROC struct weft_proc
#define VALUE struct weft_value
#define INFO struct weft_info
#define PDATA struct weft_pdata

static struct {
#define X(result, name, ...) result (*name)(__VA_ARGS__);
	WEFT_PMIX_CALLS(X)
#undef X
} pmix;

static PROC me;

// weft_pmix_load writes a reason if it fails. No other function works until it has succeeded.
static bool weft_pmix_load(const char *library, char *reason, size_t size) {
	// The library's plug-ins expect its symbols to be global.
	void *handle = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
	if (!handle) goto fail;
#define X(result, name, ...) \
	if (!(pmix.name = dlsym(handle, "PMIx_" #name))) goto fail;
	WEFT_PMIX_CALLS(X)
	return true;

fail:
	snprintf(reason, size, "%s", dlerror());
	return false;
}

static const char *weft_pmix_explain(int status) { return pmix.Error_string(status); }

// get fills in found's data, which stays empty unless the value has found's type.
static int get(uint32_t rank, const char *key, VALUE *found) {
	PROC owner = me;
	owner.rank = rank;
	VALUE *value = NULL;
	int status = pmix.Get(&owner, key, NULL, 0, &value);
	if (status == WEFT_SUCCESS && value && value->type == found->type) found->data.bo = value->data.bo; // the widest in use
	free(value);
	return status;
}

static int weft_pmix_init(PROC *self, uint32_t *size) {
	int status = pmix.Init(&me, NULL, 0);
	if (status != WEFT_SUCCESS) return status;
	VALUE value = {.type = WEFT_UINT32};
	status = get(WEFT_RANK_WILDCARD, WEFT_JOB_SIZE, &value);
	*self = me;
	*size = value.data.uint32;
	return status;
}

static int weft_pmix_finalize(void) { return pmix.Finalize(NULL, 0); }

// PMIx 5.0.11 and 6.1 compress a string of over 4 KiB, and hand it back compressed.
// Bytes are left as they are.
static int weft_pmix_put(const char *key, char *bytes, size_t size) {
	VALUE value = {.type = WEFT_BYTE_OBJECT, .data.bo = {bytes, size}};
	int status = pmix.Put(WEFT_GLOBAL, key, &value);
	return status == WEFT_SUCCESS ? pmix.Commit() : status;
}

static int weft_pmix_fence(void) {
	INFO collect = {.key = WEFT_COLLECT_DATA, .value = {.type = WEFT_BOOL, .data.flag = true}};
	return pmix.Fence(NULL, 0, &collect, 1);
}

static int weft_pmix_get(uint32_t rank, const char *key, struct weft_byte_object *found) {
	VALUE value = {.type = WEFT_BYTE_OBJECT, .data.bo = {NULL, 0}};
	int status = get(rank, key, &value);
	*found = value.data.bo;
	return status;
}

static int weft_pmix_publish(const char *name, char *text) {
	INFO entry = {.value = {.type = WEFT_STRING, .data.string = text}};
	snprintf(entry.key, sizeof entry.key, "%s", name);
	return pmix.Publish(&entry, 1);
}

static char *weft_pmix_lookup(const char *name) {
	PDATA entry = {0};
	snprintf(entry.key, sizeof entry.key, "%s", name);
	bool found = pmix.Lookup(&entry, 1, NULL, 0) == WEFT_SUCCESS && entry.value.type == WEFT_STRING;
	return found ? entry.value.data.string : NULL;
}

static int weft_pmix_unpublish(char *name) { return pmix.Unpublish((char *[]){name, NULL}, NULL, 0); }
