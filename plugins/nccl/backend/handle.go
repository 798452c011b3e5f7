package backend

import (
	"crypto/rand"
	"fmt"
	"strings"
	"unicode"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
)

// A handle says how to reach a listener. NCCL passes it in the clear, so only a key hides its secret.
//
//	the endpoint's short address (56 bytes)
//	the listener's random id (16 bytes)
//	the name of its process, for errors, padded with zeros (56 bytes)
type handle [128]byte

const (
	idAt     = len(address.Short{})
	nameAt   = idAt + 16
	nameSize = len(handle{}) - nameAt
)

func newHandle(own address.Address, key, name string) (h handle, err error) {
	short, err := own.Shorten(key)
	copy(h[:], short[:])
	rand.Read(h[idAt:nameAt])
	copy(h[nameAt:], name)
	return h, err
}

func (h *handle) addr(key string, here provider.ID) (fabric.Addr, error) {
	whole, err := address.Short(h[:idAt]).Expand(key, here)
	if err != nil {
		return fabric.Addr{}, err
	}
	return fabric.ParseAddr(whole.Token())
}

func (h *handle) name() string { return printable(h[nameAt:]) }

// space names one of the listener's two spaces.
func (h *handle) space(use string) string { return fmt.Sprintf("nccl %s %x", use, h[idAt:nameAt]) }

// printable makes a peer's name for itself safe to log.
func printable(name []byte) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return -1
		}
		return r
	}, string(name))
}
