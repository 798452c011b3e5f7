// The part of PMIx's standard ABI that Weft uses, under names of its own so that
// testdata/abi.c can compare it with the real headers.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	WEFT_SUCCESS = 0,
	WEFT_OPERATION_SUCCEEDED = -157,
	WEFT_BOOL = 1, // types of value
	WEFT_STRING = 3,
	WEFT_UINT32 = 14,
	WEFT_BYTE_OBJECT = 27,
	WEFT_GLOBAL = 3, // the scope of all nodes
};

#define WEFT_RANK_WILDCARD (UINT32_MAX - 1)
#define WEFT_JOB_SIZE "pmix.job.size"
#define WEFT_COLLECT_DATA "pmix.collect"

struct weft_proc {
	char nspace[256];
	uint32_t rank;
};

struct weft_byte_object {
	char *bytes;
	size_t size;
};

// A value is 8 bytes shorter in PMIx 2, so none that the library made is copied whole,
// and no array has more than one.
struct weft_value {
	uint16_t type;
	union {
		bool flag;
		char *string;
		uint32_t uint32;
		struct weft_byte_object bo;
		void *widest[3];
	} data;
};

struct weft_info {
	char key[512];
	uint32_t flags;
	struct weft_value value;
};

struct weft_pdata {
	struct weft_proc proc;
	char key[512];
	struct weft_value value;
};

// X(result, name, parameters...) for each function, in terms of PROC, VALUE, INFO and PDATA.
#define WEFT_PMIX_CALLS(X)                                                   \
	X(int, Init, PROC *, INFO *, size_t)                                     \
	X(int, Finalize, const INFO *, size_t)                                   \
	X(int, Put, uint8_t, const char *, VALUE *)                              \
	X(int, Commit, void)                                                     \
	X(int, Fence, const PROC *, size_t, const INFO *, size_t)                \
	X(int, Get, const PROC *, const char *, const INFO *, size_t, VALUE **)  \
	X(int, Publish, const INFO *, size_t)                                    \
	X(int, Lookup, PDATA *, size_t, const INFO *, size_t)                    \
	X(int, Unpublish, char **, const INFO *, size_t)                         \
	X(const char *, Error_string, int)
