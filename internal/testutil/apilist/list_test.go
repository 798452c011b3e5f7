package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func listOf(t *testing.T, source string) []string {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", "package p;"+source, 0)
	require.NoError(t, err)
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	require.NoError(t, err)
	return list([]*types.Package{pkg})
}

func lost(t *testing.T, before, after string) []string {
	kept := listOf(t, after)
	return slices.DeleteFunc(listOf(t, before), func(line string) bool { return slices.Contains(kept, line) })
}

func TestAnIncompatibleChangeLosesALine(t *testing.T) {
	for _, change := range [][2]string{
		{"func F() {}", ""},
		{"func F(int) {}", "func F(int64) {}"},
		{"func F(...int) {}", "func F([]int) {}"},
		{"func F[T any](T) {}", "func F[T comparable](T) {}"},
		{"type I interface{ A() }", "type I interface{ A(); B() }"},
		{"type I interface{ A() }", "type I interface{ A(); b() }"},
		{"type I interface{ A() }", "type I interface{ A() error }"},
		{"type N interface{ ~int | ~uint }", "type N interface{ ~int }"},
		{"type S struct{ A int }", "type S struct{ a int }"},
		{"type S struct{ A int }", "type S struct{ A int; b []int }"},
		{"type S struct{ *s }; type s struct{ A int; *s }", "type S struct{ *s }; type s struct{}"},
		{"type S int; func (S) M() {}", "type S int; func (*S) M() {}"},
		{"type S = s; type s struct{ A int }", "type S = s; type s struct{}"},
		{"var V []s; type s struct{ A int }", "var V []s; type s struct{}"},
		{"const C = 1", "const C = 2"},
		{"var V chan int", "var V <-chan int"},
	} {
		assert.NotEmpty(t, lost(t, change[0], change[1]), change)
	}
}

func TestACompatibleChangeLosesNone(t *testing.T) {
	for _, change := range [][2]string{
		{"func F() {}", "func F() {}; func G() {}"},
		{"func F(a func(b int)) {}", "func F(c func(d int)) {}"},
		{"type S struct{ A, b int }", "type S struct{ B, A int }; func (S) M() {}"},
		{"type I interface{ A(); b() }", "type I interface{ A(); B(); b() }"},
		{"type S = s; type s struct{ A int }; var V S", "type S struct{ A int }; var V S"},
	} {
		assert.Empty(t, lost(t, change[0], change[1]), change)
	}
}
