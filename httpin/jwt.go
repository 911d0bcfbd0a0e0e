package httpin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"mcp-bridge/internal/bounded"
	"mcp-bridge/internal/wait"

	"github.com/coreos/go-oidc/v3/oidc"
)

// ResourceMetadataPath is where RFC 9728 puts a resource's metadata, before the resource's own path.
const ResourceMetadataPath = "/.well-known/oauth-protected-resource"

const (
	// keysLife is how long the issuer's keys are cached. go-oidc fetches them again when it meets an
	// unknown key, but until then would keep trusting a withdrawn one.
	keysLife     = time.Hour
	keysPause    = time.Second // between fetches, which any forged token can cause
	verifiedLife = time.Minute
	maxVerified  = 4 << 20 // bytes
)

// JWTConfig configures a JWTAuth.
type JWTConfig struct {
	Issuer   string
	KeysURL  string
	Client   *http.Client // fetches the keys
	Resource *url.URL     // the audience
	Scopes   []string     // a token needs all of them
}

// A JWTAuth admits callers with an access token from one issuer. A caller's identity is the
// token's subject. The token itself goes no further.
type JWTAuth struct {
	JWTConfig
	verified *bounded.Map[string, bearer] // by token, since a signature costs more than a small call

	mu      sync.Mutex // guards the rest; never held during a fetch
	keys    *oidc.RemoteKeySet
	keysEnd time.Time // when keys is replaced by an empty set
}

// A bearer is what a verified token says.
type bearer struct {
	subject string
	inScope bool // it has every required scope
	expiry  time.Time
}

// NewJWTAuth returns a JWTAuth. It fetches the keys when the first token comes.
func NewJWTAuth(config JWTConfig) *JWTAuth {
	paced := *config.Client
	paced.Transport = &pacedTransport{next: paced.Transport}
	config.Client = &paced
	return &JWTAuth{JWTConfig: config, verified: bounded.New[string, bearer](verifiedLife, maxVerified)}
}

// ServeMetadata tells a client where to get a token.
func (a *JWTAuth) ServeMetadata(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct { // the client may have gone
		Resource string   `json:"resource"`
		Servers  []string `json:"authorization_servers"`
		Scopes   []string `json:"scopes_supported,omitempty"`
		Methods  []string `json:"bearer_methods_supported"`
	}{a.Resource.String(), []string{a.Issuer}, a.Scopes, []string{"header"}})
}

// Authenticate implements Authenticator.
func (a *JWTAuth) Authenticate(w http.ResponseWriter, r *http.Request) (string, bool) {
	token := bearerToken(r)
	if token == "" { // RFC 6750 §3.1: no error code for a caller that has not tried yet
		a.challenge(w, http.StatusUnauthorized, "", "sign in with OAuth to use this server")
		return "", false
	}
	b, err := a.lookUp(r.Context(), token)
	switch {
	case errors.Is(err, errNoKeys): // a 401 would send the user to sign in again, for nothing
		w.Header().Set("Retry-After", "5")
		http.Error(w, "mcp-bridge: "+err.Error(), http.StatusServiceUnavailable)
	case err != nil:
		a.challenge(w, http.StatusUnauthorized, "invalid_token", fmt.Sprintf("the token is not valid here: %.300q", err.Error()))
	case !b.inScope:
		a.challenge(w, http.StatusForbidden, "insufficient_scope", "the token needs the scope "+strings.Join(a.Scopes, " "))
	default:
		return b.subject, true
	}
	return "", false
}

func (a *JWTAuth) challenge(w http.ResponseWriter, status int, code, text string) {
	metadata := a.Resource.Scheme + "://" + a.Resource.Host + ResourceMetadataPath + strings.TrimSuffix(a.Resource.EscapedPath(), "/")
	header := fmt.Sprintf("Bearer resource_metadata=%q", metadata)
	if len(a.Scopes) > 0 {
		header += fmt.Sprintf(", scope=%q", strings.Join(a.Scopes, " "))
	}
	if code != "" {
		header += fmt.Sprintf(", error=%q", code)
	}
	w.Header().Set("WWW-Authenticate", header)
	http.Error(w, "mcp-bridge: "+text, status)
}

func (a *JWTAuth) lookUp(ctx context.Context, token string) (bearer, error) {
	if b, _ := a.verified.Get(token); time.Now().Before(b.expiry) {
		return b, nil
	}
	b, err := a.verify(ctx, a.currentKeys(), token)
	if err == nil {
		a.verified.Put(token, b, len(token))
	}
	return b, err
}

func (a *JWTAuth) currentKeys() oidc.KeySet {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Now().After(a.keysEnd) {
		a.keys = oidc.NewRemoteKeySet(oidc.ClientContext(context.Background(), a.Client), a.KeysURL)
		a.keysEnd = time.Now().Add(keysLife)
	}
	return a.keys
}

func (a *JWTAuth) verify(ctx context.Context, keys oidc.KeySet, token string) (bearer, error) {
	signature := &signatureCheck{keys: keys}
	jwt, err := oidc.NewVerifier(a.Issuer, signature, &oidc.Config{
		SkipClientIDCheck: true, // go-oidc takes only one spelling of the audience; see isResource
		SupportedSigningAlgs: []string{
			oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA,
		},
	}).Verify(ctx, token)
	if err != nil {
		return bearer{}, signature.explain(err)
	}
	var claims struct {
		Scope, Scp scopeClaim // RFC 9068 says scope; Entra and Okta say scp
		Cnf        json.RawMessage
	}
	err = jwt.Claims(&claims)
	switch {
	case err != nil:
		return bearer{}, err
	case !slices.ContainsFunc(jwt.Audience, a.isResource):
		return bearer{}, fmt.Errorf("its audience is %q, not %q", jwt.Audience, a.Resource)
	case jwt.Subject == "":
		return bearer{}, errors.New("it has no subject")
	case claims.Cnf != nil:
		return bearer{}, errors.New("it is bound to a key, which this server cannot check")
	}
	granted := slices.Concat(claims.Scope, claims.Scp)
	lacksOne := slices.ContainsFunc(a.Scopes, func(scope string) bool { return !slices.Contains(granted, scope) })
	return bearer{subject: jwt.Subject, inScope: !lacksOne, expiry: jwt.Expiry}, nil
}

// isResource reports whether audience names this resource. The match is exact, except that a bare origin may
// end in a slash: Python's and JavaScript's URL types add one, so clients ask for their tokens that way.
func (a *JWTAuth) isResource(audience string) bool {
	resource := a.Resource.String()
	if a.Resource.Path == "" || a.Resource.Path == "/" {
		return strings.TrimSuffix(audience, "/") == strings.TrimSuffix(resource, "/")
	}
	return audience == resource
}

// A scopeClaim is a list, or one string with spaces.
type scopeClaim []string

func (s *scopeClaim) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return json.Unmarshal(data, (*[]string)(s))
	}
	*s = strings.Fields(text)
	return nil
}

var errNoKeys = errors.New("the issuer's keys cannot be fetched, so the token cannot be checked")

// A signatureCheck keeps the key set's error, which go-oidc's verifier turns into text.
type signatureCheck struct {
	keys oidc.KeySet
	err  error
}

func (s *signatureCheck) VerifySignature(ctx context.Context, token string) (payload []byte, _ error) {
	payload, s.err = s.keys.VerifySignature(ctx, token)
	return payload, s.err
}

// explain returns errNoKeys if the keys could not be fetched, and otherwise err. Of the key set's
// errors, only a failed fetch wraps a cause.
func (s *signatureCheck) explain(err error) error {
	if cause := errors.Unwrap(s.err); cause != nil {
		return fmt.Errorf("%w: %.300q", errNoKeys, cause.Error())
	}
	return err
}

// A pacedTransport leaves keysPause between requests. A key set makes one request at a time, and
// shares it among all who wait.
type pacedTransport struct {
	next http.RoundTripper
	mu   sync.Mutex
	free time.Time // when the next request may go
}

func (p *pacedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	p.mu.Lock()
	pause := max(time.Until(p.free), 0)
	p.free = time.Now().Add(pause + keysPause)
	p.mu.Unlock()
	if err := wait.Sleep(req.Context(), pause); err != nil {
		return nil, err
	}
	return p.next.RoundTrip(req)
}
