package keep

// This file is the one place that decides about lost state, for every command, era and guard. Suppose
// that a client calls "use staging", the server crashes, and the client calls "drop table": the new
// process would drop the wrong table. So a request runs only on the state that its client knew of when
// the request arrived.

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// refusalDelay is how long the refusal of the first tool call after a loss is held back. Calls that
// were sent along with it arrive meanwhile and are refused too, since the client did not know of the
// loss when it sent them.
const refusalDelay = 250 * time.Millisecond

const lostState = "the server lost its state, because its process or session ended, "

var (
	errStateLost = framing.Errorf(framing.CodeStateLost, lostState+"so this call was not run. "+
		"What earlier calls set up or selected may be gone: redo what is needed, and then this call may be made again").
		WithOutcome(framing.NotRun)
	errStateLostForRead = framing.Errorf(framing.CodeStateLost, lostState+"so this was not read: it could differ from what earlier tool calls set up").
				WithHint("the next tool call tells the model of the loss, and reading works again after that").WithOutcome(framing.NotRun)
	errStateLostForRetry = framing.Errorf(framing.CodeInvalidParams, lostState+"while this call waited for an answer; make the call again without its requestState")
)

// A state is what tools may have changed in one process.
type state struct {
	version  *version
	changes  atomic.Int64 // calls that may have run, of tools not known to be read-only
	answered atomic.Bool  // until its process has answered anything, no client can rely on it
	ended    atomic.Bool
	wasBusy  atomic.Bool // it ended with a task or a question open, so the server itself may have changed the code
}

// Stateless marks conn as one whose end loses nothing, such as a connection to a modern remote.
func Stateless(conn bridge.Conn) bridge.Conn { return statelessConn{conn} }

type statelessConn struct{ bridge.Conn }

func newState(conn bridge.Conn, of *version) *state {
	if _, stateless := conn.(statelessConn); stateless {
		return nil
	}
	return &state{version: of}
}

// matters reports whether a client must be told that s is gone. It must if a tool may have changed s,
// unless the user ended the process by saving a file, and so expects a restart.
func (s *state) matters() bool {
	return s != nil && s.changes.Load() > 0 && s.answered.Load() && (s.wasBusy.Load() || !s.version.wasEditedByUser())
}

func (s *state) hasEnded() bool { return s != nil && s.ended.Load() }

func (s *state) end(wasBusy bool) {
	if s != nil {
		s.wasBusy.Store(wasBusy)
		s.ended.Store(true)
	}
}

func (s *state) noteAnswer() {
	if s != nil {
		s.answered.Store(true)
	}
}

func (s *state) addChanges(n int64) {
	if s != nil {
		s.changes.Add(n)
	}
}

// A Client is what one client knows of the server's state. Its zero value knows nothing.
type Client struct {
	view atomic.Pointer[view] // under --lazy

	mu        sync.Mutex
	lastKnown *state        // the state that its last request ran on; nil once it has been told of that one's loss
	toldAt    bridge.Moment // when it was last told of a loss
}

type clientKey struct{}

// WithClient says which client makes the requests under ctx, in a conversation that several clients share.
// If ctx already names a client, that one is kept, since the outermost layer can tell clients apart best.
func WithClient(ctx context.Context, client *Client) context.Context {
	if ctx.Value(clientKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, clientKey{}, client)
}

func (c *Conversation) clientOf(ctx context.Context) *Client {
	if c.client != nil {
		return c.client
	}
	return ctx.Value(clientKey{}).(*Client)
}

// A stateCheck follows one request through its attempts.
type stateCheck struct {
	req      framing.Message
	client   *Client // nil if the request does not depend on state
	arrived  bridge.Moment
	readOnly *readOnlyTools
	lost     *state // the state whose loss the client must be told of, if the request was refused for that
}

func (c *Conversation) stateCheck(ctx context.Context, req framing.Message) stateCheck {
	if _, dependsOnState := req.Name(); !dependsOnState {
		return stateCheck{}
	}
	return stateCheck{req: req, client: c.clientOf(ctx), arrived: bridge.ArrivalOf(ctx).At, readOnly: &c.keeper.readOnly}
}

// beforeStart refuses a request that could not run on any new process, so that the refusal need not
// wait for one to start.
func (s *stateCheck) beforeStart() error {
	if s.client == nil {
		return nil
	}
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	return s.compare(s.client.lastKnown.hasEnded())
}

// run makes one attempt on the process whose state is current, or fails with errStateLost.
func (s *stateCheck) run(current *state, attempt func() (framing.Message, error)) (framing.Message, error) {
	if s.client == nil {
		return attempt()
	}
	if err := s.admit(current); err != nil {
		return framing.Message{}, err
	}
	var changes int64
	if s.req.Method() == framing.CallTool && !s.readOnly.has(s.req.Get("name").Text()) {
		changes = 1
	}
	current.addChanges(changes)
	resp, err := attempt()
	if err != nil && framing.DidNotRun(err) {
		current.addChanges(-changes)
	}
	return resp, err
}

func (s *stateCheck) admit(current *state) error {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	known := s.client.lastKnown
	if current.hasEnded() { // the attempt will fail, and the client may have moved on to the next process
		return s.compare(known.hasEnded())
	}
	if err := s.compare(known != current); err != nil {
		return err
	}
	s.client.lastKnown = current
	return nil
}

// compare returns errStateLost if the request arrived before its client was told of a loss, or if the
// client has yet to be told of one. isGone says that the request cannot run on the client's last known
// state. The caller holds the client's lock.
func (s *stateCheck) compare(isGone bool) error {
	switch known := s.client.lastKnown; {
	case s.arrived < s.client.toldAt:
		return errStateLost
	case isGone && known.matters():
		s.lost = known
		return errStateLost
	}
	return nil
}

// refuse returns the error for a request that counted on lost state. Only the result of a tool call
// reaches the model, so only that counts as telling the client.
func (s *stateCheck) refuse(ctx context.Context, caller bridge.Caller) error {
	switch {
	case s.req.Get("requestState").IsSet():
		return errStateLostForRetry
	case s.req.Method() != framing.CallTool:
		return errStateLostForRead
	case s.lost == nil:
		return errStateLost
	}
	caller.Reached(bridge.Sent)
	if err := wait.Sleep(ctx, refusalDelay); err != nil {
		return framing.NotSent(err)
	}
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	if s.client.lastKnown == s.lost {
		s.client.lastKnown, s.client.toldAt = nil, bridge.Now()
	}
	return errStateLost
}
