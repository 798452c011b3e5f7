//go:build !cgo || noverbs

package rdma

import "errors"

var errLeftOut = errors.New("this program was built without RDMA: rebuild it with CGO_ENABLED=1, a C compiler and no noverbs tag")

// Open fails, since this build leaves rdma-core out.
func Open(string) (Device, error) { return nil, errLeftOut }

// LoadEFA fails likewise.
func LoadEFA() error { return errLeftOut }
