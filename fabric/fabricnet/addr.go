package fabricnet

import (
	"errors"
	"fmt"
	"net"
)

const network = "weft"

// An Addr names a listener or one end of a stream, for people to read. It holds
// no secret, and so is not enough to dial.
type Addr struct {
	Endpoint string // its short name, as in logs
	Service  string
}

// Network returns "weft".
func (Addr) Network() string { return network }

// String has the form host:port, which servers expect of a client's address.
func (a Addr) String() string { return net.JoinHostPort(a.Endpoint, a.Service) }

func checkService(service string) error {
	switch {
	case service == "":
		return errors.New("the service needs a name")
	case len(service) > maxService:
		return fmt.Errorf("the service's name has %d bytes, and may have %d", len(service), maxService)
	}
	return nil
}
