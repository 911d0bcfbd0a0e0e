package framing

import (
	"errors"
	"fmt"
)

// Error codes of JSON-RPC and MCP.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
	CodeResourceNotFound   = -32002 // legacy only
	CodeURLRequired        = -32042 // legacy only
)

// The bridge's own codes lie outside the reserved range, as MCP asks.
const (
	CodeUnavailable = -31000 // the other side is gone or cannot be reached
	CodeTimeout     = -31001
	CodeOverloaded  = -31002
	CodeTooLarge    = -31003
	CodeRefused     = -31004 // by a guard, or for want of a safe recipient
)

// An Error is a failure that knows its JSON-RPC code.
type Error struct {
	Code int
	Data JSON
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf is fmt.Errorf with a JSON-RPC code.
func Errorf(code int, format string, args ...any) error {
	return &Error{Code: code, Err: fmt.Errorf(format, args...)}
}

// CodeOf returns the JSON-RPC code for err.
func CodeOf(err error) int {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return CodeInternal
}

// NewError returns the response that reports one of the bridge's own errors.
func NewError(id JSON, err error) Message {
	var data JSON
	if coded, ok := errors.AsType[*Error](err); ok {
		data = coded.Data
	}
	body := Object("code", Int(int64(CodeOf(err))), "message", Quote("mcp-bridge: "+err.Error()), "data", data)
	return newMessage(id.Or("null"), "", "error", body)
}

// A BadMessage is text that cannot be passed on, with what could still be read of it.
// Its error never quotes the text.
type BadMessage struct {
	Err      error
	ID       JSON // empty if none was found
	Request  bool // it looks like JSON-RPC, and has a method
	Response bool // it looks like JSON-RPC, and has no method
}

func (b *BadMessage) Error() string { return b.Err.Error() }
func (b *BadMessage) Unwrap() error { return b.Err }

// TooLarge is the error for a message past a limit, which the named flag sets.
func TooLarge(limit int, flag string) error {
	return Errorf(CodeTooLarge, "the message is larger than %d bytes; raise %s to allow it", limit, flag)
}
