package address

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/wire"
)

const (
	tokenPrefix = "weft1:" // the digit is the format's version
	maxText     = 8192
	maxHost     = 253 // as in DNS

	// padding is what people and editors put round a word.
	padding = " \t\r\n\"'\ufeff"
)

var (
	anyToken = regexp.MustCompile(`^weft([0-9]{1,4}):[A-Za-z0-9_-]{20}`)
	hostName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

	errDamaged = errors.New("the address token is damaged or cut short: copy all of what Addr.Token returned")
)

// A Target is a parsed address: an address, or else a host and port.
type Target struct {
	Address Address
	Host    string
	Port    uint16
}

// Token encodes the address as one word of text, with a checksum against bad copies.
func (a Address) Token() string {
	// The first handshake tells these kinds. Without them, the token of an ordinary host is one that
	// any release can read, and so refuse by its version.
	a.Rails = slices.Clone(a.Rails)
	for i, rail := range a.Rails {
		if rail.Kind == provider.Bridge || rail.Kind == provider.Tunnel {
			a.Rails[i].Kind = provider.NIC
		}
	}
	b := a.Append(nil)
	b = binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(b)
}

// Token is text that Parse turns back into the target.
func (t Target) Token() string {
	if t.Host == "" {
		return t.Address.Token()
	}
	return t.String()
}

// String names the target without its secret.
func (t Target) String() string {
	if t.Host == "" {
		return t.Address.String()
	}
	return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port)))
}

// Parse reads a token or a host:port. Its errors never quote the text, which
// may be most of a secret.
func Parse(text string) (Target, error) {
	if len(text) > maxText {
		return Target{}, fmt.Errorf("the address is %d bytes long, and none is over %d", len(text), maxText)
	}
	text = strings.Trim(text, padding)
	if text == "" {
		return Target{}, errors.New("the address is empty: give a token from Addr.Token, or host:port")
	}
	version := anyToken.FindStringSubmatch(text)
	switch {
	case version != nil && version[1] != "1":
		return Target{}, fmt.Errorf("the address token has format %s and this Weft reads format 1: upgrade it", version[1])
	case version != nil:
		return parseToken(text[len(tokenPrefix):])
	}
	target, err := parseHostPort(text)
	if err != nil && strings.HasPrefix(text, tokenPrefix) {
		err = errDamaged
	}
	return target, err
}

func parseToken(encoded string) (Target, error) {
	b, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	end := len(b) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(b[:end]) != binary.LittleEndian.Uint32(b[end:]) {
		return Target{}, errDamaged
	}
	r := wire.NewReader(b[:end])
	if card := Read(&r); r.Done() {
		return Target{Address: card}, nil
	}
	return Target{}, errDamaged
}

func parseHostPort(text string) (Target, error) {
	host, digits, err := net.SplitHostPort(text)
	if err != nil {
		return Target{}, errors.New(`the address is neither a token ("weft1:...") nor host:port, with an IPv6 host in brackets`)
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return Target{}, errors.New("the address's port must be a number from 1 to 65535")
	}
	if len(host) > maxHost {
		return Target{}, fmt.Errorf("the address's host is %d bytes long, and none is over %d", len(host), maxHost)
	}
	if _, err := netip.ParseAddr(host); (err != nil && !hostName.MatchString(host)) || !isWord(host) {
		return Target{}, errors.New("the address's host must be a host name or an IP address")
	}
	return Target{Host: host, Port: uint16(port)}, nil
}

// isWord keeps an IPv6 zone, which netip lets be any text, from splitting a token.
func isWord(host string) bool {
	return !strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r > '~' })
}
