//go:build !cgo || nopmix

package pmix

import "errors"

var errAbsent = errors.New("this program was built without PMIx: rebuild it with CGO_ENABLED=1, a C compiler and no nopmix tag")

func load(string) error { return errAbsent }

// No Client exists to call these.

func connect() (identity, error)      { return identity{}, errAbsent }
func finalize() error                 { return errAbsent }
func put(string, string) error        { return errAbsent }
func fence() error                    { return errAbsent }
func get(int, string) (string, error) { return "", errAbsent }
func publish(string, string) bool     { return false }
func lookup(string) string            { return "" }
func unpublish(string)                {}
