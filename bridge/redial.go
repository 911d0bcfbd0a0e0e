package bridge

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/sync/singleflight"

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
	Recovery    func() Recovery // asked each time that a conversation has ended by itself
	Reloads     *wait.Signal    // optional; fires when the server's code has changed
}

// A Redialer is a conversation that outlasts a dead child, a lost session, a change of era or
// a reload. It opens a new one once for all who wait, and replays the handshake, the log level
// and the subscriptions. It opens the first on first use.
type Redialer struct {
	Redialing
	life    context.Context
	end     context.CancelCauseFunc
	setup   setup
	opening singleflight.Group
	running sync.WaitGroup // each conversation's watch

	mu         sync.Mutex
	current    *dialed // nil between conversations
	pauses     backoff.BackOff
	openAt     time.Time       // no new conversation before this
	failedCode context.Context // the code of the last conversation, if that did no work
}

// A dialed is one of a Redialer's conversations.
type dialed struct {
	Conn
	opened  time.Time
	code    context.Context // ends when the server's code has changed
	calls   sync.WaitGroup  // added to only while it is current and not retiring
	working sync.WaitGroup  // those of them that are no listens
	worked  atomic.Bool     // it has answered more than an opening request
	retired chan struct{}   // closed once it is no longer current

	retiring bool // guarded by the Redialer's lock
}

// isUsable needs the Redialer's lock.
func (d *dialed) isUsable() bool { return d != nil && !d.retiring && d.code.Err() == nil }

// Redial returns a Redialer that dials as the identity in ctx.
func Redial(ctx context.Context, config Redialing) *Redialer {
	r := &Redialer{Redialing: config, pauses: wait.NewBackOff(longestWait)}
	r.life, r.end = context.WithCancelCause(WithIdentity(context.Background(), Identity(ctx)))
	return r
}

// Done implements Conn.
func (r *Redialer) Done() <-chan struct{} { return r.life.Done() }

// Close implements Conn.
func (r *Redialer) Close() {
	r.mu.Lock() // so that nothing is added to running after this
	r.end(errClosed)
	r.mu.Unlock()
	r.running.Wait()
}

// Call implements Peer.
func (r *Redialer) Call(ctx context.Context, req framing.Message, caller Caller) (resp framing.Message, err error) {
	err = r.use(ctx, !req.IsListen(), func(d *dialed) error {
		resp, err = d.Call(ctx, req, caller)
		if err != nil && req.Method() == framing.Initialize && d.code.Err() != nil {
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
	defer r.setup.record(n)
	return r.use(ctx, true, func(d *dialed) error { return d.Notify(ctx, n) })
}

// use runs send, and again if the conversation ended before the message went out.
func (r *Redialer) use(ctx context.Context, isWork bool, send func(*dialed) error) error {
	for resends := 0; ; resends++ {
		d, err := r.acquire(ctx)
		if err != nil {
			return framing.NotSent(err)
		}
		if !isWork {
			d.working.Done()
		}
		err = send(d)
		if isWork {
			d.working.Done()
		}
		d.calls.Done()
		if !mayResend(err, d) || resends == maxResends || ctx.Err() != nil {
			return err
		}
	}
}

func mayResend(err error, conn Conn) bool {
	return err != nil && framing.DidNotRun(err) && wait.IsClosed(conn.Done())
}

// acquire returns a conversation with one more call counted on it.
func (r *Redialer) acquire(ctx context.Context) (*dialed, error) {
	for opened := false; ; opened = true {
		r.mu.Lock()
		d := r.current
		// One that has just been opened is tried even if it has died: its error says why.
		usable := d.isUsable() && (opened || !wait.IsClosed(d.Done()))
		if usable {
			d.calls.Add(1)
			d.working.Add(1)
		}
		r.mu.Unlock()
		if usable {
			return d, nil
		}
		if err := r.openOnce(ctx); err != nil {
			return nil, err
		}
	}
}

func (r *Redialer) openOnce(ctx context.Context) error {
	_, err := wait.Share(ctx, &r.opening, "", func() (bool, error) { return true, r.open() })
	return err
}

// open makes sure that there is a current conversation. It ends soon after Close, which must not
// wait for it: a Dial may close Redialers to make room, and this one among them.
func (r *Redialer) open() error {
	r.mu.Lock()
	old := r.current
	alive := old.isUsable() && !wait.IsClosed(old.Done())
	r.mu.Unlock()
	if alive || r.life.Err() != nil {
		return context.Cause(r.life)
	}
	if old != nil {
		<-old.retired
	}
	for {
		code := r.Reloads.Next()
		err := r.openWith(code)
		if err == nil || code.Err() == nil || r.life.Err() != nil {
			return err
		}
	}
}

// openWith gives up if the code changes meanwhile.
func (r *Redialer) openWith(code context.Context) error {
	ctx, release := wait.Either(r.life, code)
	defer release()
	if err := wait.Sleep(ctx, r.pause()); err != nil {
		return err
	}
	conn, err := r.dialAndReplay(ctx)
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.noteFailure(code)
		return err
	}
	err = r.adopt(&dialed{Conn: conn, opened: time.Now(), code: code, retired: make(chan struct{})})
	if err != nil {
		conn.Close()
	}
	return err
}

// adopt makes d current, unless the Redialer has been closed.
func (r *Redialer) adopt(d *dialed) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() == nil {
		r.current = d
		r.running.Go(func() { r.watch(d) })
	}
	return context.Cause(r.life)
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
// burns no CPU. The lock must be held.
func (r *Redialer) noteFailure(code context.Context) {
	if r.failedCode != code {
		r.pauses.Reset()
		r.failedCode, r.openAt = code, time.Time{}
		return
	}
	r.openAt = time.Now().Add(r.pauses.NextBackOff())
}

// pause is how long the next conversation has to wait. New code has not failed yet.
func (r *Redialer) pause() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failedCode != r.Reloads.Next() {
		return 0
	}
	return time.Until(r.openAt)
}

// watch owns a conversation: it alone retires it and closes it.
func (r *Redialer) watch(d *dialed) {
	select {
	case <-d.Done():
	case <-d.code.Done():
	case <-r.life.Done():
	}
	r.mu.Lock()
	d.retiring = true
	r.mu.Unlock()
	recovery := AtOnce
	if d.code.Err() != nil {
		wait.ClosedWithin(r.closeAfter(d, &d.working), beforeReload)
		d.Close()
	} else {
		// Calls on a lost session get their own answer, which may allow a resend.
		wait.ClosedWithin(r.closeAfter(d, &d.calls), settleLoss)
		recovery = r.Recovery()
	}
	r.retire(d, recovery)
	if recovery != AtOnce {
		return
	}
	// With no caller waiting, a server that dies again and again is restarted less often.
	select {
	case <-time.After(4 * r.pause()):
	case <-d.code.Done():
	case <-r.life.Done():
	}
	wait.Persist(r.life, r.Reloads, func() bool { return r.openOnce(r.life) == nil })
}

// closeAfter closes d when calls are over, or the Redialer is. It returns word of that.
func (r *Redialer) closeAfter(d *dialed, calls *sync.WaitGroup) <-chan struct{} {
	closed := make(chan struct{})
	r.running.Go(func() {
		defer close(closed)
		defer context.AfterFunc(r.life, d.Close)()
		calls.Wait()
		d.Close()
	})
	return closed
}

func (r *Redialer) retire(d *dialed, recovery Recovery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer close(d.retired)
	r.current = nil
	switch {
	case recovery == Never:
		r.end(errClosed)
	case d.worked.Load() || time.Since(d.opened) > wait.Steady:
		r.failedCode = nil
	default:
		r.noteFailure(d.code)
	}
}
