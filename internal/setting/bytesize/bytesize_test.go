package bytesize

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]int{
		"0": 0, "010": 10, "512B": 512, "0x1b": 27, " 64k\r": 64 << 10, "64 KiB": 64 << 10,
		"64kb": 64 << 10, "1.5M": 3 << 19, "2G": 2 << 30, "1T": 1 << 40,
	} {
		got, err := Parse(text)
		require.NoError(t, err, "%q", text)
		assert.Equal(t, want, got, "%q", text)
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"": "not a size", "K": "not a size", "-1": "not a size", "1,024": "not a size", "8iB": "not a size",
		"1e3": "not a size", "0x": "not a size", "64KK": "not a size",
		"0.1K": "not a whole number", "9999999999T": "more bytes",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

func TestFormatIsExactAndReadsBack(t *testing.T) {
	for size, want := range map[int]string{0: "0 B", 1025: "1025 B", 4096: "4 KiB", 3 << 19: "1536 KiB", 1 << 50: "1024 TiB"} {
		assert.Equal(t, want, Format(size))
		back, err := Parse(want)
		require.NoError(t, err)
		assert.Equal(t, size, back)
	}
}
