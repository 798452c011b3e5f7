package tcp

// parts are the buffers of a lent body, or of its place, seen as one run of bytes. None is empty.
type parts [][]byte

func (p parts) size() (n int) {
	for _, part := range p {
		n += len(part)
	}
	return n
}

// after returns what follows the first n bytes, and spoils p.
func (p parts) after(n int) parts {
	for len(p) > 0 && n >= len(p[0]) {
		p, n = p[1:], n-len(p[0])
	}
	if len(p) > 0 {
		p[0] = p[0][n:]
	}
	return p
}

func (p parts) appendTo(b []byte) []byte {
	for _, part := range p {
		b = append(b, part...)
	}
	return b
}
