package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"mcp-bridge/framing"
	"mcp-bridge/internal/origin"
)

// errNoDocument means that a server answered, but not with metadata.
var errNoDocument = errors.New("no metadata at any of the usual addresses")

// issuerMetadata is the document of RFC 8414 and of OpenID Connect Discovery.
type issuerMetadata struct {
	Issuer                string
	AuthorizationEndpoint string
	TokenEndpoint         string
	RegistrationEndpoint  string
	DeviceEndpoint        string
	RevocationEndpoint    string
	KeysURL               string
	ScopesSupported       []string
	GrantTypes            []string
	AuthMethods           []string // of clients at the token endpoint
	ChallengeMethods      []string // of PKCE
	SendsIss              bool     // each callback names the issuer (RFC 9207)
	TakesMetadataURL      bool     // a client's id may be the URL of its metadata
}

// A plan says where to sign in and what to ask for.
type plan struct {
	issuerMetadata
	listedAs    string   // the issuer as the MCP server names it
	guessed     bool     // there was no metadata at all
	explicit    bool     // the user asked for this login, and expects a tab
	unconfirmed error    // why the issuer that --issuer names could not confirm the metadata
	resource    string   // to ask for; empty to leave it out
	scopes      []string // to ask for
}

// discover makes a plan from the server's challenge, which may be empty.
func (t *Transport) discover(ctx context.Context, c challenge) (*plan, error) {
	server := t.cfg.Server
	origin := server.Scheme + "://" + strings.ToLower(server.Host)
	const wellKnown = "/.well-known/oauth-protected-resource"
	path := server.EscapedPath()
	places := []string{c.metadataURL, origin + wellKnown + strings.TrimSuffix(path, "/"), origin + wellKnown}
	doc, err := firstDocument(ctx, t.client, places, "authorization_servers")
	// The document is that of RFC 9728. One that was found lists at least one issuer.
	resource, issuers := chooseResource(doc.values("resource"), server), doc.values("authorization_servers")
	// Revision 2025-03-26 has no resource metadata: the server's origin is the issuer.
	legacy := errors.Is(err, errNoDocument) && c.metadataURL == ""
	if legacy {
		resource, issuers = origin+path, []string{cmp.Or(t.cfg.Issuer, origin)}
	} else if err != nil {
		return nil, fmt.Errorf("read the server's resource metadata: %w", err)
	}
	if t.cfg.Resource == "" && !resourceCovers(resource, server) {
		if rest, same := strings.CutSuffix(resource, path); same && len(path) > 1 {
			resource = rest + "/PATH" // the server's path may hold a key
		}
		return nil, framing.Failf("the server's metadata is for %s, which does not cover the URL given for %s", quote(resource), origin).
			WithHint("if that is the same service, pass it as --resource")
	}

	p := &plan{listedAs: issuers[0], resource: unlessNone(cmp.Or(t.cfg.Resource, resource))}
	if i := slices.IndexFunc(issuers, func(s string) bool { return sameIssuer(s, t.cfg.Issuer) }); i >= 0 {
		p.listedAs = issuers[i]
	}
	p.issuerMetadata, err = readIssuer(ctx, t.client, p.listedAs)
	p.guessed = legacy && p.listedAs == origin && errors.Is(err, errNoDocument)
	if p.guessed {
		p.issuerMetadata = issuerMetadata{
			Issuer: origin, AuthorizationEndpoint: origin + "/authorize", TokenEndpoint: origin + "/token",
			RegistrationEndpoint: origin + "/register", ChallengeMethods: []string{"S256"},
		}
	} else if err != nil {
		return nil, err
	}
	if want := cmp.Or(t.cfg.Issuer, p.listedAs); !sameIssuer(want, p.Issuer) {
		return nil, framing.Failf("expected the issuer %s, but its metadata says %s", quote(want), quote(p.Issuer)).
			WithHint("if you trust that issuer, pass it as --issuer")
	}
	if t.cfg.Issuer != "" {
		if err := t.confirmIssuer(ctx, p); err != nil {
			return nil, err
		}
	}
	p.scopes = t.chooseScopes(c, doc.words("scopes_supported"), p)
	return p, nil
}

// confirmIssuer checks metadata that claims the name given as --issuer, since any host can claim it.
// The metadata is trusted if it comes from that issuer's origin, or sends secrets only there.
// Otherwise the issuer's own metadata replaces it. If the issuer has none, the login goes ahead only
// if the user has no client secret to lose.
func (t *Transport) confirmIssuer(ctx context.Context, p *plan) error {
	atIssuer := func(address string) bool { return address == "" || hasOriginOf(address, t.cfg.Issuer) }
	if atIssuer(p.listedAs) || atIssuer(p.TokenEndpoint) && atIssuer(p.DeviceEndpoint) && atIssuer(p.RevocationEndpoint) {
		return nil
	}
	own, err := readIssuer(ctx, t.client, t.cfg.Issuer)
	if err == nil && sameIssuer(own.Issuer, t.cfg.Issuer) {
		p.issuerMetadata, p.listedAs = own, t.cfg.Issuer
		return nil
	}
	p.unconfirmed = fmt.Errorf("%s claims to be the issuer %s, which does not confirm it: %w", p.listedAs, t.cfg.Issuer, cmp.Or(err, errNoDocument))
	if t.cfg.ClientSecret != "" {
		return orHint(p.unconfirmed, "a client secret goes only to the origin of --issuer, or where that issuer's own metadata says")
	}
	return nil
}

// chooseScopes follows MCP's scope selection. A lone offline_access is not
// asked for: it would take the place of the issuer's default scopes.
func (t *Transport) chooseScopes(c challenge, published []string, p *plan) []string {
	if t.cfg.Scope != "" {
		return strings.Fields(unlessNone(t.cfg.Scope))
	}
	scopes := strings.Fields(cmp.Or(c.scope, strings.Join(published, " ")))
	if len(scopes) > 0 && t.cfg.Grant != ClientCredentials && slices.Contains(p.ScopesSupported, offlineAccess) {
		return union(scopes, []string{offlineAccess})
	}
	return scopes
}

// readIssuer fetches an issuer's metadata, trying the places in MCP's order.
func readIssuer(ctx context.Context, client *http.Client, listedAs string) (issuerMetadata, error) {
	u, err := url.Parse(listedAs)
	if err != nil || !printable(listedAs) {
		return issuerMetadata{}, fmt.Errorf("the server names %s as its authorization server, which is not a URL", quote(listedAs))
	}
	origin, path := u.Scheme+"://"+u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
	doc, err := firstDocument(ctx, client, []string{
		origin + "/.well-known/oauth-authorization-server" + path,
		origin + "/.well-known/openid-configuration" + path,
		origin + path + "/.well-known/openid-configuration",
	}, "token_endpoint")
	if err != nil {
		return issuerMetadata{}, fmt.Errorf("read the metadata of %s: %w", listedAs, err)
	}
	return issuerMetadata{
		Issuer:                doc.text("issuer"),
		AuthorizationEndpoint: doc.text("authorization_endpoint"),
		TokenEndpoint:         doc.text("token_endpoint"),
		RegistrationEndpoint:  doc.text("registration_endpoint"),
		DeviceEndpoint:        doc.text("device_authorization_endpoint"),
		RevocationEndpoint:    doc.text("revocation_endpoint"),
		KeysURL:               doc.text("jwks_uri"),
		ScopesSupported:       doc.words("scopes_supported"),
		GrantTypes:            doc.words("grant_types_supported"),
		AuthMethods:           doc.words("token_endpoint_auth_methods_supported"),
		ChallengeMethods:      doc.words("code_challenge_methods_supported"),
		SendsIss:              doc.isTrue("authorization_response_iss_parameter_supported"),
		TakesMetadataURL:      doc.isTrue("client_id_metadata_document_supported"),
	}, nil
}

// Keys says where an issuer publishes the keys that sign its tokens.
type Keys struct {
	Issuer string // spelled as in its metadata, and so as in its tokens
	URL    string
	Client *http.Client // refuses plain http and local addresses, as a sign-in does
}

// FindKeys reads an issuer's metadata for a resource server.
func FindKeys(ctx context.Context, base http.RoundTripper, issuer *url.URL) (Keys, error) {
	client := newSignInClient(&Config{Server: issuer, Base: base})
	m, err := readIssuer(ctx, client, issuer.String())
	switch {
	case err != nil:
	case !sameIssuer(issuer.String(), m.Issuer):
		err = fmt.Errorf("the metadata of %s names the issuer %s", issuer, quote(m.Issuer))
	case m.KeysURL == "":
		err = fmt.Errorf("the metadata of %s has no jwks_uri, so its tokens cannot be checked", issuer)
	}
	return Keys{Issuer: m.Issuer, URL: m.KeysURL, Client: client}, err
}

// firstDocument fetches places in order, and returns the first document whose field named needed holds
// a URL. The error is errNoDocument only if each place gave a clear answer, so that neither an outage
// nor a field that we cannot read is taken for a server without metadata. Errors show no path, since
// the server's may hold a key.
func firstDocument(ctx context.Context, client *http.Client, places []string, needed string) (fields, error) {
	places = slices.DeleteFunc(union(nil, places), func(s string) bool { return s == "" })
	var unclear error
	absent := errNoDocument
	for _, place := range places {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, place, nil)
		if err != nil {
			return nil, errors.New("its address is not a URL")
		}
		host := quote(req.URL.Host)
		status, doc, err := fetch(client, req)
		switch {
		case err != nil:
			unclear = cmp.Or(unclear, fmt.Errorf("%s: %w", host, withoutURL(err)))
		case isOutage(status):
			unclear = cmp.Or(unclear, fmt.Errorf("%s answered HTTP %d", host, status))
		case status != http.StatusOK, len(doc) == 0:
		case slices.ContainsFunc(doc.values(needed), func(s string) bool { return strings.Contains(s, "://") }):
			return doc, nil
		case doc.has(needed):
			unclear = cmp.Or(unclear, fmt.Errorf("%s publishes a document whose %s holds no URL", host, needed))
		default:
			absent = fmt.Errorf("%w: the document at %s has no %s", errNoDocument, host, needed)
		}
	}
	return nil, cmp.Or(unclear, absent)
}

// chooseResource picks one of the names in the metadata's "resource", which should be a single name
// but at GitLab is a list. It takes the longest that covers server, or else the first.
func chooseResource(names []string, server *url.URL) (best string) {
	for _, name := range names {
		if resourceCovers(name, server) && len(name) > len(best) {
			best = name
		}
	}
	return cmp.Or(best, cmp.Or(names...))
}

// resourceCovers reports whether resource is server's URL or a parent of it.
func resourceCovers(resource string, server *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && u.Fragment == "" && origin.Same(u, server) &&
		strings.HasPrefix(server.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}

// sameIssuer is the exact match of RFC 8414 §3.3, except that an empty path
// equals "/": Google spells its issuer both ways.
func sameIssuer(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return a == b || a+"/" == b && strings.Count(a, "/") == 2
}
