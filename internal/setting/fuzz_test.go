package setting

import (
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"
)

func FuzzValue(f *testing.F) {
	for _, text := range []string{"500 ms", "1.5", "0x10", ` "a, 'b' c"` + "\r", "Yes"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		require.Contains(t, text, Tidy(text))
		for _, item := range SplitList(text) {
			require.False(t, item == "" || strings.Contains(item, ",") || strings.ContainsFunc(item, unicode.IsSpace), "%q", item)
		}
		if d, err := parseDuration(text); err == nil {
			again, err := parseDuration(d.String())
			require.NoError(t, err)
			require.Equal(t, d, again)
		}
		if n, err := ParseInt(text); err == nil {
			again, err := ParseInt(strconv.Itoa(n))
			require.NoError(t, err)
			require.Equal(t, n, again)
		}
	})
}
