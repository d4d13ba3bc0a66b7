// Package rpc makes single gRPC calls over a Unix socket. The agent has few of them, with few fields each, and
// the gRPC library with the services' types would make it several times as large.
package rpc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// maxAnswer is the kubelet's own limit on a runtime's message.
	maxAnswer = 16 << 20
	// frameHeader is a byte that marks compression, and four of length.
	frameHeader = 5
)

// ErrDamaged reports an answer that is no protocol buffer, or not the one that was asked for.
var ErrDamaged = errors.New("the answer is damaged")

// Transport sends HTTP requests to a Unix socket, whatever host they name.
func Transport(socket string) *http.Transport {
	return &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
}

// Call calls a method, such as v1.Service/List, with a request of the given fields.
func Call(ctx context.Context, socket, method string, fields ...[]byte) (Message, error) {
	transport := Transport(socket)
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	message := bytes.Join(fields, nil)
	body := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/"+method, bytes.NewReader(body))
	if err != nil {
		return Message{}, err
	}
	request.Header.Set("Content-Type", "application/grpc")
	request.Header.Set("TE", "trailers")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return Message{}, err
	}
	defer response.Body.Close()
	frame, err := io.ReadAll(io.LimitReader(response.Body, frameHeader+maxAnswer))
	if err != nil {
		return Message{}, err
	}
	// A refusal has no body, and then its trailers come as headers.
	trailer := func(name string) string { return cmp.Or(response.Trailer.Get(name), response.Header.Get(name)) }
	if status := trailer("Grpc-Status"); status != "0" {
		reason, _ := url.PathUnescape(trailer("Grpc-Message"))
		return Message{}, fmt.Errorf("it answers with status %q: %s", status, reason)
	}
	if len(frame) < frameHeader || frame[0] != 0 || int(binary.BigEndian.Uint32(frame[1:])) != len(frame)-frameHeader {
		return Message{}, ErrDamaged
	}
	return Parse(frame[frameHeader:])
}

// Text encodes a field that is a string.
func Text(field protowire.Number, text string) []byte { return Nested(field, []byte(text)) }

// Number encodes a field that is an integer, an enum or a bool.
func Number(field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), value)
}

// Nested encodes a field that is a message of the given fields.
func Nested(field protowire.Number, fields ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), bytes.Join(fields, nil))
}

// Message holds the fields of a protocol buffer by number.
type Message struct {
	// Bytes holds the strings and the nested messages. The agent reads no other kind of field.
	Bytes map[protowire.Number][][]byte
}

// Parse reads one level of a protocol buffer.
func Parse(data []byte) (Message, error) {
	m := Message{Bytes: map[protowire.Number][][]byte{}}
	for len(data) > 0 {
		field, kind, length := protowire.ConsumeField(data)
		if length < 0 {
			return Message{}, ErrDamaged
		}
		if kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(data)
			value, _ := protowire.ConsumeBytes(data[tag:])
			m.Bytes[field] = append(m.Bytes[field], value)
		}
		data = data[length:]
	}
	return m, nil
}

// Text returns a field that is a string.
func (m Message) Text(field protowire.Number) string { return string(bytes.Join(m.Bytes[field], nil)) }

// Nested returns a field that is a message. One that is absent or damaged is empty.
func (m Message) Nested(field protowire.Number) Message {
	nested, _ := Parse([]byte(m.Text(field)))
	return nested
}

// Lookup returns a value from a field that maps strings to strings.
func (m Message) Lookup(field protowire.Number, key string) string {
	for _, encoded := range m.Bytes[field] {
		if entry, _ := Parse(encoded); entry.Text(1) == key {
			return entry.Text(2)
		}
	}
	return ""
}
