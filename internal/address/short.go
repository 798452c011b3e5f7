package address

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A Short is an address for runtimes that allow only 56 bytes. It has enough to make first
// contact, and the handshake brings the rest.
//
//	version (2 bits), and a check of the key or else zero (6 bits)
//	whether it has shm (1 bit), and how many IPv6 (3 bits) and IPv4 (4 bits) addresses
//	the secret, encrypted if there is a key (16 bytes)
//	the start of the node's id (4 bytes)
//	the tcp port, or zero (2 bytes)
//	the IPv6 addresses, and then the IPv4 ones (32 bytes)
//
// An endpoint that no other host can reach by tcp has RDMA rails in place of those addresses, their
// form and number in place of the counts, and another version. See [seedForm].
type Short [56]byte

const (
	tcpVersion, seedsVersion      = 1, 2
	versionShift, keyCheckMask    = 6, 0x3f
	hasShm, countShift, countMask = 0x80, 4, 0x0f

	secretAt, nodeAt, portAt, ipsAt = 2, 18, 22, 24

	shm = "shm"
)

var (
	errNotShort = errors.New("this is not an address of this version of Weft: run the same Weft on every rank")
	errOtherKey = errors.New("this address was made with another WEFT_KEY: give every rank the same")
)

// shortCipher hides a secret, which is one random block, from those who lack the key.
func shortCipher(key string) (block cipher.Block, check byte) {
	derived, _ := hkdf.Key(sha256.New, []byte(key), nil, "weft short address 1", aes.BlockSize+1) // neither can fail
	block, _ = aes.NewCipher(derived[:aes.BlockSize])
	if key != "" {
		check = 1 + derived[aes.BlockSize]%keyCheckMask
	}
	return block, check
}

// Shorten keeps as many tcp addresses as fit, from as many devices as it can, or else as many RDMA rails.
func (a Address) Shorten(key string) (s Short, err error) {
	block, check := shortCipher(key)
	s[0] = tcpVersion<<versionShift | check
	block.Encrypt(s[secretAt:], a.Secret[:])
	copy(s[nodeAt:portAt], a.Node[:])
	if len(a.RailsOf(shm)) > 0 {
		s[1] = hasShm
	}
	port, ips := a.seeds(len(s) - ipsAt)
	binary.BigEndian.PutUint16(s[portAt:], port)
	if len(ips) == 0 {
		if summary := a.putSeeds(s[ipsAt:]); summary != 0 {
			s[0], s[1] = seedsVersion<<versionShift|check, s[1]|summary
			return s, nil
		}
	}
	if port == 0 && slices.ContainsFunc(a.Rails, func(r Rail) bool { return r.Scope == provider.Network }) {
		return s, errors.New("first contact needs tcp, verbs or efa: allow one in WEFT_PROVIDER")
	}
	slices.SortStableFunc(ips, func(a, b netip.Addr) int { return b.BitLen() - a.BitLen() })
	rest := s[ipsAt:]
	for _, ip := range ips {
		rest = rest[copy(rest, ip.AsSlice()):]
		if ip.Is4() {
			s[1]++
		} else {
			s[1] += 1 << countShift
		}
	}
	return s, nil
}

// seeds picks addresses that share a port. The rails come likeliest first.
func (a Address) seeds(room int) (port uint16, ips []netip.Addr) {
	var loopbackPort uint16
	for _, rail := range a.RailsOf(TCP) {
		at, _ := DecodeSocket(rail.Addr)
		switch ip := at.Addr(); {
		case rail.Scope == provider.Loopback:
			loopbackPort = at.Port()
		case ip.Is6() && ip.IsLinkLocalUnicast(), port != 0 && at.Port() != port, ip.BitLen()/8 > room:
		default:
			port, ips, room = at.Port(), append(ips, ip), room-ip.BitLen()/8
		}
	}
	if port == 0 {
		return loopbackPort, nil
	}
	return port, ips
}

// Expand gives the address as an endpoint on this node would dial it.
func (s Short) Expand(key string, here provider.ID) (a Address, err error) {
	block, check := shortCipher(key)
	version, count6, count4 := s[0]>>versionShift, int(s[1]&^hasShm>>countShift), int(s[1]&countMask)
	switch {
	case version != seedsVersion && (version != tcpVersion || ipsAt+16*count6+4*count4 > len(s)):
		return a, errNotShort
	case s[0]&keyCheckMask != check:
		return a, errOtherKey
	}
	block.Decrypt(a.Secret[:], s[secretAt:])
	a.ID = a.Secret.ID()
	copy(a.Node[:], s[nodeAt:portAt])
	if slices.Equal(s[nodeAt:portAt], here[:portAt-nodeAt]) {
		a.Node = here
	}
	if s[1]&hasShm != 0 {
		a.Rails = append(a.Rails, Rail{shm, provider.Rail{Device: "memory", Addr: string(a.ID[:]), Scope: provider.Node}})
	}
	port := binary.BigEndian.Uint16(s[portAt:])
	add := func(rail provider.Rail) {
		rail.Addr = EncodeSocket(netip.AddrPortFrom(rail.Subnet.Addr(), port))
		a.Rails = append(a.Rails, Rail{TCP, rail})
	}
	if port != 0 {
		add(provider.Rail{Device: "lo", Subnet: netip.MustParsePrefix("127.0.0.1/8"), Scope: provider.Loopback})
	}
	if version == seedsVersion {
		seeds, ok := readSeeds(s[1], s[ipsAt:], a.ID)
		if !ok {
			return Address{}, errNotShort
		}
		a.Rails = append(a.Rails, seeds...)
		return a, nil
	}
	// Their devices are unknown, so they are dialled by the system's routes until the true rails work.
	for i, rest := 0, s[ipsAt:]; i < count6+count4; i++ {
		size := 4
		if i < count6 {
			size = 16
		}
		ip, _ := netip.AddrFromSlice(rest[:size])
		add(provider.Rail{Device: fmt.Sprint("address", i), Subnet: netip.PrefixFrom(ip, ip.BitLen()), Kind: provider.Unbound})
		rest = rest[size:]
	}
	return a, nil
}
