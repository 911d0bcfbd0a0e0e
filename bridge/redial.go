package bridge

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	maxResends   = 3
	longestWait  = 2500 * time.Millisecond // before a restart that a caller waits for
	settleLoss   = time.Second             // for the calls on a lost conversation to learn whether they ran
	beforeReload = 3 * time.Second         // for open calls to finish on the old code
)

var errClosed = framing.Errorf(framing.CodeUnavailable, "the conversation with the server was closed")

// A Recovery is what a Redialer does when its conversation has ended.
type Recovery int

// The recoveries.
const (
	OnNextCall Recovery = iota // open a new conversation when there is a message for it
	AtOnce                     // open it now, since the client listens to it
	Never                      // end the Redialer too
)

// Redialing configures a Redialer.
type Redialing struct {
	Dial        Dial
	Unsolicited Caller
	Recovery    func() Recovery // asked when a conversation has ended, but for a reload
	Reloads     *wait.Signal    // optional; fires when the server's code has changed
}

// A Redialer is a conversation that outlasts a dead child, a lost session, a change of era or
// a reload. It opens a new one once for all who wait, and replays the handshake, the log level
// and the subscriptions. It opens the first on first use.
type Redialer struct {
	Redialing
	life  *wait.Group             // joined by each conversation, until it is closed
	end   context.CancelCauseFunc // ends life without waiting
	setup setup

	mu      sync.Mutex
	current *dialed // what a new call gets; nil if that has yet to be started

	// slot is held from a conversation's dial to its end, so that the next waits. It guards the rest.
	slot        chan struct{}
	recovery    Recovery        // as last decided
	pauses      backoff.BackOff // between conversations that fail in a row
	openAt      time.Time       // no new conversation before this
	failedBuild context.Context // that of the last conversation, if that did no work
}

// A dialed is one of a Redialer's conversations, from the moment that it is called for.
type dialed struct {
	calls   sync.WaitGroup // added to only while it is current
	working sync.WaitGroup // those of them that are no listens
	worked  atomic.Bool    // it has answered more than an opening request
	awaited chan struct{}  // woken by a caller that waits for it to open

	ready chan struct{} // closed once the rest is set
	Conn
	err   error           // why it did not open
	build context.Context // ends when the server's code has changed
	leave func()          // tells the Redialer's life that it is closed
}

func (d *dialed) isOver() bool {
	return wait.IsClosed(d.ready) && (d.build.Err() != nil || wait.IsClosed(d.Done()))
}

// await returns when d is open, or why it is not.
func (d *dialed) await(ctx context.Context) error {
	if !wait.IsClosed(d.ready) {
		wait.Wake(d.awaited)
		if err := wait.For(ctx, d.ready); err != nil {
			return err
		}
	}
	return d.err
}

// Redial returns a Redialer that dials as the identity in ctx.
func Redial(ctx context.Context, config Redialing) *Redialer {
	life, end := context.WithCancelCause(WithIdentity(context.Background(), Identity(ctx)))
	return &Redialer{Redialing: config, life: wait.NewGroup(life), end: end, slot: make(chan struct{}, 1), pauses: wait.NewBackOff(longestWait)}
}

// Done implements Conn.
func (r *Redialer) Done() <-chan struct{} { return r.life.Done() }

// Close implements Conn.
func (r *Redialer) Close() { r.life.Close(errClosed) }

// Call implements Peer.
func (r *Redialer) Call(ctx context.Context, req framing.Message, caller Caller) (resp framing.Message, err error) {
	err = r.use(ctx, !req.IsListen(), func(d *dialed) error {
		resp, err = d.Call(ctx, req, caller)
		if err != nil && req.Method() == framing.Initialize && d.build.Err() != nil {
			return framing.NotSent(err) // a handshake with the old code did nothing that lasts
		}
		if err != nil {
			return err
		}
		if !resp.IsError() {
			r.setup.record(req)
		}
		if req.Method() != framing.Initialize && req.Method() != framing.Discover {
			d.worked.Store(true)
		}
		return nil
	})
	return resp, err
}

// Notify implements Peer.
func (r *Redialer) Notify(ctx context.Context, n framing.Message) error {
	defer r.setup.record(n) // also if it fails: the next conversation must hear it
	return r.use(ctx, true, func(d *dialed) error { return d.Notify(ctx, n) })
}

// use runs send, and again if the conversation ended before the message went out.
func (r *Redialer) use(ctx context.Context, isWork bool, send func(*dialed) error) error {
	for resends := 0; ; resends++ {
		again, err := r.try(ctx, isWork, send)
		if !again || resends == maxResends || ctx.Err() != nil {
			return err
		}
	}
}

// try runs send once, counted as a call on the current conversation.
func (r *Redialer) try(ctx context.Context, isWork bool, send func(*dialed) error) (again bool, err error) {
	r.mu.Lock()
	d := r.ensureCurrent()
	d.calls.Add(1)
	defer d.calls.Done()
	if isWork {
		d.working.Add(1)
		defer d.working.Done()
	}
	r.mu.Unlock()
	if err := d.await(ctx); err != nil {
		return false, framing.NotSent(err)
	}
	err = send(d) // even if it has died since it opened: its error says why
	return mayResend(err, d), err
}

func mayResend(err error, conn Conn) bool {
	return err != nil && framing.DidNotRun(err) && wait.IsClosed(conn.Done())
}

// ensureCurrent starts a conversation, unless one is open or opening. It needs the lock.
func (r *Redialer) ensureCurrent() *dialed {
	if r.current == nil || r.current.isOver() {
		r.current = &dialed{awaited: make(chan struct{}, 1), ready: make(chan struct{})}
		// It ends soon after Close, which must not wait for a Dial: that may close Redialers to
		// make room, and this one among them.
		go r.run(r.current)
	}
	return r.current
}

// retire gives d no new calls.
func (r *Redialer) retire(d *dialed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == d {
		r.current = nil
	}
}

// run opens a conversation, and sees to it that it is closed.
func (r *Redialer) run(d *dialed) {
	r.slot <- struct{}{}
	defer func() { <-r.slot }()
	for {
		d.build = r.Reloads.Next()
		d.err = r.open(d)
		if d.err == nil || d.build.Err() == nil || r.life.Err() != nil {
			break
		}
	}
	if d.err == nil {
		close(d.ready)
		r.watch(d)
	} else {
		r.retire(d)
		close(d.ready)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.recovery == AtOnce && r.life.Err() == nil {
		r.ensureCurrent()
	}
}

// open gives up if the code changes meanwhile.
func (r *Redialer) open(d *dialed) (err error) {
	ctx, release := wait.Either(r.life, d.build)
	defer release()
	if err := r.pause(ctx, d); err != nil {
		return err
	}
	d.Conn, err = r.dialAndReplay(ctx)
	if err != nil {
		r.noteFailure(d.build)
		return err
	}
	d.leave, err = r.life.Join()
	if err != nil {
		d.Close()
	}
	return err
}

func (r *Redialer) dialAndReplay(ctx context.Context) (Conn, error) {
	for resends := 0; ; resends++ {
		conn, err := r.Dial(ctx, r.Unsolicited)
		if err != nil {
			return nil, err
		}
		err = r.setup.replay(ctx, conn, r.Unsolicited)
		if err == nil {
			return conn, nil
		}
		again := mayResend(err, conn) && resends < maxResends
		conn.Close()
		if !again {
			return nil, err
		}
	}
}

// noteFailure delays the next conversation from the second failure on, so that a crash loop
// burns no CPU.
func (r *Redialer) noteFailure(build context.Context) {
	if r.failedBuild != build {
		r.pauses.Reset()
		r.failedBuild, r.openAt = build, time.Time{}
		return
	}
	r.openAt = time.Now().Add(r.pauses.NextBackOff())
}

// pause waits until d may be opened.
func (r *Redialer) pause(ctx context.Context, d *dialed) error {
	if r.failedBuild != d.build { // new code has not failed yet
		return context.Cause(ctx)
	}
	// With no caller waiting, a server that dies again and again is restarted less often.
	select {
	case <-time.After(4 * max(0, time.Until(r.openAt))):
	case <-d.awaited:
	case <-ctx.Done():
	}
	return wait.Sleep(ctx, time.Until(r.openAt))
}

// watch waits for d to end, and decides what follows.
func (r *Redialer) watch(d *dialed) {
	opened := time.Now()
	select {
	case <-d.Done():
	case <-d.build.Done():
	case <-r.life.Done():
	}
	r.retire(d)
	if d.build.Err() != nil {
		wait.ClosedWithin(r.closeAfter(d, &d.working), beforeReload)
		d.Close()
		r.recovery = AtOnce
	} else {
		// Calls on a lost session get their own answer, which may allow a resend.
		wait.ClosedWithin(r.closeAfter(d, &d.calls), settleLoss)
		r.recovery = r.Recovery()
	}
	switch {
	case r.recovery == Never:
		r.end(errClosed)
	case d.worked.Load() || time.Since(opened) > wait.Steady:
		r.failedBuild = nil
	default:
		r.noteFailure(d.build)
	}
}

// closeAfter closes d when calls are over, or the Redialer is. It returns word of that.
func (r *Redialer) closeAfter(d *dialed, calls *sync.WaitGroup) <-chan struct{} {
	closed := make(chan struct{})
	go func() { // r.life owns it, through d.leave
		defer d.leave()
		defer close(closed)
		defer context.AfterFunc(r.life, d.Close)()
		calls.Wait()
		d.Close()
	}()
	return closed
}
