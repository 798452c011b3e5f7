// Package backend does the work of the NCCL plug-in, whose C calls it.
//
// The process has one endpoint. A connection is a space that the receiver opens, in which
// each message's tag is its number. Closing the space refuses the sender's messages, and a
// sender that closes says how many it sent.
package backend
