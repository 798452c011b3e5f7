//go:build cgo && !noverbs

package rdma

// #cgo noescape weft_poll
// #cgo nocallback weft_poll
// #cgo noescape weft_post
// #cgo nocallback weft_post
// #include "shim.h"
import "C"

import "unsafe"

type queue struct {
	device *device
	c      *C.struct_weft_queue
}

func (d *device) NewQueue(completions, sharedReceives int) (Queue, error) {
	q := &queue{d, new(C.struct_weft_queue)}
	if err := check("making a completion queue", C.weft_create_queue(d.c, C.int(completions), C.int(sharedReceives), q.c)); err != nil {
		return nil, err
	}
	return q, nil
}

// batch gives C the start of a slice, which it reads only during the call.
func batch(work []Work) *C.struct_weft_work { return twin[C.struct_weft_work](unsafe.SliceData(work)) }

// addressOf is for the library's own objects, which Go never moves or frees.
func addressOf(object unsafe.Pointer) C.uintptr_t { return C.uintptr_t(uintptr(object)) }

func (q *queue) Poll(receives []Work, into []Completion) (int, error) {
	first := twin[C.struct_weft_completion](unsafe.SliceData(into))
	n := C.weft_poll(addressOf(q.c.cq), addressOf(q.c.srq), addressOf(q.c.srd), batch(receives), C.int(len(receives)), first, C.int(len(into)))
	if n < 0 {
		return 0, check("polling", n)
	}
	return int(n), nil
}

func (q *queue) Resize(completions int) error {
	return check("ibv_resize_cq", C.weft_resize_queue(q.c.cq, C.int(completions)))
}

func (q *queue) Arm() error   { return check("ibv_req_notify_cq", C.weft_arm(q.c.cq)) }
func (q *queue) FD() int      { return int(q.c.fd) }
func (q *queue) Close() error { return check("closing a completion queue", C.weft_destroy_queue(q.c)) }

type queuePair struct{ c C.struct_weft_qp }

func (q *queue) NewQP(shape Shape) (QP, error) {
	qp := new(queuePair)
	made := &qp.c
	if err := check("ibv_create_qp", C.weft_create_qp(q.device.c, q.c, twin[C.struct_weft_shape](&shape), made)); err != nil {
		return nil, err
	}
	return qp, nil
}

func (qp *queuePair) Number() uint32 { return uint32(qp.c.number) }
func (qp *queuePair) MaxInline() int { return int(qp.c.max_inline) }
func (qp *queuePair) Fail() error    { return check("ibv_modify_qp", C.weft_fail(qp.c.qp)) }
func (qp *queuePair) Close() error   { return check("ibv_destroy_qp", C.weft_destroy_qp(qp.c.qp)) }

func (qp *queuePair) Listen(port int, partition uint16, qkey uint32) error {
	return check("readying a datagram queue pair", C.weft_listen(qp.c.qp, C.uint8_t(port), C.uint16_t(partition), C.uint32_t(qkey)))
}

func (qp *queuePair) Connect(link Link) error {
	return check("connecting a queue pair", C.weft_connect(qp.c.qp, twin[C.struct_weft_link](&link)))
}

func (qp *queuePair) Post(work []Work) error {
	return check("ibv_post_send", C.weft_post(qp.c.qp, batch(work), C.int(len(work))))
}

func (qp *queuePair) PostReceives(work []Work) error {
	return check("ibv_post_recv", C.weft_post_receives(qp.c.qp, batch(work), C.int(len(work))))
}
