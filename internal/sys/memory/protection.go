package memory

import (
	"bufio"
	"os"
	"strconv"
	"strings"
)

// A Protection is what all the mappings of a buffer allow.
type Protection struct{ Read, Write bool }

// ProtectionOf asks the kernel, without touching b. What cannot be learnt counts as allowed.
func ProtectionOf(b []byte) Protection {
	all := Protection{true, true}
	if Safe(b) {
		return all
	}
	next, end := uint64(Address(b)), uint64(Address(b))+uint64(len(b))
	for m := range mappings {
		switch {
		case next >= end:
			return all
		case m.end <= next:
		case m.start > next:
			return Protection{} // a part is not mapped
		default:
			all.Read, all.Write, next = all.Read && m.Read, all.Write && m.Write, m.end
		}
	}
	return all
}

type mapping struct {
	start, end uint64
	Protection
	anonymous bool // and private
}

// mappings visits the process's mappings in order of address, or none without /proc.
func mappings(yield func(mapping) bool) {
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return
	}
	defer maps.Close()
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		if m, ok := parseMapping(lines.Text()); ok && !yield(m) {
			return
		}
	}
}

// parseMapping reads a line such as "7f00-7f80 rw-p 00000000 00:00 0 [name]".
func parseMapping(line string) (m mapping, ok bool) {
	fields := strings.SplitN(line, " ", 6)
	if len(fields) < 5 || len(fields[1]) != 4 {
		return m, false
	}
	from, to, _ := strings.Cut(fields[0], "-")
	m.start, _ = strconv.ParseUint(from, 16, 64)
	m.end, _ = strconv.ParseUint(to, 16, 64)
	rights, inode := fields[1], fields[4]
	m.Read, m.Write, m.anonymous = rights[0] == 'r', rights[1] == 'w', rights[3] == 'p' && inode == "0"
	return m, m.start < m.end
}
