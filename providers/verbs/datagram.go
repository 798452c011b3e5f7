package verbs

import (
	"errors"
	"sync"
	"time"

	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

const (
	qkey = 0x57656674 // "Weft"; keys with the top bit set need privilege

	datagramSize     = 256 // the least MTU
	datagramReceives = 127
	datagramSends    = 16
	outgoing         = common.Buffer(datagramReceives)
	routingHeader    = 40 // precedes every datagram that is received

	// A send needs no answer to complete, so only a dead device takes this long.
	sendTimeout = 200 * time.Millisecond
)

// A datagramSocket is an unreliable queue pair, and a goroutine that reads it.
type datagramSocket struct {
	common.Closers
	port    int
	pool    *common.Pool
	queue   rdma.Queue
	qp      rdma.QP
	deliver func([]byte) // must not block, or keep the bytes
	sent    chan struct{}

	serving   sync.Mutex // guards partition, and is held to serve or restart
	partition uint16

	mu    sync.Mutex // guards the outgoing buffer, and changes to epoch
	epoch uint64     // counts restarts; the upper half of each id
}

func newDatagramSocket(d *device, port int, partition uint16, deliver func([]byte)) (*datagramSocket, error) {
	s := &datagramSocket{port: port, partition: partition, deliver: deliver, sent: make(chan struct{}, 1)}
	if err := s.open(d); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *datagramSocket) open(d *device) (err error) {
	s.pool, err = common.NewPool(&d.registrar, &d.port.calls, datagramReceives+1, 0, datagramSize)
	if err != nil {
		return err
	}
	s.Closers = append(s.Closers, s.pool)
	// Twice over, since a restart can leave a whole queue's completions behind.
	s.queue, err = d.hw.NewQueue(2*(datagramReceives+datagramSends), 0)
	if err != nil {
		return err
	}
	s.Closers = append(s.Closers, s.queue)
	s.qp, err = s.queue.NewQP(rdma.Shape{Datagram: true, Sends: datagramSends, Receives: datagramReceives})
	if err != nil {
		return err
	}
	s.Closers = append(s.Closers, s.qp)
	if err := s.restart(); err != nil {
		return err
	}
	reader, err := common.Watch(s.queue.FD(), s.serve)
	if err == nil {
		s.Closers = append(s.Closers, reader)
	}
	return err
}

// restart readies the queue pair, which keeps its number. One failed send stops
// it, and on Soft-RoCE a missing route is enough for that.
func (s *datagramSocket) restart() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.epoch++
	if err := s.qp.Listen(s.port, s.partition, qkey); err != nil {
		return err
	}
	receives := make([]rdma.Work, datagramReceives)
	for b := range common.Buffer(datagramReceives) {
		receives[b] = s.work(b, datagramSize)
	}
	return s.qp.PostReceives(receives)
}

// usePartition follows a change in the port's table.
func (s *datagramSocket) usePartition(index uint16) error {
	s.serving.Lock()
	defer s.serving.Unlock()
	if index == s.partition {
		return nil
	}
	s.partition = index
	return s.restart()
}

func (s *datagramSocket) work(b common.Buffer, n int) rdma.Work {
	return s.pool.Work(s.epoch<<32|uint64(b), b, n)
}

// serve gives up only on a failed device, which reports that by itself.
func (s *datagramSocket) serve() (more bool) {
	s.serving.Lock()
	defer s.serving.Unlock()
	if err := s.queue.Arm(); err != nil {
		return false
	}
	polled := make([]rdma.Completion, common.PollBatch)
	for {
		n, err := s.queue.Poll(nil, polled)
		if n == 0 {
			return err == nil
		}
		for _, done := range polled[:n] {
			if done.ID>>32 != s.epoch {
				continue
			}
			if working := s.complete(done) || s.restart() == nil; !working {
				return false
			}
		}
	}
}

// complete reports whether the queue pair still works.
func (s *datagramSocket) complete(done rdma.Completion) bool {
	b := common.Buffer(uint32(done.ID))
	if b == outgoing || done.Status != 0 {
		select {
		case s.sent <- struct{}{}:
		default:
		}
		return done.Status == 0
	}
	if done.Len > routingHeader {
		s.deliver(s.pool.Bytes(b)[routingHeader:done.Len])
	}
	return s.qp.PostReceives([]rdma.Work{s.work(b, datagramSize)}) == nil
}

// send returns once the handle is no longer in use. Any datagram may be lost, so a
// failure is not worth telling apart.
func (s *datagramSocket) send(to rdma.Handle, qp uint32, datagram []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.sent: // left over from a failure
	default:
	}
	work := s.work(outgoing, copy(s.pool.Bytes(outgoing), datagram))
	work.Handle, work.RemoteQP, work.QKey = to.Ref(), qp&mask24, qkey
	if err := s.qp.Post([]rdma.Work{work}); err == nil {
		select {
		case <-s.sent:
		case <-time.After(sendTimeout):
		}
	}
}
