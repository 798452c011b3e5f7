package memory

import (
	"runtime/debug"
)

// pageSize is the smallest on any machine.
const pageSize = 4096

// Try calls f, and reports false if it touched memory that faulted.
func Try(f func()) (ok bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if ok {
			return
		}
		reason := recover()
		if _, fault := reason.(interface{ Addr() uintptr }); !fault && reason != nil {
			panic(reason)
		}
	}()
	f()
	return true
}

// Copy is copy, and reports false if either buffer faulted.
func Copy(dst, src []byte) bool {
	if Safe(dst) && Safe(src) {
		copy(dst, src)
		return true
	}
	return Try(func() { copy(dst, src) })
}

// Gather fills dst from the start of the parts, and reports false if one faults.
func Gather(dst []byte, parts [][]byte) bool {
	for _, part := range parts {
		if !Copy(dst, part) {
			return false
		}
		dst = dst[min(len(dst), len(part)):]
	}
	return true
}

// Scatter copies as much of src as fits in the parts, and reports false if one faults.
func Scatter(parts [][]byte, src []byte) bool {
	for _, part := range parts {
		if !Copy(part, src) {
			return false
		}
		src = src[min(len(src), len(part)):]
	}
	return true
}

// Readable reports whether each page of b can be read now.
func Readable(b []byte) bool {
	return Safe(b) || touchPages(b, func(p *byte) { load(p) })
}

// Writable reports whether each page of b can be written now. It writes back what it
// reads, so nothing else may be writing to b.
func Writable(b []byte) bool {
	return Safe(b) || touchPages(b, func(p *byte) { *p = load(p) })
}

func touchPages(b []byte, touch func(*byte)) bool {
	return Try(func() {
		for i := 0; i < len(b); i += pageSize {
			touch(&b[i])
		}
		touch(&b[len(b)-1])
	})
}

// load is a call so that the compiler cannot leave the access out.
//
//go:noinline
func load(p *byte) byte { return *p }
