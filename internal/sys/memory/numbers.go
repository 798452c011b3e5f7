package memory

import "unsafe"

// A Number has no pointers and no invalid bit patterns.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// SizeOf is the size of a T in bytes.
func SizeOf[T Number]() int { return int(unsafe.Sizeof(T(0))) }

// Bytes returns the memory of values, not a copy.
func Bytes[T Number](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*SizeOf[T]())
}
