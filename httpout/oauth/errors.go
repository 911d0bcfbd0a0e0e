package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"mcp-bridge/framing"
	"mcp-bridge/internal/secret"
)

var errFreshTokenRefused = framing.Failf("the server refused the token that its authorization server has just issued (401)").
	WithHint("the token may be for another audience; try --resource URL, --scope, or --authorize-param audience=API")

var errProbeRefused = framing.Failf("the server answered 401 to server/discover, though the token has not expired").AsDenied()

// signInError prepares err for RoundTrip's caller. An error that has no hint gets one that names the
// login command.
func signInError(err error) error {
	return orHint(err, `to sign in from a terminal, run "mcp-bridge login" with the same URL and flags`).WithOutcome(framing.NotRun)
}

func orHint(err error, hint string) *framing.Error {
	return framing.Wrap(err).WithHint("%s", cmp.Or(framing.HintOf(err), hint))
}

// withoutURL drops the URL that http.Client puts in its errors.
func withoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}

// An issuerError is an issuer's refusal (RFC 6749 §5.2). Its code and description may repeat a secret,
// so only explain shows them.
type issuerError struct {
	status            int // 0 if the refusal came in the browser's callback
	code, description string
}

func (e *issuerError) Error() string { return fmt.Sprintf("HTTP %d", e.status) }

// isOutage reports whether the refusal says nothing about the request.
func (e *issuerError) isOutage() bool {
	return isOutage(e.status) || e.code == "temporarily_unavailable" || e.code == "server_error"
}

// errorCode returns the OAuth error code with which an issuer turned a request
// down. It returns "" for an outage.
func errorCode(err error) string {
	e, ok := errors.AsType[*issuerError](err)
	switch {
	case !ok, e.isOutage():
		return ""
	case strings.Contains(e.description, "AADSTS9010010"): // Entra's code for invalid_target
		return "invalid_target"
	}
	return e.code
}

// refusesClient reports whether the issuer blames the client, and not what it asked for.
func refusesClient(err error) bool {
	e, ok := errors.AsType[*issuerError](err)
	if !ok || e.isOutage() {
		return false
	}
	return e.code == "invalid_client" || e.code == "unauthorized_client" || e.code == "" && e.status == http.StatusUnauthorized
}

func isOutage(status int) bool {
	return status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

var hints = map[string]string{
	"invalid_target":          "--resource URL sends another resource, and --resource none sends none",
	"invalid_scope":           "--scope sets the scopes to ask for, and --scope none asks for none",
	"invalid_client":          "check --client-id and --client-secret",
	"unauthorized_client":     "check --client-id and --client-secret, and that the client may use this --grant",
	"invalid_redirect_uri":    "try --callback-host localhost, or --callback-port",
	"invalid_client_metadata": "try --callback-host localhost, or register a client yourself and give --client-id",
}

// explain returns the error that the user sees when a step of grant g fails, or nil if err is nil. It
// leaves out an answer's body, and masks the secrets that some issuers repeat.
func (t *Transport) explain(step string, err error, g *grant, secrets ...string) error {
	if err == nil {
		return nil
	}
	e, ok := errors.AsType[*issuerError](err)
	if !ok {
		return fmt.Errorf("%s: %w", step, err)
	}
	said := strings.TrimSuffix(e.code+": "+e.description, ": ")
	said = quote(secret.Mask(said, append(secrets, g.AccessToken, g.RefreshToken, g.Client.Secret, t.cfg.ClientSecret)...))
	if e.code == "" {
		said = e.Error()
	}
	return framing.Failf("%s: %s answered %s", step, g.Client.Issuer, said).WithHint("%s", hints[errorCode(err)])
}

// quote makes text from a server fit for a log or a terminal.
func quote(s string) string {
	const limit = 300
	if len(s) > limit {
		s = s[:limit] + "..."
	}
	return strconv.Quote(s)
}

// printable reports whether s is one word of visible ASCII.
func printable(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' })
}
