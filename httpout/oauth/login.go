package oauth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcp-bridge/framing"
)

const (
	loginTimeout = 10 * time.Minute
	// resumeWindow is how long a tab is taken to be still open. A process that
	// finds an older one opens another, and accepts an answer from either.
	resumeWindow = 2 * time.Minute
	// failurePause keeps a client's retries, and the copies that were waiting,
	// from each opening a tab after the user has said no.
	failurePause = 30 * time.Second
	maxAttempts  = 4
)

var errLoginTimeout = errors.New("the sign-in was not finished in time")

// An attempt is a login that waits for a person. It is stored before the
// person is asked, so that any process can finish it.
type attempt struct {
	Grant  grant     `json:"grant"` // with no tokens yet
	Page   string    `json:"page"`  // where the person is sent
	Opened time.Time `json:"opened"`
	Ends   time.Time `json:"ends"`
	// OldClient says that an earlier login registered the client, and the
	// issuer may have forgotten it since.
	OldClient bool `json:"old_client,omitempty"`

	// In a browser:
	State    string `json:"state,omitempty"`
	Verifier string `json:"verifier,omitempty"`  // of PKCE
	NeedsIss bool   `json:"needs_iss,omitempty"` // the callback must name the issuer

	// With a device code:
	DeviceCode string `json:"device_code,omitempty"`
	UserCode   string `json:"user_code,omitempty"`
	Interval   int64  `json:"interval,omitempty"` // seconds between polls
}

// A failure records why the last login failed.
type failure struct {
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
	Hint   string    `json:"hint,omitempty"`
}

// A login is one process's turn at signing in.
type login struct {
	*Transport
	plan     *plan
	known    *client   // the stored client, if any
	attempts []attempt // the attempts that are still open, newest last
}

// signIn gets a new grant by plan p. Only one process signs in at a time. The others wait, and then
// use that process's grant if good accepts it.
func (t *Transport) signIn(p *plan, good func(*grant) bool) (*grant, error) {
	if t.cfg.Grant == ClientCredentials {
		return t.signInAsClient(p, good)
	}
	t.triedLogin.Store(true)
	if err := context.Cause(t.logins); err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeoutCause(t.logins, loginTimeout, errLoginTimeout)
	defer cancel()
	lock, err := t.store.lockLogin(waiting, t.announceWait)
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	g, err := t.logInUnlessDone(p, good)
	if errors.Is(err, errClientForgotten) {
		g, err = t.logInUnlessDone(p, good)
	}
	return g, err
}

// logInUnlessDone logs in, unless the process that held the login lock before has already done so, or
// has just failed to. The caller holds that lock.
func (t *Transport) logInUnlessDone(p *plan, good func(*grant) bool) (g *grant, err error) {
	l := &login{Transport: t, plan: p}
	err = t.store.update(t.logins, func(rec *record) error {
		if stored := rec.grantOrEmpty(); stored.AccessToken != "" && good(stored) {
			g = stored
			return nil
		}
		if f := rec.Failure; f != nil && f.At.After(t.started) && time.Since(f.At) < failurePause {
			t.loginFailed.Store(true)
			return framing.Failf("%s", f.Reason).WithHint("%s", f.Hint)
		}
		l.known = rec.Client
		l.attempts = slices.DeleteFunc(slices.Clone(rec.Attempts), func(a attempt) bool {
			return time.Now().After(a.Ends) || a.Grant.Type != t.cfg.Grant || !a.Grant.Client.belongsTo(p)
		})
		return t.checkClientBelongs(rec, p)
	})
	switch {
	case g != nil || err != nil:
		return g, err
	case t.cfg.Grant == Device:
		return l.byDevice()
	}
	return l.byBrowser()
}

// signInAsClient gets a grant with the client's own credentials. It waits for no person, so it takes
// only the store's file lock, not the login lock.
func (t *Transport) signInAsClient(p *plan, good func(*grant) bool) (g *grant, err error) {
	err = t.store.update(t.life, func(rec *record) error {
		g = rec.grantOrEmpty()
		if g.AccessToken != "" && good(g) {
			return nil
		}
		if err := t.checkClientBelongs(rec, p); err != nil {
			return err
		}
		c, err := t.chooseClient(t.life, p, nil, "")
		if err != nil {
			return err
		}
		g = new(t.newGrant(p, c))
		if err := t.requestClientToken(g); err != nil {
			return t.explain("get a token", err, g)
		}
		rec.Grant = g
		return nil
	})
	return g, err
}

// announceWait tells the user that another process is signing in. It repeats that process's prompt,
// since the other client may hide it.
func (t *Transport) announceWait() {
	fmt.Fprintln(t.cfg.Prompt, "mcp-bridge: waiting for a sign-in that another copy has begun")
	_ = t.store.update(t.logins, func(rec *record) error { // a fault here shows again after the wait
		if n := len(rec.Attempts); n > 0 && time.Now().Before(rec.Attempts[n-1].Ends) {
			t.prompt(&rec.Attempts[n-1])
		}
		return nil
	})
}

func (t *Transport) prompt(a *attempt) {
	code := ""
	if a.UserCode != "" {
		code = " and enter the code " + quote(a.UserCode)
	}
	fmt.Fprintf(t.cfg.Prompt, "mcp-bridge: to sign in to %s, open this address%s:\n%s\n", t.cfg.Server.Host, code, a.Page)
}

// latest returns the newest open attempt, or nil.
func (l *login) latest() *attempt {
	if len(l.attempts) == 0 {
		return nil
	}
	return &l.attempts[len(l.attempts)-1]
}

// newAttempt chooses the client for an attempt that comes back to redirectURI.
func (l *login) newAttempt(redirectURI string) (attempt, error) {
	known := l.known
	if last := l.latest(); last != nil && !last.OldClient {
		known = &last.Grant.Client
	}
	c, err := l.chooseClient(l.logins, l.plan, known, redirectURI)
	now := time.Now()
	return attempt{
		Grant: l.newGrant(l.plan, c), Opened: now, Ends: now.Add(loginTimeout),
		OldClient: c.Registered && l.known != nil && c == *l.known,
	}, err
}

// begin stores a and makes it the latest attempt.
func (l *login) begin(a attempt) error {
	if err := l.cfg.checkPage(a.Page); err != nil {
		return err
	}
	l.attempts = append(l.attempts[max(0, len(l.attempts)+1-maxAttempts):], a)
	return l.store.update(l.logins, func(rec *record) error {
		rec.Attempts, rec.Client, rec.Failure = l.attempts, nil, nil
		return nil
	})
}

// errClientForgotten makes signIn try once more, with a newly registered client.
var errClientForgotten = errors.New("the authorization server no longer knows this client; a new sign-in follows")

// finish stores the result of attempt a: its grant if err is nil, and otherwise the failure. If err
// only means that the bridge is stopping, the attempt stays open for the next process.
func (l *login) finish(a *attempt, err error, secrets ...string) (*grant, error) {
	if errors.Is(err, context.Canceled) && l.logins.Err() != nil {
		return nil, context.Cause(l.logins)
	}
	forgotten := refusesClient(err)
	switch {
	case errors.Is(err, errLoginTimeout):
		forgotten = true
	case forgotten && a.OldClient:
		err = errClientForgotten
	case err != nil:
		err = l.explain("sign in", err, &a.Grant, secrets...)
	}
	return &a.Grant, l.store.update(l.life, func(rec *record) error {
		rec.Attempts, rec.Client = nil, nil
		if !forgotten {
			rec.Client = &a.Grant.Client
		}
		if err == nil {
			rec.Grant = &a.Grant
		} else if !errors.Is(err, errClientForgotten) {
			l.loginFailed.Store(true)
			rec.grantOrEmpty().FailingSince = time.Time{} // one tab for each run of failed refreshes
			rec.Failure = &failure{At: time.Now(), Reason: err.Error(), Hint: framing.HintOf(err)}
		}
		return err
	})
}
