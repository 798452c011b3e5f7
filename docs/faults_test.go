package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheTableOfFaultsNamesTestsThatExist(t *testing.T) {
	page, err := os.ReadFile("../test/README.md")
	require.NoError(t, err)

	markOf, code := map[string]string{}, ""
	for _, dir := range []string{"../test", "../test/jobs", "../test/launchers", "../test/networks"} {
		files, err := filepath.Glob(dir + "/*_test.go")
		require.NoError(t, err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			code += string(text)
			firstLine, _, _ := strings.Cut(string(text), "\n")
			for _, test := range regexp.MustCompile(`(?m)^func (Test\w+)\(`).FindAllStringSubmatch(string(text), -1) {
				markOf[test[1]] = map[string]string{"//go:build lab": "†", "//go:build launchers": "‡"}[firstLine]
			}
		}
	}

	named := regexp.MustCompile("`(Test\\w+)`([†‡]?)").FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, named)
	for _, test := range named {
		mark, exists := markOf[test[1]]
		if assert.True(t, exists, "there is no %s", test[1]) {
			assert.Equal(t, mark, test[2], "the mark of %s", test[1])
		}
	}
	for _, subtest := range regexp.MustCompile(`: ("[^"]+")| and ("[^"]+")`).FindAllStringSubmatch(string(page), -1) {
		name := subtest[1] + subtest[2]
		assert.True(t, strings.Contains(code, name+":"), "there is no subtest %s", name)
	}
}
