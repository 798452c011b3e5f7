// Package bytesize reads and writes sizes as people do: 512, 64K, 1.5 MiB.
package bytesize

import (
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

const prefixes = "KMGT"

var decimal = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*(?:([` + prefixes + `])I?)?B?$`)

// Parse reads a number of bytes, in decimal or after 0x in hexadecimal. The
// suffixes K, M, G and T are powers of 1024, in any case and with or without B
// or iB.
func Parse(text string) (int, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if digits, ok := strings.CutPrefix(text, "0X"); ok {
		if n, err := strconv.ParseUint(digits, 16, strconv.IntSize-1); err == nil {
			return int(n), nil
		}
	}
	parts := decimal.FindStringSubmatch(text)
	if parts == nil {
		return 0, errors.New("not a size; write one such as 4096, 64K or 16M")
	}
	size, _ := new(big.Rat).SetString(parts[1])
	if prefix := parts[2]; prefix != "" {
		size.Mul(size, big.NewRat(1024<<(10*strings.Index(prefixes, prefix)), 1))
	}
	switch {
	case !size.IsInt():
		return 0, errors.New("not a whole number of bytes")
	case size.Cmp(big.NewRat(math.MaxInt, 1)) > 0:
		return 0, errors.New("more bytes than memory can hold")
	}
	return int(size.Num().Int64()), nil
}

// Format writes a size exactly, in the largest unit that divides it.
func Format(size int) string {
	unit := "B"
	for _, prefix := range prefixes {
		if size == 0 || size%1024 != 0 {
			break
		}
		size, unit = size/1024, string(prefix)+"iB"
	}
	return strconv.Itoa(size) + " " + unit
}
