package backend

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/environment"
)

// goodbyeWait bounds the wait for peers that are stopped or out of reach. Every finished send has arrived by then.
const goodbyeWait = time.Second

var errSettings = errors.New("check this rank's settings")

// A device is the endpoint that all sessions share.
type device struct {
	endpoint  *fabric.Endpoint
	key, name string
	speed     int
}

// shared is open while there are sessions.
var shared struct {
	sync.Mutex
	device   *device
	sessions int
}

// A session is what NCCL makes for each communicator.
type session struct {
	*device

	mu    sync.Mutex
	dials map[handle]*dial
}

func openSession(interfaces string, log logger) (r ref, speed int, err error) {
	shared.Lock()
	defer shared.Unlock()
	if shared.sessions == 0 {
		shared.device, err = openDevice(interfaces, log)
		if err != nil {
			return 0, 0, fmt.Errorf("%w: %w", errSettings, err)
		}
	}
	shared.sessions++
	return sessions.add(&session{device: shared.device, dials: map[handle]*dial{}}), shared.device.speed, nil
}

func (s *session) owner() *session { return s }

// close also ends what an abort leaves: NCCL closes nothing of a connection that it has not finished making.
func (s *session) close() {
	s.cancelDials()
	listeners.closeAllOf(s)
	comms.closeAllOf(s)
	shared.Lock()
	defer shared.Unlock()
	shared.sessions--
	if shared.sessions == 0 {
		shared.device.close()
		shared.device = nil
	}
}

// exit tells the peers that the process is ending.
func exit() {
	shared.Lock()
	defer shared.Unlock()
	if shared.sessions > 0 {
		shared.device.close()
	}
}

func openDevice(interfaces string, log logger) (*device, error) {
	host, _ := os.Hostname() // it is only for errors
	process := fmt.Sprint(" pid ", os.Getpid())
	d := &device{key: environment.Key(), name: host[:min(len(host), nameSize-len(process))] + process}

	config := environment.Config()
	config.Logger = log.structured()
	var err error
	if environment.SetBy("Rails") == "" {
		config.Rails, err = railsAllowedBy(interfaces)
		if err != nil {
			return nil, err
		}
	}
	d.endpoint, err = fabric.Open(config)
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), "Config.Rails", "NCCL_SOCKET_IFNAME"))
	}
	own := d.address()
	if _, err := own.Shorten(d.key); err != nil {
		d.close()
		return nil, err
	}
	devices, speed := sumSpeeds(own.Rails, os.DirFS("/sys/class"))
	d.speed = speed
	log(false, fmt.Sprintf("%s is %v, with rails %v and %d Mbit/s", d.name, d.endpoint.Addr(), devices, speed))
	if d.key == "" {
		log(false, "whoever watches NCCL's bootstrap can pose as a rank: give every rank the same WEFT_KEY")
	}
	return d, nil
}

// railsAllowedBy counts interfaces that are down too, so that they join when they come up.
func railsAllowedBy(value string) ([]string, error) {
	all, err := net.Interfaces()
	if err != nil && value != "" {
		return nil, fmt.Errorf("list interfaces for NCCL_SOCKET_IFNAME: %w", err)
	}
	var names []string
	for _, i := range all {
		names = append(names, i.Name)
	}
	return chooseInterfaces(value, names)
}

// address changes as rails come and go.
func (d *device) address() address.Address {
	own, _ := address.Parse(d.endpoint.Addr().Token()) // the endpoint wrote it
	return own.Address
}

func (d *device) close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_ = d.endpoint.Close() // what it would report was aborted, or has failed its request
	}()
	select {
	case <-closed:
	case <-time.After(goodbyeWait):
	}
}
