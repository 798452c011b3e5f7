#include "textflag.h"

// Each loop takes eight values at a time. AX is the index, CX the count and DI the output.

#define BROADCAST(value, x, y) \
	MOVL         $value, AX; \
	VMOVD        AX, x;      \
	VPBROADCASTD x, y

#define ROUNDING_CONSTANTS \
	BROADCAST(0x7fc00000, X5, Y5); \
	BROADCAST(0x7fff, X6, Y6);     \
	BROADCAST(1, X7, Y7)

#define LOAD_BFLOAT16(from, y) \
	VPMOVZXWD (from)(AX*2), y; \
	VPSLLD    $16, y, y

#define LOAD_FLOAT16(from, y) VCVTPH2PS (from)(AX*2), y

// Comparison 3 is "unordered", which only a NaN is with itself.
#define REPLACE_NANS \
	VCMPPS    $3, Y0, Y0, Y1; \
	VBLENDVPS Y1, Y5, Y0, Y0

// The stores round Y0.
#define STORE_BFLOAT16 \
	REPLACE_NANS;             \
	VPSRLD       $16, Y0, Y1; \
	VPAND        Y7, Y1, Y1;  \
	VPADDD       Y6, Y0, Y0;  \
	VPADDD       Y1, Y0, Y0;  \
	VPSRLD       $16, Y0, Y0; \
	VEXTRACTI128 $1, Y0, X1;  \
	VPACKUSDW    X1, X0, X0;  \
	VMOVDQU      X0, (DI)(AX*2)

#define STORE_FLOAT16 \
	REPLACE_NANS;         \
	VCVTPS2PH $0, Y0, X0; \
	VMOVDQU   X0, (DI)(AX*2)

#define REPEAT(label) \
	ADDQ $8, AX; \
	CMPQ AX, CX; \
	JLT  label;  \
	VZEROUPPER

// func widenBFloat16(out *float32, in *uint16, count int)
TEXT ·widenBFloat16(SB), NOSPLIT, $0-24
	MOVQ out+0(FP), DI
	MOVQ in+8(FP), SI
	MOVQ count+16(FP), CX
	XORL AX, AX

loop:
	LOAD_BFLOAT16(SI, Y0)
	VMOVUPS Y0, (DI)(AX*4)
	REPEAT(loop)
	RET

// func widenFloat16(out *float32, in *uint16, count int)
TEXT ·widenFloat16(SB), NOSPLIT, $0-24
	MOVQ out+0(FP), DI
	MOVQ in+8(FP), SI
	MOVQ count+16(FP), CX
	XORL AX, AX

loop:
	LOAD_FLOAT16(SI, Y0)
	VMOVUPS Y0, (DI)(AX*4)
	REPEAT(loop)
	RET

// func roundBFloat16(out *uint16, in *float32, count int)
TEXT ·roundBFloat16(SB), NOSPLIT, $0-24
	MOVQ out+0(FP), DI
	MOVQ in+8(FP), SI
	MOVQ count+16(FP), CX
	ROUNDING_CONSTANTS
	XORL AX, AX

loop:
	VMOVUPS (SI)(AX*4), Y0
	STORE_BFLOAT16
	REPEAT(loop)
	RET

// func roundFloat16(out *uint16, in *float32, count int)
TEXT ·roundFloat16(SB), NOSPLIT, $0-24
	MOVQ out+0(FP), DI
	MOVQ in+8(FP), SI
	MOVQ count+16(FP), CX
	ROUNDING_CONSTANTS
	XORL AX, AX

loop:
	VMOVUPS (SI)(AX*4), Y0
	STORE_FLOAT16
	REPEAT(loop)
	RET

// func addBFloat16(out, a, b *uint16, count int)
TEXT ·addBFloat16(SB), NOSPLIT, $0-32
	MOVQ out+0(FP), DI
	MOVQ a+8(FP), SI
	MOVQ b+16(FP), DX
	MOVQ count+24(FP), CX
	ROUNDING_CONSTANTS
	XORL AX, AX

loop:
	LOAD_BFLOAT16(SI, Y0)
	LOAD_BFLOAT16(DX, Y1)
	VADDPS Y1, Y0, Y0
	STORE_BFLOAT16
	REPEAT(loop)
	RET

// func addFloat16(out, a, b *uint16, count int)
TEXT ·addFloat16(SB), NOSPLIT, $0-32
	MOVQ out+0(FP), DI
	MOVQ a+8(FP), SI
	MOVQ b+16(FP), DX
	MOVQ count+24(FP), CX
	ROUNDING_CONSTANTS
	XORL AX, AX

loop:
	LOAD_FLOAT16(SI, Y0)
	LOAD_FLOAT16(DX, Y1)
	VADDPS Y1, Y0, Y0
	STORE_FLOAT16
	REPEAT(loop)
	RET
