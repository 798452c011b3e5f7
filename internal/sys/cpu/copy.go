package cpu

// CopyWords copies from 8 to 16 bytes without a call, and reports whether it did.
// The two slices must be of one length.
func CopyWords(dst, src []byte) bool {
	n := len(src)
	if n < 8 || n > 16 || len(dst) != n {
		return false
	}
	*(*[8]byte)(dst), *(*[8]byte)(dst[n-8:]) = [8]byte(src), [8]byte(src[n-8:])
	return true
}
