// Compiles only if abi.h agrees with PMIx's own headers.
#include <pmix.h>

#include "../abi.h"

#define SAME(a, b) _Static_assert((a) == (b), #a " differs from " #b)
#define SAME_TEXT(name) SAME(__builtin_strcmp(WEFT_##name, PMIX_##name), 0)
#define SAME_NUMBER(name) SAME((int64_t)WEFT_##name, (int64_t)PMIX_##name)
#define SAME_SIZE(type) SAME(sizeof(struct weft_##type), sizeof(pmix_##type##_t))
#define SAME_FIELD(type, field)                                                 \
	SAME(offsetof(struct weft_##type, field), offsetof(pmix_##type##_t, field)); \
	SAME(sizeof((struct weft_##type *)0)->field, sizeof((pmix_##type##_t *)0)->field)

SAME_NUMBER(SUCCESS);
SAME_NUMBER(OPERATION_SUCCEEDED);
SAME_NUMBER(BOOL);
SAME_NUMBER(STRING);
SAME_NUMBER(UINT32);
SAME_NUMBER(BYTE_OBJECT);
SAME_NUMBER(GLOBAL);
SAME_NUMBER(RANK_WILDCARD);
SAME_TEXT(JOB_SIZE);
SAME_TEXT(COLLECT_DATA);

SAME_SIZE(proc);
SAME_FIELD(proc, nspace);
SAME_FIELD(proc, rank);

SAME_SIZE(value);
SAME_FIELD(value, type);
SAME_FIELD(value, data.flag);
SAME_FIELD(value, data.string);
SAME_FIELD(value, data.uint32);
SAME_FIELD(value, data.bo.bytes);
SAME_FIELD(value, data.bo.size);

SAME_SIZE(info);
SAME_FIELD(info, key);
SAME_FIELD(info, flags);
SAME_FIELD(info, value);

SAME_SIZE(pdata);
SAME_FIELD(pdata, proc);
SAME_FIELD(pdata, key);
SAME_FIELD(pdata, value);

#define PROC pmix_proc_t
#define VALUE pmix_value_t
#define INFO pmix_info_t
#define PDATA pmix_pdata_t
#define X(result, name, ...) \
	_Static_assert(__builtin_types_compatible_p(result(__VA_ARGS__), __typeof__(PMIx_##name)), "PMIx_" #name " has another type");
WEFT_PMIX_CALLS(X)
