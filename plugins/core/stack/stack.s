//go:build plugins

TEXT ·grow(SB), 0, $4194304-0
	RET
