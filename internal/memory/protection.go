package memory

import (
	"bufio"
	"io"
	"os"
	"strconv"
	"strings"
)

// A Protection is what all the mappings of a buffer allow.
type Protection struct{ Read, Write bool }

// ProtectionOf asks the kernel, without touching b. What cannot be learnt counts as allowed.
func ProtectionOf(b []byte) Protection {
	if Safe(b) {
		return Protection{true, true}
	}
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return Protection{true, true}
	}
	defer maps.Close()
	start := uint64(Address(b))
	return protectionIn(maps, start, start+uint64(len(b)))
}

// protectionIn reads lines such as "7f00-7f80 rw-p ...", which come in order of address.
func protectionIn(maps io.Reader, start, end uint64) Protection {
	all := Protection{true, true}
	for lines := bufio.NewScanner(maps); start < end && lines.Scan(); {
		span, rights, _ := strings.Cut(lines.Text(), " ")
		fromText, toText, _ := strings.Cut(span, "-")
		from, _ := strconv.ParseUint(fromText, 16, 64)
		to, _ := strconv.ParseUint(toText, 16, 64)
		switch {
		case to <= start || len(rights) < 2:
		case from > start:
			return Protection{} // a part is not mapped
		default:
			all.Read, all.Write, start = all.Read && rights[0] == 'r', all.Write && rights[1] == 'w', to
		}
	}
	return all
}
