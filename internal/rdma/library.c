//go:build cgo && !noverbs

#define _GNU_SOURCE
#include "shim.h"
#if WEFT_HAS_HEADERS
#include <dlfcn.h>
#include <stdio.h>

#include "library.h"

struct weft_library weft_ibv;
struct weft_efa_library weft_efadv;

static void *find(void *library, const char *name, const char *version) {
#ifdef __GLIBC__
	return dlvsym(library, name, version);
#else
	// Other C libraries know only the default version, which is the one we want.
	return dlsym(library, name);
#endif
}

bool weft_load(char *reason, size_t size) {
	void *library = dlopen("libibverbs.so.1", RTLD_NOW);
	if (!library) goto fail;

#define FIND(field, symbol, version) \
	if (!(weft_ibv.field = find(library, symbol, "IBVERBS_" version))) goto fail;
#define X(name, version) FIND(name, "ibv_" #name, version)
	WEFT_CLASSIC_CALLS(X)
	FIND(query_port, "ibv_query_port", "1.1")
	FIND(reg_mr_iova2, "ibv_reg_mr_iova2", "1.8")
	FIND(query_gid_table, "_ibv_query_gid_table", "1.11")
	return true;

fail:
	snprintf(reason, size, "%s", dlerror());
	return false;
}

bool weft_load_efa(char *reason, size_t size) {
	void *library = dlopen("libefa.so.1", RTLD_NOW);
	bool found = library &&
		(weft_efadv.query_device = find(library, "efadv_query_device", "EFA_1.1")) &&
		(weft_efadv.create_qp_ex = find(library, "efadv_create_qp_ex", "EFA_1.1"));
	if (!found) snprintf(reason, size, "%s", dlerror());
	return found;
}
#endif
