package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
)

const tlsNetwork = "tls"

// dialTLS checks no certificate, as the server's is made for the run. The first write shakes hands.
func dialTLS(address string) (net.Conn, error) {
	conn, err := net.Dial("tcp", address)
	return tls.Client(conn, &tls.Config{InsecureSkipVerify: true}), err
}

func listenTLS(address string) (net.Listener, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		return nil, err
	}
	return tls.Listen("tcp", address, &tls.Config{
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		SessionTicketsDisabled: true, // a client that only writes would leave them unread, and reset at Close
	})
}
