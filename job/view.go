package job

import "unsafe"

// This file holds all of the package's unsafe code. It is sound because a Number
// has no pointers and no invalid bit patterns, and needs at most 8-byte alignment.

// Bytes returns the memory of values, not a copy, so that numbers can be sent and
// received in place. Every machine that Weft runs on is little-endian.
func Bytes[T Number](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*sizeOf[T]())
}

// valuesOf undoes [Bytes].
func valuesOf[T Number](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/sizeOf[T]())
}

func sizeOf[T Number]() int {
	var zero T
	return int(unsafe.Sizeof(zero))
}

// scratch returns room for count values, which lasts until it is next called.
func scratch[T Number](t *collectiveState, count int) []T {
	if words := (count*sizeOf[T]() + 7) / 8; words > len(t.scratch) {
		t.scratch = make([]uint64, words)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(t.scratch))), count)
}

// overlap reports whether two slices share any memory.
func overlap(a, b []byte) bool {
	return len(a) > 0 && len(b) > 0 &&
		uintptr(unsafe.Pointer(&a[0])) <= uintptr(unsafe.Pointer(&b[len(b)-1])) &&
		uintptr(unsafe.Pointer(&b[0])) <= uintptr(unsafe.Pointer(&a[len(a)-1]))
}

// same reports whether two slices are the same memory, and not empty.
func same(a, b []byte) bool { return len(a) > 0 && len(a) == len(b) && &a[0] == &b[0] }

func addressOf(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

// textOf views bytes that nothing will write again. It spares each rank a copy of the address table.
func textOf(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }
