// Package bridge is the middle of every command. [Peer] and [Caller] are the
// contract. [Link] is our end towards a server, [ClientEnd] towards a client.
package bridge

import (
	"context"
	"time"

	"mcp-bridge/framing"
)

// A Peer is a server, or something in front of one. Its methods may block, and may run
// concurrently.
type Peer interface {
	// Call sends a request and returns the server's response, with the request's id. The
	// id need not be unique. An error means that there is no response: it becomes the
	// bridge's own, and its [framing.Outcome] says whether the request ran. Until Call
	// returns, what the server says about the request goes to caller. Cancelling ctx
	// cancels the request, and Call returns the cause.
	Call(ctx context.Context, req framing.Message, caller Caller) (framing.Message, error)

	// Notify sends a notification. Later messages do not overtake it.
	Notify(ctx context.Context, n framing.Message) error
}

// A Caller is the way back to a client. Its methods never block: the one goroutine that
// reads a server calls them, in the server's order.
type Caller interface {
	// Tell passes on a notification.
	Tell(n framing.Message)

	// Ask passes on a server's request. Cancelling ctx withdraws it. The returned Wait
	// must be called, once.
	Ask(ctx context.Context, question framing.Message) Wait

	// Reached reports that the caller's request has got to stage, just as that happens. The return of
	// Call cannot show the order of events, since it happens in another goroutine.
	Reached(stage Stage)
}

// A Stage is a point on a request's way.
type Stage int

const (
	// Sent means that no later message can overtake the request: it is in the server's
	// queue, or it will never be.
	Sent Stage = iota

	// Answered means that the server's response has been read. For a cancelled request
	// that can be up to LateAnswers after Call has returned, or never.
	Answered
)

// A Wait blocks until a question is answered. The answer has the question's id.
type Wait func() (framing.Message, error)

// Refuse returns the Wait of a question that gets no further.
func Refuse(err error) Wait {
	return func() (framing.Message, error) { return framing.Message{}, err }
}

// A Conn is one child process, or one remote session.
type Conn interface {
	Peer

	// Done is closed when it has ended, for whatever reason.
	Done() <-chan struct{}

	// Close ends it, and fails its open calls. It may be called again.
	Close()
}

// A Dial opens a Conn. What belongs to no request goes to unsolicited. ctx carries
// the caller's identity and bounds only the opening.
type Dial func(ctx context.Context, unsolicited Caller) (Conn, error)

// A Session is one legacy client's conversation. It lasts until it is closed, whatever becomes of
// the processes or remote sessions behind it.
type Session interface {
	Peer

	// Listen notes that the client holds a stream open for unsolicited messages, until stop is called.
	Listen() (stop func())

	// IsRunning reports whether a process or a remote session stands behind it now.
	IsRunning() bool

	// Close fails the open calls, and ends what stands behind it. It may be called again.
	Close()
}

// A Server is what a command offers to its clients.
type Server struct {
	// Modern takes every modern request.
	Modern Peer

	// Legacy opens a session for the identity in ctx. It starts and sends nothing.
	Legacy func(ctx context.Context, unsolicited Caller) Session
}

// A Layer stands in front of one conversation. Given the client's unsolicited Caller, it returns
// the one that the server gets, and what wraps the server.
type Layer func(unsolicited Caller) (Caller, func(next Peer) Peer)

// Behind returns s with layer in front of its modern side, and of each session.
func (s Server) Behind(layer Layer) Server {
	_, wrap := layer(Nobody)
	return Server{Modern: wrap(s.Modern), Legacy: func(ctx context.Context, unsolicited Caller) Session {
		unsolicited, wrap := layer(unsolicited)
		session := s.Legacy(ctx, unsolicited)
		return WrapSession(session, wrap(session))
	}}
}

// WrapSession returns session with its messages going through front.
func WrapSession(session Session, front Peer) Session { return wrappedSession{session, front} }

type wrappedSession struct {
	Session
	front Peer
}

func (w wrappedSession) Call(ctx context.Context, req framing.Message, caller Caller) (framing.Message, error) {
	return w.front.Call(ctx, req, caller)
}

func (w wrappedSession) Notify(ctx context.Context, n framing.Message) error {
	return w.front.Notify(ctx, n)
}

// RetryWithin is how long a call that ended in input_required waits for its retry.
const RetryWithin = 10 * time.Minute

// ErrShutdown is the cause that ends open calls when the bridge stops.
var ErrShutdown = framing.Errorf(framing.CodeUnavailable, "the bridge is shutting down; the call may have run")

// WrapConn returns conn with its messages going through front.
func WrapConn(conn Conn, front Peer) Conn { return wrappedConn{front, conn} }

type wrappedConn struct {
	Peer
	conn Conn
}

func (w wrappedConn) Done() <-chan struct{} { return w.conn.Done() }
func (w wrappedConn) Close()                { w.conn.Close() }

// Nobody is the Caller of a request that the bridge makes for itself.
var Nobody Caller = nobody{}

type nobody struct{}

func (nobody) Tell(framing.Message) {}
func (nobody) Reached(Stage)        {}

func (nobody) Ask(_ context.Context, question framing.Message) Wait {
	return Refuse(framing.Errorf(framing.CodeMethodNotFound, "no client is there to answer %q", question.Method()))
}

// OnTell returns caller with its notifications going to tell.
func OnTell(caller Caller, tell func(n framing.Message)) Caller { return tellFunc{caller, tell} }

type tellFunc struct {
	Caller
	tell func(framing.Message)
}

func (t tellFunc) Tell(n framing.Message) { t.tell(n) }

type identityKey struct{}

// WithIdentity records who made a request. Callers of different identities share nothing.
func WithIdentity(ctx context.Context, identity string) context.Context {
	if identity == "" {
		return ctx
	}
	return context.WithValue(ctx, identityKey{}, identity)
}

// Identity returns the authenticated caller, or "" where there is only one.
func Identity(ctx context.Context) string {
	identity, _ := ctx.Value(identityKey{}).(string)
	return identity
}

type unattendedKey struct{}

// Unattended marks work that no client has asked for. It must not ask a person to sign in.
func Unattended(ctx context.Context) context.Context {
	return context.WithValue(ctx, unattendedKey{}, true)
}

// IsUnattended reports whether ctx comes from Unattended.
func IsUnattended(ctx context.Context) bool { return ctx.Value(unattendedKey{}) != nil }

// OnBehalfOf returns a context for work that is done for the request under ctx, but outlasts it. The
// context ends with life, and has the request's identity and its Unattended mark.
func OnBehalfOf(ctx, life context.Context) context.Context {
	if IsUnattended(ctx) {
		life = Unattended(life)
	}
	return WithIdentity(life, Identity(ctx))
}
